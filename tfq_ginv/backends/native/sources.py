"""The stages that make the state on which a circuit starts."""

import numpy as np

from tfq_ginv import engine
from tfq_ginv.backends.base import Context
from tfq_ginv.backends.polynomials import Polynomial
from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.engine.jets.parts import order_of, subsets
from tfq_ginv.feature_maps import FeatureMap
from tfq_ginv.limits import TooLargeError, require_memory
from tfq_ginv.measurement import quantum_data
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables.base import Observable, needs_pure_states
from tfq_ginv.observables.subsystems import require_pure
from tfq_ginv.states import (
    Circuits,
    Dense,
    Densities,
    Sector,
    Shadows,
    States,
    Unitaries,
    Vectors,
    Zero,
    base,
)

_FEWEST_AVERAGED_QUBITS = 12  # Fewer are as quick to hold whole.
_FEWEST_SECTOR_QUBITS = 18


class Source(Stage):
    """Checks the quantum data, and runs those that come as circuits.

    Args:
        widens: Whether the next stages need all the amplitudes of compact states.
        reader: The program that comes next, if it is all that reads the data.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        context: Context,
        widens: bool,
        reader: engine.Program | None = None,
    ) -> None:
        self._reader = reader
        self._blueprint, self._context, self._widens = blueprint, context, widens
        self._needs_pure = needs_pure_states(blueprint.readout)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        ready, ways_back = zip(*map(self._ready, signal.states), strict=True)

        def pull_back(gradient: Signal) -> Signal:
            parts = zip(signal.states, ways_back, gradient.states, strict=False)
            slopes = (given.like(way_back(slope.array)) for given, way_back, slope in parts)
            return gradient._replace(states=tuple(slopes))

        return signal._replace(states=ready), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        first, pull_back = self.forward(jet[0])
        later = [
            part._replace(states=(*map(_change, part.states, first.states),)) for part in jet[1:]
        ]
        return [first, *later], lambda gradients: [*map(pull_back, gradients)]

    def _ready(self, given: States) -> tuple[States, base.PullBack]:
        if isinstance(given, Zero):
            return given, base.unchanged
        if isinstance(given, Shadows):
            raise ValueError(Shadows.REFUSAL)
        if isinstance(given, Circuits):
            states = self._prepared(given)
        else:
            given.check()
            states = given.astype(self._context.dtype)
        if self._needs_pure:
            require_pure(states)
        is_compact = not isinstance(states, Dense | Unitaries)
        if not (self._widens and is_compact):
            return states, base.unchanged
        try:
            return states.to(Dense)
        except TooLargeError as error:
            readout = self._blueprint.readout or ()
            names = [type(item).__name__ for item in readout if isinstance(item, Observable)]
            culprit = f"The readout {names[0]}" if names else "Making copies of the data"
            raise TooLargeError(f"{error} {culprit} needs all the amplitudes.") from None

    def _prepared(self, circuits: Circuits) -> States:
        blueprint, context = self._blueprint, self._context
        if blueprint.unitaries:
            return quantum_data.unitaries(circuits, blueprint.data_qubits, context.dtype)
        if self.is_averaged(circuits):
            return quantum_data.averaged(circuits, blueprint.data_qubits, context.dtype)
        if compact := self.in_sector(circuits):
            return compact
        states = quantum_data.prepared(circuits, blueprint.data_qubits, context.dtype)
        if gives_mixed_states(blueprint, context):
            return states.to(Densities)[0]
        if isinstance(states, Densities):
            require_mixed_output(blueprint, context)
        return states

    def is_averaged(self, circuits: Circuits) -> bool:
        """Whether these become blocks of total spin."""
        reader = self._reader if circuits.n >= _FEWEST_AVERAGED_QUBITS else None
        return reader is not None and reader.sees_only_average(Densities)

    @property
    def reads_sectors(self) -> bool:
        """Pauli sums are read from a sector, which the program widens if it has to."""
        is_read = self._reader is not None and bool(self._blueprint.pauli_sums) and not self._widens
        return is_read and len(self._blueprint.data_qubits) >= _FEWEST_SECTOR_QUBITS

    def in_sector(self, circuits: Circuits) -> Sector | None:
        """The circuits' states, if they are read from a sector that holds them all."""
        if not self.reads_sectors:
            return None
        return quantum_data.in_sector(circuits, self._blueprint.data_qubits, self._context.dtype)


def gives_mixed_states(blueprint: Blueprint, context: Context) -> bool:
    """Whether the output is the whole register's density matrix, whatever circuits are given."""
    gives_all = blueprint.readout is None and not blueprint.kept
    return gives_all and (context.mixed or blueprint.has_channels)


def require_mixed_output(blueprint: Blueprint, context: Context) -> None:
    """Refuses mixed data for a layer that has promised state vectors."""
    gives_all = blueprint.readout is None and not blueprint.kept
    if gives_all and not gives_mixed_states(blueprint, context):
        raise ValueError(
            "A circuit given as data has ancillas or channels, so its state is mixed. "
            "Pass `mixed=True` to the layer, which then outputs density matrices."
        )


def _change(given: States, ready: States) -> States:
    """A change in the data as one in what `Source` made of them. Widening is linear."""
    if isinstance(given, Circuits):
        return ready.like(np.zeros_like(ready.array))
    return given.astype(ready.array.dtype).to(type(ready))[0]


class Encoding(Stage):
    """The states of a feature map that is no circuit. It reads the first of the features."""

    def __init__(self, feature_map: FeatureMap) -> None:
        self._map = feature_map

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        if not isinstance(signal.states[0], Zero):
            raise ValueError(f"{self._map} prepares its own state, so it takes no quantum data.")
        states = (self._map.sector or Vectors)(
            self._map.amplitudes(self._own(signal), progress=False)
        )
        is_wanted = Wanted.FEATURES in signal.wanted

        def pull_back(gradient: Signal) -> Signal:
            if not is_wanted:
                return gradient
            slope = self._map.gradient(self._own(signal), gradient.states[0].array, progress=False)
            return _with_slope(signal, gradient, slope)

        wanted = signal.wanted | Wanted.STATES if is_wanted else signal.wanted
        return signal._replace(states=(states,), wanted=wanted), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        """The map is differentiated only along the directions that move its own features."""
        first, pull_back_first = self.forward(jet[0])
        moving = [1 << k for k in range(order_of(jet)) if self._own(jet[1 << k]).any()]
        x, directions = self._own(first), [self._own(jet[bit]) for bit in moving]
        places, states = [*subsets(sum(moving))], first.states[0].array
        parts = np.zeros((len(jet), *states.shape), states.dtype)
        parts[places] = self._map.jets(x, directions) if moving else states

        def pull_back(gradients: Jet) -> Jet:
            if not moving or Wanted.FEATURES not in first.wanted:
                return [pull_back_first(gradients[0])] * len(jet)
            upstream = np.array([gradients[place].states[0].array for place in places])
            slope = self._map.jets_gradient(x, directions, upstream)
            return [_with_slope(first, gradients[0], slope)] * len(jet)

        pairs = zip([first, *jet[1:]], parts, strict=True)
        return [
            one._replace(states=(first.states[0].like(part),)) for one, part in pairs
        ], pull_back

    def _own(self, signal: Signal) -> np.ndarray:
        return signal.features[:, : self._map.num_features]


def _with_slope(signal: Signal, gradient: Signal, slope: np.ndarray) -> Signal:
    """`gradient` with `slope` added to that for the first features, in place of the states'."""
    total = np.zeros(signal.features.shape)
    total += gradient.features if gradient.features.size else 0
    total[:, : slope.shape[1]] += slope
    return gradient._replace(features=total, states=())


class Copies(Polynomial):
    """The joint state of the blueprint's register, from one datum on the qubits of its `source`.

    States give |0...0> on the leading qubits and then their copies. Unitaries W give
    (W x W) |start>.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._n, self._uses, start = len(blueprint.qubits), blueprint.uses, blueprint.start
        is_circuit = start is not None and not isinstance(start, np.ndarray)
        self._start = engine.prepare(start, blueprint.qubits) if is_circuit else start  # type: ignore[arg-type]

    def degree(self, signal: Signal) -> int:
        return 2 if isinstance(signal.states[0], Unitaries) else self._uses

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        (data,) = signal.states
        if not isinstance(data, Dense | Unitaries):
            return signal, lambda gradient: gradient
        sides = data.sides if isinstance(data, Dense) else 1
        size = 4 * len(data) * data.array.itemsize << self._n * sides
        require_memory(size, f"A batch of {len(data)} joint states of {self._n} qubits")
        joint: Dense
        if isinstance(data, Unitaries):
            joint, way_back = data.on_both_halves(np.asarray(self._start))
        else:
            joint, way_back = data.copies(self._uses, self._n - self._uses * data.n)

        def pull_back(gradient: Signal) -> Signal:
            slopes = (data.like(way_back(slope.array)) for slope in gradient.states)
            return gradient._replace(states=tuple(slopes))

        return signal._replace(states=(joint,)), pull_back
