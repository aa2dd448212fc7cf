"""Runs a batch of circuits that all differ, straight from their tables and with no plan."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.engine import tables_kernel
from tfq_ginv.engine.cpu.buffers import result_bytes
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.limits import THREADS, chunks, require_memory
from tfq_ginv.progress import pulse
from tfq_ginv.serialization.gate_kinds import KINDS, Kind
from tfq_ginv.serialization.tables import ANGLES, EXPRESSION, LARGEST, Table, expression_from_text

WIDEST = 19
"""Past this many qubits, a plan that keeps amplitudes in the cache pays for itself."""

# Work is counted in updates of one amplitude.
_GATE_OVERHEAD = 512
_WORK_FOR_A_THREAD = 1 << 21
_WORK_BETWEEN_INTERRUPTS = 1 << 31


class _Step(NamedTuple):
    """P^t with t = scale * (the gate's angle `reads`) + offset, or that without its phase.

    `word` has a letter for each of the gate's qubits, and C for a control.
    """

    word: str
    scale: float = 1.0
    reads: int = 0
    offset: float = 0.0
    is_rotation: bool = False


def _fixed(word: str, t: float = 1.0) -> _Step:
    return _Step(word, scale=0.0, offset=t)


def _exchange(scale: float) -> list[_Step]:
    return [_Step(word, scale, is_rotation=True) for word in ("XX", "YY")]


def _phased(steps: list[_Step], reads: int, signs: dict[str, int]) -> list[_Step]:
    """`steps` between powers of Z and their inverses."""
    before = [_Step(word, sign, reads) for word, sign in signs.items()]
    return [*before, *steps, *(one._replace(scale=-one.scale) for one in before)]


_POWERS = {
    cirq.XPowGate: "X",
    cirq.YPowGate: "Y",
    cirq.ZPowGate: "Z",
    cirq.XXPowGate: "XX",
    cirq.YYPowGate: "YY",
    cirq.ZZPowGate: "ZZ",
    cirq.CZPowGate: "CZ",
    cirq.CXPowGate: "CX",
    cirq.CCZPowGate: "CCZ",
    cirq.CCXPowGate: "CCX",
}
_STEPS: dict[type, list[_Step]] = {
    **{gate: [_Step(word)] for gate, word in _POWERS.items()},
    **{type(gate): [_fixed(str(gate))] for gate in (cirq.X, cirq.Y, cirq.Z)},
    cirq.Rx: [_Step("X", 1 / math.pi, is_rotation=True)],
    cirq.Ry: [_Step("Y", 1 / math.pi, is_rotation=True)],
    cirq.Rz: [_Step("Z", 1 / math.pi, is_rotation=True)],
    cirq.IdentityGate: [],
    cirq.HPowGate: [_fixed("Y", -0.25), _Step("Z"), _fixed("Y", 0.25)],
    cirq.SwapPowGate: [_fixed("CX"), _Step("XC"), _fixed("CX")],
    cirq.CSwapGate: [_fixed("ICX"), _fixed("CXC"), _fixed("ICX")],
    cirq.ISwapPowGate: _exchange(-0.5),
    cirq.FSimGate: [*_exchange(1 / math.pi), _Step("CZ", -1 / math.pi, reads=1)],
    cirq.PhasedXPowGate: _phased([_Step("X")], 1, {"Z": -1}),
    cirq.PhasedXZGate: [*_phased([_Step("X")], 2, {"Z": -1}), _Step("Z", reads=1)],
    cirq.PhasedISwapPowGate: _phased(_exchange(-0.5), 1, {"ZI": 1, "IZ": -1}),
}


def _as_arrays(kinds: Sequence[Kind]) -> tables_kernel.Steps:
    masks, weights = [], []
    for kind in kinds:
        for word, scale, reads, offset, is_rotation in _STEPS[kind.gate]:
            groups = "XY", "YZ", "C"
            found = (sum(1 << k for k, one in enumerate(word) if one in group) for group in groups)
            masks.append([*found, reads])
            weights.append([scale, offset, 0.0 if is_rotation else 0.5 + kind.shift, -0.5])
    starts = np.cumsum([0, *(len(_STEPS[kind.gate]) for kind in kinds)])
    return tables_kernel.Steps(starts, np.array(masks), np.array(weights))


_ALL_STEPS = _as_arrays(KINDS)


class Batch:
    """The rows of some tables, whose qubits are the leading ones of a state."""

    def __init__(self, rows: np.ndarray, numbers: np.ndarray, counts: Sequence[int]) -> None:
        """The rows and numbers of all samples, which have `counts` gates each."""
        self.rows, self.numbers = rows, numbers
        self.starts = np.array([0, *itertools.accumulate(counts)])

    def states(self, n: int, dtype: np.dtype) -> np.ndarray:
        """The final states from |0...0>, [batch, 2^n]."""
        batch = len(self.starts) - 1
        require_memory(batch * dtype.itemsize << n, f"A batch of {batch} such states")
        states = np.zeros((batch, 1 << n), dtype)
        states[:, 0] = 1
        self._run(states, states[:0], self.numbers[:0])
        return states

    def unitaries(self, n: int, dtype: np.dtype) -> np.ndarray:
        """[batch, 2^n, 2^n]."""
        batch = len(self.starts) - 1
        require_memory(batch * dtype.itemsize << 2 * n, f"A batch of {batch} such matrices")
        states = np.tile(np.eye(1 << n, dtype=dtype).ravel(), (batch, 1))
        self._run(states, states[:0], self.numbers[:0])
        return states.reshape(batch, 1 << n, 1 << n)

    def slopes(self, final: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for the numbers that have an expression, from that for the final states."""
        slopes = np.zeros(self.numbers.shape)
        self._run(final, np.require(upstream, final.dtype, ["C", "W"]), slopes)
        return slopes

    def _run(self, states: np.ndarray, cotangents: np.ndarray, slopes: np.ndarray) -> None:
        real, (batch, size) = states.real.dtype, states.shape
        buffers, length = 3 if len(cotangents) else 1, max(states[:1].nbytes, 2 * VECTOR_BYTES)
        work = buffers * (len(self.rows) // max(batch, 1) + 1) * (size + _GATE_OVERHEAD)
        threads = max(1, min(THREADS, batch, batch * work // _WORK_FOR_A_THREAD))
        require_memory(threads * buffers * length, "Simulating these circuits")
        memory = result_bytes(threads * buffers * length).view(real).reshape(threads, buffers, -1)
        arrays = self.rows, self.numbers, self.starts, states.view(real), cotangents.view(real)

        def share(samples: slice, thread: int) -> None:
            count = samples.stop - samples.start
            first, last = (samples.start + count * k // threads for k in (thread, thread + 1))
            tables_kernel.run(_ALL_STEPS, *arrays, slopes, memory[thread], first, last)

        for samples in chunks(batch, work, budget=threads * max(work, _WORK_BETWEEN_INTERRUPTS)):
            in_threads(functools.partial(share, samples), threads)
            pulse()


class Bound(Batch):
    """Tables that `takes` accepts, with `values` [batch, names] for their symbols."""

    def __init__(
        self, tables: Sequence[Table], names: tuple[str, ...] = (), values: np.ndarray | None = None
    ) -> None:
        rows = np.concatenate([table.rows for table in tables])
        numbers = np.concatenate([table.numbers for table in tables])
        super().__init__(rows, numbers, [len(table.rows) for table in tables])
        texts: dict[bytes, int] = {}
        own = [texts.setdefault(text, len(texts)) for one in tables for text in one.expressions]
        firsts = np.cumsum([0, *(len(one.expressions) for one in tables)])
        forms = [_linear_form(text, names) for text in texts]
        self._matrix = np.array(forms, float).reshape(-1, 1 + len(names))
        named = self.rows[: len(rows) if texts else 0, EXPRESSION:]
        self._places = gates, columns = np.divmod(np.flatnonzero(named >= 0), ANGLES)
        samples = np.searchsorted(self.starts, gates, side="right") - 1
        listed = firsts[samples] + self.rows[gates, EXPRESSION + columns]
        self._sources = samples, np.array(own, int)[listed]
        self._factors = self.numbers[self._places]
        values = np.empty((len(tables), 0)) if values is None else values
        evaluated = self._matrix[:, 0] + values @ self._matrix[:, 1:].T
        self.numbers[self._places] = angles = self._factors * evaluated[self._sources]
        if not (abs(angles) < LARGEST).all():
            raise ValueError(
                "An angle of a circuit given as data is NaN, infinite or far too large."
            )

    def gradient(self, final: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """For the values, from that for the final states."""
        totals = np.zeros((len(final), len(self._matrix)))
        np.add.at(totals, self._sources, self._factors * self.slopes(final, upstream)[self._places])
        return totals @ self._matrix[:, 1:]


def takes(table: Table, names: tuple[str, ...] = ()) -> bool:
    """Whether it is small, and all rows, and its angles are linear in the symbols `names`."""
    if table.rest or len(table.qubits) > WIDEST:
        return False
    return all(_linear_form(text, names) is not None for text in table.expressions)


@functools.lru_cache(maxsize=4096)
def _linear_form(text: bytes, names: tuple[str, ...]) -> np.ndarray | None:
    """An expression's constant and then its factor for each of `names`, if that is all of it."""
    expression, row = expression_from_text(text), np.zeros(1 + len(names))
    if not {str(symbol) for symbol in expression.free_symbols} <= set(names):
        return None
    for (left, right), scale in Expressions(names).form(expression).items():
        if (left and right) or left + right > len(names):
            return None
        row[left + right] += scale
    return row
