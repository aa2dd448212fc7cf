"""Runs any method's problem on jets."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.primitives import Channel, Primitive, Repeat, rotations
from tfq_ginv.engine.jets import tangent_qubits
from tfq_ginv.engine.jets.interpolation import Arrays, Function, Interpolation
from tfq_ginv.engine.jets.parts import norms, only_last, order_of, scaled, steps_for
from tfq_ginv.engine.methods import Candidates
from tfq_ginv.engine.methods.base import Method
from tfq_ginv.states import Densities, States, Vectors, Zero

PullBack = Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray | None]]
"""As `Method.backward`, from `upstream` and `for_states`, with a leading axis for the parts."""

# For each precision, how far a tangent qubit's direction may turn the state: the d of that module.
_SMALL = {np.dtype(np.complex64): 2.0**-13, np.dtype(np.complex128): 2.0**-28}
_MOST_SINGLE_ORDER = 2  # Beyond this, products of d would underflow in single precision.
# While all the angles together move by at most _REACH, a circuit's outputs are a polynomial of this
# degree to within rounding: the remainder of their series is below 2^13 / 13! * 13 / 8^12.
_REACH, _DEGREE = 0.25, 12
_PRODUCT_WEIGHT = 16  # A product of two moving values makes the series converge more slowly.


class Jets:
    """The problem of `method` on jets: with tangent qubits, or else by interpolation.

    Tangent qubits take about 2^k passes for order k, and break any symmetry. So a method that lives
    on one has its own outputs interpolated, in 13^k passes, wherever that costs less.
    """

    def __init__(self, method: Method) -> None:
        self._method = method
        self._lifted = functools.cache(self._candidates)
        self._choice = functools.cache(self._with_tangent_qubits)

    def forward(
        self, values: np.ndarray, live: np.ndarray, start: States, parts: np.ndarray
    ) -> tuple[np.ndarray, PullBack]:
        """The outputs' parts and their pull-back.

        Args:
            values: [parts, batch, columns].
            live: Bool [parts, columns]. Elsewhere the values are zero, and get no gradient.
            start: The first of the states' `parts`.
        """
        sizes = self._turns(values)
        steps = steps_for(sizes if isinstance(start, Zero) else np.maximum(sizes, norms(parts)))
        if lifted := self._choice(range(len(live)), live.tobytes(), len(start).bit_length()):
            return _on_tangent_qubits(lifted, values, start, parts, steps)
        return _interpolated(self._method, values, start, parts, steps)

    def both_ways(
        self, values: np.ndarray, live: np.ndarray, start: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From |0...0>: the readouts' last part, and from its `upstream` the values' gradient."""
        count, batch = len(live), len(start)
        lifted = self._choice(range(count - 1, count), live.tobytes(), batch.bit_length())
        if lifted is None:
            outputs, pull_back = self.forward(values, live, start, np.array([start.array] * count))
            return outputs[-1], pull_back(only_last(upstream, count), False)[0]
        dtype = _precision(values, start.array.dtype)
        steps = _shrunk(steps_for(self._turns(values)), _SMALL[dtype])
        rows = tangent_qubits.split_pull_back(scaled(steps, values))
        joint = Zero(batch, lifted.problem.circuit.n, dtype)
        outputs, totals = lifted.both_ways(rows, joint, upstream / steps[-1, :, None])
        return outputs / steps[-1, :, None], scaled(steps, tangent_qubits.split(totals, count))

    def _candidates(self, read: range, live: bytes) -> Candidates | None:
        table = np.frombuffer(live, bool).reshape(read.stop, -1)
        lifted = tangent_qubits.with_tangent_qubits(self._method.problem, table, read)
        return None if lifted is None else Candidates(lifted)

    def _with_tangent_qubits(self, read: range, live: bytes, batch_bits: int) -> Method | None:
        """What gives the parts `read`, which end with the last, if that is the better way."""
        order = read[-1].bit_length()
        own, problem, batch = self._method, self._method.problem, 1 << batch_bits >> 1
        if not issubclass(problem.kind, Zero | Vectors | Densities):
            return None
        cost = own.cost(batch)
        to_beat = (_DEGREE + 1) ** order * cost.operations
        if not own.takes_tangent_qubits and batch << problem.circuit.n + order > to_beat:
            return None
        candidates = self._lifted(read, live)
        method = None if candidates is None else candidates.cheapest(batch)
        if method is None or (own.is_exact and not method.is_exact):
            return None
        found = method.cost(batch)
        is_alike = found.amplitudes <= cost.amplitudes << 2 * order
        return method if is_alike or found.operations < to_beat else None

    def _turns(self, values: np.ndarray) -> np.ndarray:
        """For each part and sample, a bound on the sum of all the rotations' angles."""
        sizes = abs(values)
        count, batch, width = sizes.shape
        weighted = (self._products @ sizes.reshape(count * batch, width).T).T.reshape(sizes.shape)
        pairs = np.einsum("abc,dbc->adb", sizes, weighted)
        # Where an angle happens to stand still, its slope still changes with the direction.
        turns = sizes.max(axis=2)
        for first in range(count):
            for second in range(first + 1):
                pair = pairs[first, second] * (_PRODUCT_WEIGHT if second else 1)
                # A direction that is in both parts enters twice, so it needs only the square root.
                share = (first | second).bit_count() / (first.bit_count() + second.bit_count() or 1)
                turns[first | second] += pair**share
        return turns

    @functools.cached_property
    def _products(self) -> scipy.sparse.csr_array:
        """How much the product of two values adds to all the angles together."""
        circuit = self._method.problem.circuit
        forms, used = circuit.slots.arrays(), [circuit.phase.slot, *_slots(circuit.primitives)]
        uses = np.bincount(used, minlength=len(circuit.slots))
        weights = np.repeat(uses, np.diff(forms.starts)) * abs(forms.scales)
        half = scipy.sparse.csr_array((weights, (forms.left, forms.right)), (circuit.width,) * 2)
        return half + half.T


def _slots(primitives: Iterable[Primitive | Channel]) -> Iterator[int]:
    for one in primitives:
        shifts = range(0, one.steps * one.stride, one.stride or 1) if type(one) is Repeat else [0]
        yield from (rotation.slot + shift for rotation in rotations(one) for shift in shifts)


def _shrunk(steps: np.ndarray, factor: float) -> np.ndarray:
    return steps * np.array([[factor ** part.bit_count()] for part in range(len(steps))])


def _precision(values: np.ndarray, given: np.dtype) -> np.dtype:
    return given if order_of(values) <= _MOST_SINGLE_ORDER else np.dtype(complex)


def _on_tangent_qubits(
    method: Method,
    values: np.ndarray,
    start: States,
    parts: np.ndarray,
    steps: np.ndarray,
) -> tuple[np.ndarray, PullBack]:
    count, parts = len(values), parts.astype(_precision(values, parts.dtype), copy=False)
    steps = _shrunk(steps, _SMALL[parts.dtype])
    rows = tangent_qubits.split_pull_back(scaled(steps, values))
    joint = tangent_qubits.joined(start, scaled(steps, parts))
    outputs, kept = method.forward(rows, joint, True)

    def pull_back(upstream: np.ndarray, for_states: bool) -> tuple[np.ndarray, np.ndarray | None]:
        seed = tangent_qubits.split_pull_back(scaled(1 / steps, upstream.astype(outputs.dtype)))
        totals, slopes = method.backward(rows, joint, kept, seed, for_states)
        if slopes is not None:
            slopes = scaled(steps, tangent_qubits.joined_pull_back(slopes, count))
        return scaled(steps, tangent_qubits.split(totals, count)), slopes

    return scaled(1 / steps, tangent_qubits.split(outputs, count)), pull_back


def _interpolated(
    method: Method, values: np.ndarray, start: States, parts: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, PullBack]:
    def value(point: Arrays) -> np.ndarray:
        return method.forward(point[0], start.like(point[1]), False)[0]

    def gradient(point: Arrays, upstream: np.ndarray) -> Arrays:
        totals, slopes = method.backward(point[0], start.like(point[1]), None, upstream, True)
        return totals, point[1] if slopes is None else slopes

    function = Function(value, gradient, _DEGREE, f"The method {method.name!r}")
    jets = Interpolation(function, [values, parts.astype(complex)], _shrunk(steps, _REACH))
    outputs = jets.parts()

    def pull_back(upstream: np.ndarray, for_states: bool) -> tuple[np.ndarray, np.ndarray | None]:
        totals, slopes = jets.pull_back(upstream.astype(outputs.dtype))
        return totals, slopes if for_states and not isinstance(start, Zero) else None

    return outputs, pull_back
