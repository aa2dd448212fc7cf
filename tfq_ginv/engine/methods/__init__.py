"""The ways to simulate a circuit, and the choice among them."""

import math

from tfq_ginv.engine.methods.base import Method, Problem
from tfq_ginv.engine.methods.blocks.method import TotalSpin
from tfq_ginv.engine.methods.cones import LightCones
from tfq_ginv.engine.methods.noisy.density import DensityMatrices
from tfq_ginv.engine.methods.noisy.trajectories import Trajectories
from tfq_ginv.engine.methods.number.method import ParticleNumber
from tfq_ginv.engine.methods.parity import Parity
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.methods.symmetric.subspace import SymmetricSubspace
from tfq_ginv.engine.methods.words.method import PauliWords

METHODS: list[type[Method]] = [
    StateVector,
    DensityMatrices,
    Trajectories,
    LightCones,
    SymmetricSubspace,
    TotalSpin,
    PauliWords,
    ParticleNumber,
    Parity,
]
"""Every method that a program may choose. A user's own can be appended."""

_SEARCH = 10**8  # operations; an early method that needs more waits for its turn
_USUAL_BATCH = 32


class Candidates:
    """The methods for one problem. Each prepares itself at most once, whatever the batch size."""

    def __init__(self, problem: Problem) -> None:
        kinds = (
            kind for kind in METHODS if kind.takes_tangent_qubits or not problem.tangent_qubits
        )
        self._methods = [kind(problem) for kind in kinds if issubclass(problem.kind, kind.takes)]
        self._choices: dict[tuple[int, bool], Method | None] = {}

    def cheapest(self, batch: int, *, slopes: bool = False) -> Method | None:
        """With `slopes`, for each sample's own gradient."""
        batch = max(1, batch)  # With no samples, even a method that cannot fit costs nothing.
        if slopes and ((best := self.cheapest(batch)) is None or best.has_slopes):
            return best
        if (key := (batch.bit_length(), slopes)) not in self._choices:
            self._choices[key] = self._weighed(batch, slopes)
        return self._choices[key]

    def _weighed(self, batch: int, slopes: bool) -> Method | None:
        def turn(method: Method) -> float:
            return method.least_operations(batch) + _SEARCH * (not method.is_asked_early)

        best, to_beat = None, (True, math.inf)
        for method in sorted(self._methods, key=turn):
            method.to_beat = math.inf if to_beat[0] else to_beat[1]
            if (False, method.least_operations(batch)) < to_beat and method.applies():
                runs, rows = (batch, 1) if slopes and not method.has_slopes else (1, batch)
                score = not method.is_exact, runs * method.cost(rows).operations
                if best is None or score < to_beat:
                    best, to_beat = method, score
        return best

    def of_kind(self, kind: type[Method]) -> list[Method]:
        return [method for method in self._methods if isinstance(method, kind)]

    @property
    def have_slopes(self) -> bool:
        """Whether the method for a usual batch does. Mostly no methods have to be weighed."""
        if all(method.has_slopes or not method.applies() for method in self._methods):
            return True
        best = self.cheapest(_USUAL_BATCH)
        return best is None or best.has_slopes

    @property
    def obstacles(self) -> list[str]:
        """What stood in the way of the methods that were asked, the nearest method first."""
        methods = sorted(self._methods, key=lambda method: -method.nearness)
        return [f"{one.name}: {one.obstacle}" for one in methods if one.obstacle]


def choose(problem: Problem, batch: int) -> Method:
    """The cheapest method for a problem that starts from |0...0>, which always has one."""
    method = Candidates(problem).cheapest(batch)
    assert method is not None
    return method
