"""The method for free fermions, Clifford circuits and other small Lie algebras."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.primitives import Channel, Primitive, Rotation
from tfq_ginv.engine.cpu.execution import KEPT_BYTES
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost, Method
from tfq_ginv.engine.methods.words import kernels
from tfq_ginv.engine.methods.words.flow import Flow, Sines
from tfq_ginv.engine.methods.words.reading import CONSTANT, Frame, Run, UnfitError, read
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.progress import pulse
from tfq_ginv.states import States, Zero

_CHUNK_NUMBERS = 1 << 16  # of the samples that run together
# Costs, in updates of one amplitude.
_PAIR_COST = 10
_SEARCH_COST = 20  # of testing whether two words commute
_LEAST_TO_BEAT = 8 * CALL_OVERHEAD  # A cheaper circuit is not worth a search.
_SEARCH_PASSES = 5  # The search may take as long as this many passes of the best other method.
_AMPLITUDES_A_ROW = 16  # The memory of a word or a pair, with room to grow.
_ALWAYS_SEARCHED_ROWS = 2.0**15
_UPDATES_FOR_A_THREAD = 100_000


class _Trace(NamedTuple):
    """What a forward pass finds for some samples."""

    angles: np.ndarray
    sines: Sines
    singles: np.ndarray
    start: np.ndarray
    final: np.ndarray


class PauliWords(Method):
    """Carries only the expectations of the words that the readouts can turn into.

    The circuit starts from a product state, made by its leading one-qubit gates. A rotation then
    turns pairs of expectations, Pauli noise damps them, and Clifford gates only rename them. It
    always computes in double precision.
    """

    name, takes = "Pauli words", (Zero,)

    _body: Flow | None = None
    _unfit: Primitive | Channel | None = None
    _has_too_many = False

    def least_operations(self, batch: int) -> float:
        return 2 * CALL_OVERHEAD + batch * _PAIR_COST * len(self.problem.circuit.primitives)

    def applies(self) -> bool:
        readouts = self.problem.readouts
        if not isinstance(readouts, Readouts) or not readouts.columns:
            return False
        circuit = self.problem.circuit
        amplitudes = 1 << min(circuit.n << self.problem.is_noisy, 64)
        to_beat = min(self.to_beat, len(circuit.primitives) * amplitudes)
        if self._body is None and to_beat > _LEAST_TO_BEAT and self._reading is not None:
            words = [self._reading[2].image(word)[0] for word in readouts.columns]
            # The search takes no more memory than the state would.
            most_rows = max(_ALWAYS_SEARCHED_ROWS, amplitudes / _AMPLITUDES_A_ROW)
            most_work = _SEARCH_PASSES * to_beat / _SEARCH_COST
            flow = Flow(self._reading[1], words, circuit.n, most_rows, most_work)
            self._body = flow if len(flow.words) else None
            self._has_too_many = self._body is None
        return self._body is not None

    @property
    def obstacle(self) -> str | None:  # type: ignore[override]
        named = self.problem.circuit.named
        if self._unfit is not None:
            return f"{named(self._unfit)} turns Pauli words into many others."
        if self._has_too_many and self._odd_one_out is not None:
            return f"{named(self._odd_one_out)} turns the readouts into too many Pauli words."
        return "The readouts turn into too many Pauli words." if self._has_too_many else None

    @property
    def nearness(self) -> float:  # type: ignore[override]
        is_near = self._has_too_many and self._odd_one_out is not None
        return 1 - 1 / len(self.problem.circuit.primitives) if is_near else 0.0

    @functools.cached_property
    def _odd_one_out(self) -> Rotation | None:
        """The rotation about the rarest word, if the method applies without those."""
        circuit = self.problem.circuit
        turns = [one for one in circuit.primitives if isinstance(one, Rotation)]
        counts = collections.Counter(turn[:2] for turn in turns)
        rarest = min(turns, key=lambda turn: counts[turn[:2]], default=None)
        if rarest is None or 2 * counts[rarest[:2]] > np.median([*counts.values()]):
            return None
        others = [one for one in circuit.primitives if not _is_about(one, rarest)]
        without = dataclasses.replace(self.problem, circuit=circuit.only(others))
        return rarest if PauliWords(without).applies() else None

    def cost(self, batch: int) -> Cost:
        updates = self._flow.updates + (len(self._letters[1]) if self._start_varies else 0)
        operations = 2 * CALL_OVERHEAD + batch * _PAIR_COST * updates
        return Cost(self.name, len(self._flow.words), operations)

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, dict[int, _Trace]]:
        outputs = np.empty((len(values), self.problem.readouts.count), states.array.real.dtype)
        kept: dict[int, _Trace] = {}
        keep = keep and 16 * len(values) * self._numbers <= KEPT_BYTES

        def work(rows: slice) -> None:
            done = self._pass(values[rows])
            outputs[rows] = self._outputs(done.final)
            if keep:
                kept[rows.start] = done

        self._in_chunks(work, len(values))
        return outputs, kept

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: dict[int, _Trace] | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, None]:
        totals = np.zeros(values.shape)

        def work(rows: slice) -> None:
            trace = kept[rows.start] if kept else self._pass(values[rows])
            slopes, seed = np.zeros(trace.angles.shape), self._seed(upstream[rows])
            for_start = self._flow.rewind(trace.start, trace.final, trace.sines, seed, slopes)
            self._pull_back_start(trace, for_start, slopes)
            self._angles.pull_back(values[rows], slopes, totals[rows])

        self._in_chunks(work, len(values))
        return totals, None

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        has_spare_thread = len(values) == 1 < limits.THREADS
        is_long = self._flow.updates > 2 * _UPDATES_FOR_A_THREAD
        if not (has_spare_thread and is_long and self._flow.is_reversible):
            return super().both_ways(values, states, upstream)
        trace, totals = self._begun(values), np.zeros(values.shape)
        slopes, seed = np.zeros(trace.angles.shape), self._seed(upstream)
        final, for_start = self._flow.from_both_ends(trace.start, trace.sines, seed, slopes)
        self._pull_back_start(trace, for_start, slopes)
        self._angles.pull_back(values, slopes, totals)
        return self._outputs(final), totals

    def _outputs(self, final: np.ndarray) -> np.ndarray:
        return (self._weights @ final[:, : self._weights.shape[1]].T).T

    def _seed(self, upstream: np.ndarray) -> np.ndarray:
        """The gradient for the final expectations."""
        seed = np.zeros((len(upstream), len(self._flow.words)))
        seed[:, : self._weights.shape[1]] = (self._to_words @ upstream.T).T
        return seed

    def _pull_back_start(self, trace: _Trace, for_start: np.ndarray, slopes: np.ndarray) -> None:
        """Adds the gradient for the leading gates' angles to `slopes`."""
        if self._start_varies:
            seed = kernels.pull_back_products(*self._letters, trace.singles, for_start)
            sines = self._qubits.sines(trace.angles)
            self._qubits.rewind(self._zero(len(seed)), trace.singles, sines, seed, slopes)

    def _begun(self, values: np.ndarray) -> _Trace:
        """The trace up to the leading gates, whose state is the final one so far."""
        angles = self._angles.of(values)
        singles, start = (
            self._product_states(angles) if self._start_varies else self._constant_start
        )
        start = np.broadcast_to(start, (len(values), start.shape[1]))
        return _Trace(angles, self._flow.sines(angles), singles, start, start)

    def _pass(self, values: np.ndarray) -> _Trace:
        trace = self._begun(values)
        return trace._replace(final=self._flow.advance(trace.start, trace.sines))

    def _in_chunks(self, work: Callable[[slice], None], batch: int) -> None:
        threads = min(limits.THREADS, 1 + batch * self._flow.updates // _UPDATES_FOR_A_THREAD)
        at_most = min(_CHUNK_NUMBERS, -(-batch // threads) * self._numbers)
        parts = limits.chunks(batch, self._numbers, budget=at_most)

        def run(group: list[slice], thread: int) -> None:
            work(group[thread])

        for at_once in limits.chunks(len(parts), budget=threads):
            in_threads(functools.partial(run, parts[at_once]), len(parts[at_once]))
            pulse()

    def _product_states(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expectations after the leading gates: of each letter, and of each word."""
        singles = self._qubits.advance(self._zero(len(angles)), self._qubits.sines(angles))
        return singles, kernels.products(*self._letters, singles)

    def _zero(self, batch: int) -> np.ndarray:
        return np.tile([0.0, 1.0, 0.0], (batch, self.problem.circuit.n))

    @property
    def _numbers(self) -> int:
        """About how many a sample holds."""
        return len(self._flow.words) + 2 * len(self.problem.circuit.slots)

    @property
    def _flow(self) -> Flow:
        assert self._body is not None
        return self._body

    @functools.cached_property
    def _reading(self) -> tuple[Run, Run, Frame] | None:
        try:
            return read(self.problem.circuit)
        except UnfitError as error:
            self._unfit = error.primitive
            return None

    @functools.cached_property
    def _qubits(self) -> Flow:
        """The leading gates, on X, Z and Y of each qubit."""
        assert self._reading is not None
        n = self.problem.circuit.n
        words = [(x << k, z << k) for k in range(n) for x, z in ((1, 0), (0, 1), (1, 1))]
        return Flow(self._reading[0], words, n)

    @functools.cached_property
    def _letters(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each word's letters start, and for each letter its row among those of `_qubits`."""
        words, n = self._flow.words, self.problem.circuit.n
        limits.require_memory(12 * len(words) * n, f"Spelling {len(words):,} Pauli words")
        x, z = np.hsplit(np.unpackbits(words.view(np.uint8), axis=1, bitorder="little"), 2)
        table = scipy.sparse.csr_array(x + 2 * z)
        return table.indptr.astype(np.uint64), (3 * table.indices + table.data - 1).astype(
            np.uint32
        )

    @functools.cached_property
    def _start_varies(self) -> bool:
        assert self._reading is not None
        slots = set(self._reading[0].columns()[1].tolist()) - {CONSTANT}
        return any(map(self.problem.circuit.slots.varies, slots))

    @functools.cached_property
    def _constant_start(self) -> tuple[np.ndarray, np.ndarray]:
        return self._product_states(self._angles.of(np.ones((1, self.problem.circuit.width))))

    @functools.cached_property
    def _weights(self) -> scipy.sparse.csr_array:
        """From the first words' expectations to the readouts' values."""
        readouts = self.problem.readouts
        assert self._reading is not None
        assert isinstance(readouts, Readouts)
        signs = [self._reading[2].image(word)[1] for word in readouts.columns]
        return readouts.weights([[word] for word in readouts.columns]).multiply(signs).tocsr()

    @functools.cached_property
    def _to_words(self) -> scipy.sparse.csr_array:
        return self._weights.T.tocsr()

    @functools.cached_property
    def _angles(self) -> Angles:
        return Angles(self.problem.circuit.slots.arrays())


def _is_about(primitive: Primitive | Channel, rotation: Rotation) -> bool:
    return isinstance(primitive, Rotation) and primitive[:2] == rotation[:2]
