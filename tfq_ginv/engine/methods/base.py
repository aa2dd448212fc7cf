"""What every method of simulation starts from, and what each offers."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.engine.readouts import Probabilities, Readouts
from tfq_ginv.states import States

CALL_OVERHEAD = 500_000  # operations that take as long as the Python round one pass


@dataclasses.dataclass(frozen=True)
class Problem:
    """What is to be simulated.

    Attributes:
        readouts: What gives the outputs. If there are none, the outputs are the final states.
        kind: That of the states that the circuit starts from.
        is_noisy: Whether the final states count as mixed.
        trajectories: How many the user asked for, if any.
        rng: The source of their draws. None takes fresh ones.
        choose: Gives the cheapest method for a part of this problem and a batch size.
        tangent_qubits: How many of the qubits only carry derivatives; see `engine/jets`.
    """

    circuit: Lowered
    readouts: Readouts | Probabilities
    kind: type[States]
    is_noisy: bool
    trajectories: int | None
    rng: np.random.Generator | None
    choose: "Callable[[Problem, int], Method]"
    tangent_qubits: int = 0


class Cost(NamedTuple):
    """An estimate for one forward pass over a batch. A gradient takes about three times as long.

    Attributes:
        method: The name of the method, such as "state vector" or "light cones".
        amplitudes: The size of the largest state that is simulated.
        operations: How many times an amplitude is updated, with fixed overheads counted in.
    """

    method: str
    amplitudes: int
    operations: float


class Method(abc.ABC):
    """One way to run a `Problem` on batches. Making one costs nothing: it prepares when asked.

    `values` is float64 [batch, columns], as in `compilation/expressions.py`. The precision is that
    of `states`. Outputs are the readouts' values [batch, readouts], or else the final states.

    Attributes:
        name: What `Cost` calls it.
        takes: The kinds of state that it can start from. Others are widened to one of them.
        obstacle: Where `applies` is false for a reason that users can change, that reason. A
            refusal for size quotes it. `Lowered.named` gives the name of a gate.
        nearness: With an obstacle, the share of the problem that did fit, from 0 to 1.
        is_exact: False for an estimate, which is chosen only if no exact method applies.
        takes_tangent_qubits: Whether tiny amplitudes keep all their digits, as they do if gates act
            one by one. Higher derivatives are then faster. They exist without it too.
        has_slopes: Whether each sample's gradient for the weights costs no more than their sum.
        to_beat: The operations of the best exact method so far. It bounds a search for structure.
        is_asked_early: Whether `applies` is so quick that it should set that bound for the others.
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[type[States], ...]]
    obstacle: str | None = None
    nearness: float = 0.0
    is_exact: bool = True
    has_slopes: ClassVar[bool] = True
    takes_tangent_qubits: ClassVar[bool] = False
    to_beat: float = math.inf
    is_asked_early: ClassVar[bool] = False

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abc.abstractmethod
    def applies(self) -> bool: ...

    @abc.abstractmethod
    def cost(self, batch: int) -> Cost: ...

    def least_operations(self, batch: int) -> float:
        """A bound that takes no time. A method that cannot win is not even asked if it applies."""
        return CALL_OVERHEAD

    @abc.abstractmethod
    def forward(self, values: np.ndarray, states: States, keep: bool) -> tuple[np.ndarray, Any]:
        """The outputs and, if `keep`, anything that makes `backward` faster."""

    @abc.abstractmethod
    def backward(
        self, values: np.ndarray, states: States, kept: Any, upstream: np.ndarray, for_states: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradients for `values` and, if `for_states`, for `states`. `kept` may be None."""

    def pooled_backward(
        self,
        values: np.ndarray,
        states: States,
        kept: Any,
        upstream: np.ndarray,
        for_states: bool,
        for_features: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`backward`, for a caller that needs less of the gradient for `values`.

        The circuit's `per_sample` columns count only if `for_features`, and the others only as
        their sum over the batch.
        """
        return self.backward(values, states, kept, upstream, for_states)

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and the gradient for `values`, when `upstream` is known beforehand."""
        outputs, kept = self.forward(values, states, keep=True)
        return outputs, self.backward(values, states, kept, upstream, for_states=False)[0]
