"""Readouts of one copy that are no short Pauli sums: probabilities, projectors and matrices."""

import copy
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import limits
from tfq_ginv.observables.base import LocalPart, Observable, Setting, register
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.observables.subsystems import Subset, resolve
from tfq_ginv.paulis.dense import as_matrix
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Vectors
from tfq_ginv.states.dense import marginal

Chosen: TypeAlias = Iterable[cirq.Qid | int] | cirq.Qid | int | None

# Up to so many qubits, Pauli words are as quick, and every method of the engine reads those.
_SPELLED_PROBABILITIES = 4
_SPELLED_MATRIX = 3
_SPELLED_PROJECTOR = 6
_MOST_LOCAL_OUTPUTS = 1 << 11


class OnQubits(ChunkedObservable):
    """An observable of some qubits in a given order: Cirq's, their indices, or by default all."""

    def __init__(self, qubits: Chosen = None) -> None:
        self.qubits = None if qubits is None else _distinct(qubits)

    @property
    def named_qubits(self) -> tuple[cirq.Qid, ...]:
        return tuple(one for one in self.qubits or () if isinstance(one, cirq.Qid))

    def placed(self, qubits: Sequence[cirq.Qid]) -> Observable:
        if missing := [one for one in self.named_qubits if one not in qubits]:
            raise ValueError(f"A readout uses {missing}, which the layer's qubits do not include.")
        return self._on([*map(qubits.index, self.named_qubits)]) if self.named_qubits else self

    def subset(self, n: int) -> Subset:
        """The qubits' indices in a register of `n`."""
        if self.named_qubits:
            raise ValueError("Outside a layer qubits have no names: choose them by their indices.")
        if self.qubits is None:
            return resolve(None, n)
        resolve(tuple(sorted(self.qubits)), n)  # type: ignore[arg-type]
        return self.qubits  # type: ignore[return-value]

    def on_subset(self, subset: Sequence[int]) -> Observable:
        return self._on([subset[j] for j in self.subset(len(subset))])

    def local_parts(self, n: int) -> list[LocalPart] | None:
        subset, outputs = self.subset(n), self.outputs(n)
        if len(subset) == n or outputs > _MOST_LOCAL_OUTPUTS:
            return None
        return [LocalPart(subset, self._on(range(len(subset))), np.eye(outputs))]

    def pauli_terms(self, n: int) -> list[Terms] | None:
        qubits = cirq.LineQubit.range(n)
        sums = self.spelled_out(qubits)
        return None if sums is None else [Terms.from_pauli_sum(one, qubits) for one in sums]

    def __str__(self) -> str:
        chosen = ", ".join(map(str, self.qubits)) if self.qubits else "all qubits"
        return f"{type(self).__name__} on {chosen}"

    def _on(self, subset: Iterable[int]) -> "OnQubits":
        moved = copy.copy(self)
        moved.qubits = tuple(subset)
        return moved

    def _measured(self, n: int) -> list[cirq.LineQubit]:
        return register(n, 0, self.subset(n))


class Probabilities(OnQubits):
    """The probability of each bit string on k qubits, as 2^k outputs with gradients.

    With `repetitions` they are frequencies. A noise model's readout errors count.

    Args:
        qubits: Cirq's qubits or their indices, the first most significant. By default all.

    >>> a, b = cirq.LineQubit.range(2)
    >>> tg.layers.PQC(cirq.Circuit(cirq.X(a)), Probabilities([b, a]))().numpy().round(4).tolist()
    [[0.0, 1.0, 0.0, 0.0]]
    """

    def outputs(self, n: int) -> int:
        count = len(self.subset(n))
        limits.require_at_most(count, limits.PROBABILITY_QUBITS, "qubits with listed probabilities")
        return 1 << count

    def _value(self, states: Dense) -> np.ndarray:
        return marginal(states.probabilities(), self.subset(states.n))

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        return _diagonal_gradient(states, self.subset(states.n), upstream)

    def measurement(self, n: int) -> list[Setting]:
        def outcomes(bits: np.ndarray) -> np.ndarray:
            return (_indices(bits)[:, None] == np.arange(self.outputs(n))).astype(float)

        return [Setting(cirq.Circuit(), self._measured(n), outcomes)]

    def spelled_out(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        chosen = [qubits[j] for j in self.subset(len(qubits))]
        if len(chosen) > _SPELLED_PROBABILITIES:
            return None
        strings = np.ndindex((2,) * len(chosen))
        return [_projector(dict(zip(chosen, bits, strict=True))) for bits in strings]


class Hermitian(OnQubits):
    """Tr[M rho] for a Hermitian matrix M. As a readout, a bare matrix acts on all the qubits.

    Args:
        matrix: M, [2^k, 2^k].
        qubits: k of Cirq's qubits or their indices, the first most significant. By default all.

    >>> Hermitian([[1, 1j], [-1j, 3]], qubits=[1]).value(np.array([[0, 1, 0, 0j]])).tolist()
    [[3.0]]
    """

    is_read_without_noise = True

    def __init__(self, matrix: npt.ArrayLike, qubits: Chosen = None) -> None:
        super().__init__(qubits)
        self.matrix = as_matrix(matrix, "A readout")
        if abs(self.matrix - self.matrix.conj().T).max() > 1e-6 * abs(self.matrix).max():
            raise ValueError("The readout is not Hermitian: the matrix differs from its adjoint.")
        if self.qubits is not None:
            self._require_size(len(self.qubits))

    def _require_size(self, count: int) -> None:
        if len(self.matrix) != 1 << count:
            raise ValueError(
                f"The readout's matrix has the size {len(self.matrix)}, but is to act on {count} "
                "qubits. Choose its own with tg.observables.Hermitian(matrix, qubits)."
            )

    def outputs(self, n: int) -> int:
        self._require_size(len(self.subset(n)))
        return 1

    def _value(self, states: Dense) -> np.ndarray:
        halves = self._gradient(states, np.ones((len(states), 1), states.array.real.dtype))
        products = (halves.conj() * states.array).real.reshape(len(states), -1)
        return products.sum(axis=1, keepdims=True) * states.sides / 2

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        subset, matrix = self.subset(states.n), self._exact.astype(states.array.dtype)
        if not isinstance(states, Vectors):
            return states.reduction_gradient(subset, upstream[:, :, None] * matrix)
        moved = np.tensordot(states.split(subset), matrix, (1, 1)).swapaxes(1, 2)
        return 2 * upstream * states.unsplit(moved, subset)

    def measurement(self, n: int) -> list[Setting]:
        measured, circuit, scores = self._measured(n), cirq.Circuit(), self._exact.diagonal().real
        if np.count_nonzero(self._exact) > np.count_nonzero(scores):
            scores, basis = np.linalg.eigh(self._exact)
            circuit.append(cirq.MatrixGate(basis.conj().T, unitary_check=False).on(*measured))
        return [Setting(circuit, measured, lambda bits: scores[_indices(bits), None])]

    def spelled_out(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        return self.as_pauli_sum([qubits[j] for j in self.subset(len(qubits))])

    def as_pauli_sum(self, chosen: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        """As the only one in a list, if it is short."""
        if not 0 < len(chosen) <= _SPELLED_MATRIX:
            return None
        terms = Terms.from_matrix(self._exact)
        return [Terms(terms.words, terms.coefficients.real).pauli_sum(chosen)]

    @functools.cached_property
    def _exact(self) -> np.ndarray:
        return (self.matrix + self.matrix.conj().T) / 2


class Projectors(OnQubits):
    """sum_t weights[t] |bits[t]><bits[t]|, where the bit -1 leaves its qubit out."""

    is_read_without_noise = True

    def __init__(self, bits: npt.ArrayLike, weights: npt.ArrayLike, qubits: Chosen = None) -> None:
        super().__init__(qubits)
        self.bits, self.weights = np.asarray(bits, np.int8), np.asarray(weights, float)

    def _value(self, states: Dense) -> np.ndarray:
        return marginal(states.probabilities(), self.subset(states.n)) @ self._diagonal[:, None]

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        slopes = upstream * self._diagonal.astype(upstream.dtype)
        return _diagonal_gradient(states, self.subset(states.n), slopes)

    def measurement(self, n: int) -> list[Setting]:
        def outcomes(bits: np.ndarray) -> np.ndarray:
            misses = bits @ (self.bits == 0).T + (1 - bits) @ (self.bits == 1).T
            return (misses == 0) @ self.weights[:, None]

        return [Setting(cirq.Circuit(), self._measured(n), outcomes)]

    @functools.cached_property
    def _diagonal(self) -> np.ndarray:
        limits.require_memory(8 << self.bits.shape[1], "The diagonal of a sum of projectors")
        table = np.zeros((2,) * self.bits.shape[1])
        for bits, weight in zip(self.bits.tolist(), self.weights, strict=True):
            table[tuple(slice(None) if bit < 0 else bit for bit in bits)] += weight
        return table.ravel()


def of_projectors(total: cirq.ProjectorSum | cirq.ProjectorString) -> cirq.PauliSum | Projectors:
    """Cirq's projectors as a readout."""
    terms = [total] if isinstance(total, cirq.ProjectorString) else [*total]
    weights = np.array([complex(term.coefficient) for term in terms])
    if not np.isfinite(weights).all() or (abs(weights.imag) > 1e-12 * abs(weights)).any():
        raise ValueError("The readout is not Hermitian: a projector's coefficient is not real.")
    strings = [term.projector_dict for term in terms]
    if any(bit not in (0, 1) for string in strings for bit in string.values()):
        raise ValueError(f"A projector on qubits has the bits 0 and 1, but got {total!r:.80}.")
    if all(len(string) <= _SPELLED_PROJECTOR for string in strings):
        parts = map(operator.mul, weights.real.tolist(), map(_projector, strings))
        return functools.reduce(operator.iadd, parts, cirq.PauliSum())
    qubits = sorted({qubit for string in strings for qubit in string})
    bits = [[string.get(qubit, -1) for qubit in qubits] for string in strings]
    return Projectors(bits, weights.real, qubits)


def _projector(bits: dict[cirq.Qid, int]) -> cirq.PauliSum:
    masks = np.array([*np.ndindex((2,) * len(bits))], np.uint8)
    signs = (-1.0) ** (masks @ np.array([*bits.values()], int))
    return Terms(3 * masks, signs / len(masks)).pauli_sum([*bits])


def _diagonal_gradient(states: Dense, subset: Subset, upstream: np.ndarray) -> np.ndarray:
    """From the gradient for the probabilities of `subset`, that for the states."""
    shape = len(states), 1 << len(subset), 1 << states.n - len(subset)
    spread = np.broadcast_to(upstream[:, :, None], shape)
    slopes = Vectors(np.broadcast_to(0.0, states.array.shape[:2])).unsplit(spread, subset)
    if isinstance(states, Vectors):
        return 2 * slopes * states.array
    return slopes[:, None] * np.eye(slopes.shape[1], dtype=states.array.dtype)


def _indices(bits: np.ndarray) -> np.ndarray:
    return bits @ (1 << np.arange(bits.shape[1])[::-1])


def _distinct(qubits: Chosen) -> tuple[cirq.Qid | int, ...]:
    items: list = [*qubits] if isinstance(qubits, Iterable) else [qubits]
    if isinstance(qubits, set | frozenset):
        raise TypeError("The order of `qubits` matters, so they cannot be a set.")
    if all(isinstance(one, int | np.integer) and one >= 0 for one in items):
        items = [*map(int, items)]
    elif not all(isinstance(one, cirq.Qid) for one in items):
        raise TypeError(f"`qubits` must be Cirq's qubits, or else indices from 0, but are {items}.")
    if not items or len(set(items)) < len(items):
        raise ValueError(f"`qubits` must name at least one qubit and none twice, but are {items}.")
    return tuple(items)
