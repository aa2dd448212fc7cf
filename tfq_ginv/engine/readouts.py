"""What is read from the final state: Pauli sums, or the probabilities of some qubits' bits."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv import paulis
from tfq_ginv.compilation.expressions import Form
from tfq_ginv.compilation.primitives import Rotation
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.paulis import bits
from tfq_ginv.states import Vectors
from tfq_ginv.states.dense import marginal


def pauli_sums(readout: object) -> list[cirq.PauliSum]:
    """One observable, or each of a list, as a `cirq.PauliSum` that is known to be Hermitian."""
    items = readout if isinstance(readout, list | tuple) else [readout]
    if not items:
        raise ValueError("`readout` is empty: give at least one observable.")
    return [_hermitian(item) for item in items]


def _hermitian(observable: object) -> cirq.PauliSum:
    if isinstance(observable, cirq.GateOperation) and observable.gate == cirq.I:
        observable = cirq.PauliString(observable)
    if not isinstance(observable, cirq.PauliSum | cirq.PauliString):
        raise TypeError(
            f"A readout must be a Pauli string or sum, such as cirq.Z(q), but got {observable!r}. "
            "Layers also take projectors, a Hermitian NumPy array and tg.observables."
        )
    total = cirq.PauliSum.wrap(observable)
    for term in total:
        if cirq.is_parameterized(term):
            raise ValueError(
                f"The readout term {term} has a symbol as its coefficient. "
                "Read the terms out separately and weight them with a Dense layer."
            )
        weight = complex(term.coefficient)
        if not np.isfinite(weight) or abs(weight.imag) > 1e-12 * max(1.0, abs(weight.real)):
            raise ValueError(
                f"The readout is not Hermitian: the coefficient of {term} is not a real number."
            )
    return total


class Readouts:
    """The distinct words of some Pauli sums.

    A word's slot holds its coefficient in sum_r upstream[r + 1] * readout[r], the observable that
    a backward pass applies. The transpose of that map turns words' values into readouts'.
    """

    def __init__(self, columns: Mapping[paulis.Word, Form], count: int, qubits: int) -> None:
        """`columns[word][0, r + 1]` is the word's coefficient in readout r, of `count`."""
        self.columns, self.count, self._qubits = columns, count, qubits

    @classmethod
    def of(cls, sums: Sequence[cirq.PauliSum], masks: Mapping[cirq.Qid, int]) -> "Readouts":
        columns: dict[paulis.Word, dict[tuple[int, int], float]] = {}
        for column, total in enumerate(sums, 1):
            for term in total:
                word = paulis.word(term.values(), (masks[qubit] for qubit in term))
                columns.setdefault(word, {})[0, column] = complex(term.coefficient).real
        return cls(columns, len(sums), len(masks))

    @classmethod
    def of_words(cls, words: Sequence[paulis.Word], qubits: int) -> "Readouts":
        """A readout for each word, on a register of only the mask `qubits`."""
        targets = [*bits(qubits)][::-1]
        own = ((paulis.gather(x, targets), paulis.gather(z, targets)) for x, z in words)
        return cls({word: {(0, k): 1.0} for k, word in enumerate(own, 1)}, len(words), len(targets))

    @property
    def span(self) -> list[paulis.Word]:
        """Words whose products hold all that is read."""
        return list(self.columns)

    @property
    def passes(self) -> int:
        """How many passes over a state the reading takes."""
        return 2 * len({x for x, _ in self.columns}) + 1

    def as_slots(self) -> tuple[list[Rotation], Slots]:
        slots = Slots()
        columns = self.columns.items()
        return [Rotation(*word, slots.add(form, periodic=False)) for word, form in columns], slots

    def weights(self, classes: Sequence[Iterable[paulis.Word]]) -> scipy.sparse.csr_array:
        """The matrix [readouts, classes], where all the words of a class have one value."""
        entries = [
            (weight, column - 1, place)
            for place, words in enumerate(classes)
            for word in words
            for (_, column), weight in self.columns[word].items()
        ]
        weights, *places = np.reshape(entries, (-1, 3)).T
        return scipy.sparse.csr_array((weights, np.array(places, int)), (self.count, len(classes)))

    def with_norm(self) -> "Readouts":
        """These readouts, and then the identity."""
        identity = {**self.columns.get((0, 0), {}), (0, self.count + 1): 1.0}
        return Readouts({**self.columns, (0, 0): identity}, self.count + 1, self._qubits)

    @functools.cached_property
    def traces(self) -> scipy.sparse.csr_array:
        """The matrix [readouts, 4^n] that takes a flattened density matrix to each Tr[O rho]."""
        size = 1 << self._qubits
        index = np.arange(size)
        rows, columns, entries = [index[:0]], [index[:0]], [np.empty(0, complex)]
        for (x, z), form in self.columns.items():
            phases = paulis.row_entries((x, z), index)
            for (_, column), weight in form.items():
                rows.append(np.full(size, column - 1))
                columns.append((index ^ x) * size + index)
                entries.append(weight * phases)
        places = np.concatenate(rows), np.concatenate(columns)
        return scipy.sparse.csr_array((np.concatenate(entries), places), (self.count, size**2))


class Probabilities:
    """The readout of each value of some qubits, the first of `targets` most significant."""

    passes = 2

    def __init__(self, targets: Sequence[int], qubits: int) -> None:
        self.count, self._targets, self._size = 1 << len(targets), targets, 1 << qubits
        self.span = [(0, target) for target in targets]

    def of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        states = Vectors(vectors)
        return marginal(
            states.probabilities(), [states.n - bit.bit_length() for bit in self._targets]
        )

    def pulled_back(self, vectors: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for `vectors`, from that for their probabilities."""
        return vectors * (2 * upstream).astype(vectors.real.dtype)[:, self._outcomes]

    @functools.cached_property
    def traces(self) -> scipy.sparse.csr_array:
        """As in `Readouts`."""
        places = self._outcomes, np.arange(self._size) * (self._size + 1)
        return scipy.sparse.csr_array((np.ones(self._size), places), (self.count, self._size**2))

    @functools.cached_property
    def _outcomes(self) -> np.ndarray:
        index, outcomes = np.arange(self._size), np.zeros(self._size, int)
        for target in self._targets:
            outcomes = 2 * outcomes + (index & target > 0)
        return outcomes
