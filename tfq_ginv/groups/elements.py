"""One element of a group, and what it does to data."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import cirq
import numpy as np
from sympy.combinatorics import Permutation

from tfq_ginv import display, ops, states
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.paulis.dense import check_matrix_size, pauli_combination, pauli_traces
from tfq_ginv.paulis.strings import Real
from tfq_ginv.paulis.sums import Terms

NODE_AXES = {"graphs": (1, 2), "features": (1,)}
"""For each kind of data that is only permuted, the axes that run over the qubits."""

_KERAS = ("keras", "tf_keras")
_GRAPH_KEYS = {"adjacency": "graphs", "nodes": "features", "mask": "features"}


@dataclasses.dataclass(frozen=True, repr=False)
class Element:
    """A unitary V on n qubits, kept as gates so that a large one costs little.

    Attributes:
        n: The number of qubits.
        operations: The gates, first to last, on `cirq.LineQubit.range(n)`.
        name: How messages refer to it.
    """

    n: int
    operations: tuple[cirq.Operation, ...]
    name: str = dataclasses.field(default="", compare=False)

    @classmethod
    def from_permutation(cls, permutation: Sequence[int]) -> "Element":
        """The element that moves qubit i to position `permutation[i]`."""
        images = [int(image) for image in permutation]
        if sorted(permutation) != list(range(len(images))):
            raise ValueError(f"{list(permutation)} is not a permutation of 0 to {len(images) - 1}.")
        operation = cirq.QubitPermutationGate(images).on(*cirq.LineQubit.range(len(images)))
        return cls(len(images), (operation,), f"permutation {images}")

    @classmethod
    def chain(cls, n: int, elements: Sequence["Element"], name: str) -> "Element":
        """The product that applies `elements` from first to last."""
        return cls(n, tuple(op for element in elements for op in element.operations), name)

    def __repr__(self) -> str:
        return f"<Element on {display.counted(self.n, 'qubit')}: {self.name}>"

    def _repr_html_(self) -> str:
        rows = [[str(k), _describe(op)] for k, op in enumerate(self.operations[: display.MAX_ROWS])]
        detail = f"on {display.counted(self.n, 'qubit')}"
        return display.table(self.name or "Element", detail, rows, len(self.operations) - len(rows))

    def __str__(self) -> str:
        """Its first gates, or the cycles of a permutation."""
        shown = [*map(_describe, self.operations[: display.MAX_ROWS])]
        return ", ".join(shown + ["..."] * (len(self.operations) > len(shown))) or "identity"

    def shifted(self, offset: int, n: int) -> "Element":
        """The same gates, moved `offset` qubits along a register of n."""
        moved = (
            op.with_qubits(*(cirq.LineQubit(target + offset) for target in targets(op)))
            for op in self.operations
        )
        return Element(n, tuple(moved), self.name)

    def on_copies(self, copies: int) -> "Element":
        """V x ... x V."""
        n = self.n * copies
        return Element.chain(
            n, [self.shifted(start, n) for start in range(0, n, self.n)], self.name
        )

    @functools.cached_property
    def permutation(self) -> tuple[int, ...] | None:
        """Where each qubit goes, or None if this is not a permutation of qubits."""
        if not all(is_permutation(op) for op in self.operations):
            return None
        return tuple(np.argsort(self.sources).tolist())

    @functools.cached_property
    def sources(self) -> np.ndarray:
        """For a permutation, the qubit that arrives at each position."""
        sources = np.arange(self.n)
        for op in self.operations:
            sources = sources[source_order(op, self.n)]
        return sources

    @property
    def on_site(self) -> bool:
        """Whether it only rotates single qubits and permutes them."""
        return all(len(op.qubits) <= 1 or is_permutation(op) for op in self.operations)

    def circuit(self, qubits: Sequence[cirq.Qid] | None = None) -> cirq.Circuit:
        """Its gates, on line qubits or on the given ones."""
        register = qubits or cirq.LineQubit.range(self.n)
        return cirq.Circuit(
            op.with_qubits(*(register[target] for target in targets(op))) for op in self.operations
        )

    def matrix(self) -> np.ndarray:
        check_matrix_size(self.n)
        return self.apply(np.eye(2**self.n)).T

    def inverse(self) -> "Element":
        """V†."""
        operations = tuple(map(_inverse, reversed(self.operations)))
        return Element(self.n, operations, f"the inverse of {self.name}")

    def apply(self, amplitudes: np.ndarray) -> np.ndarray:
        """V along the last axis of any array, unchecked and in double precision."""
        tensor = amplitudes.astype(complex).reshape(-1, *[2] * self.n)
        for op in self.operations:
            if is_permutation(op):
                tensor = tensor.transpose(0, *(1 + source_order(op, self.n)))
            else:
                axes = [1 + target for target in targets(op)]
                args = cirq.ApplyUnitaryArgs(tensor, np.empty_like(tensor), axes)
                tensor = cirq.apply_unitary(op, args)
        return tensor.reshape(amplitudes.shape)

    def act(self, data: Any, kind: str | None = None) -> Any:
        """Transforms a batch of data. Complex data keeps its precision.

        Arrays give arrays. Tensors give tensors, with gradients, also in `tf.data.Dataset.map` and
        in a functional Keras model.

        Args:
            data: An array or tensor; a graph dictionary with "adjacency", "nodes" and "mask"; a
                dictionary with "dicke", "blocks", "shadow" or a sector; or a list or tuple.
            kind: What an array is. By default it is read from the shape, in this order:
                "states" [batch, 2^n], to V psi;
                "density" [batch, 2^n, 2^n], to V rho V†;
                "graphs" [batch, n, n, ...], whose nodes are permuted;
                "features" [batch, n, ...], whose rows are permuted.
                "vectors" [batch, n, 3] are rotated and permuted like the qubits' Bloch vectors.
                Real data are read as quantum only if they are valid states, in a NumPy array.
        """
        if isinstance(data, Mapping):
            return {key: self._on_entry(key, value) for key, value in data.items()}
        if isinstance(data, list | tuple) and all(map(_is_input, data)):
            return type(data)(self.act(part, kind) for part in data)
        if ops.is_tensor(data) or type(data).__module__.partition(".")[0] in _KERAS:
            from tfq_ginv.layers.action import act  # Groups load without TensorFlow.

            return act(self, data, kind)
        array = np.asarray(data)
        kind = self.kind_of(array, kind)
        if kind == "vectors":
            return self._on_vectors(array)
        if kind in NODE_AXES:
            for axis in NODE_AXES[kind]:
                array = array.take(self.sources, axis)
            return array
        if kind == "states":
            result = self.apply(array)
        else:
            times_adjoint = self.apply(array.conj()).conj()
            result = self.apply(times_adjoint.swapaxes(1, 2)).swapaxes(1, 2)
        return result.astype(np.result_type(array.dtype, np.complex64))

    def kind_of(self, batch: Any, kind: str | None) -> str:
        """The `kind` of `act` for an array or a tensor. Raises unless this element acts on it."""
        n, shape = self.n, tuple(batch.shape)[1:]
        classical = ops.dtype(batch).kind != "c"
        fits = {
            "states": shape == (2**n,),
            "density": shape == (2**n, 2**n),
            "graphs": classical and shape[:2] == (n, n),
            "features": classical and shape[:1] == (n,),
            "vectors": classical and shape == (n, 3),
        }
        if kind is not None and kind not in fits:
            raise ValueError(f"kind must be one of {tuple(fits)}, got {kind!r}.")
        found = next((one for one in fits if fits[one] and kind in (None, one)), None)
        if found is None:
            raise ValueError(
                f"The group acts on {n} qubits, so it needs states [batch, 2^{n}], density "
                f"matrices [batch, 2^{n}, 2^{n}], real graphs [batch, {n}, {n}] or real features "
                f"[batch, {n}, ...]. Got {kind or ops.dtype(batch)} of shape {tuple(batch.shape)}."
            )
        if found in NODE_AXES and self.permutation is None:
            raise ValueError(f"Only permutations of qubits act on {found}, not {self.name}.")
        if found == "vectors" and not self.on_site:
            raise ValueError(f"{self.name} entangles qubits, so it does not act on vectors.")
        if found in ("states", "density") and classical and not kind and not _are_states(batch):
            raise ValueError(
                f"Real data of shape {tuple(batch.shape)} are not known to be normalised states, "
                f"and features of {n} qubits have the shape [batch, {n}, ...]. Reshape them, or "
                f"pass the kind {found!r} to treat them as amplitudes."
            )
        return found

    def _json_dict_(self) -> dict[str, object]:
        return {"n": self.n, "operations": self.operations, "name": self.name}

    def _on_entry(self, key: str, value: Any) -> Any:
        if key in _GRAPH_KEYS:
            return self.act(value if _is_input(value) else np.asarray(value), _GRAPH_KEYS[key])
        if sector := states.Sector.named(key):
            return self._on_sector(sector, value if _is_input(value) else np.asarray(value))
        if key == states.Shadows.key:
            return self._on_shadows(value if _is_input(value) else np.asarray(value))
        sizes = {"dicke": self.n + 1, "blocks": math.comb(self.n + 3, 3)}
        if key not in sizes:
            known = [*_GRAPH_KEYS, *states.KEYED]
            raise ValueError(f"Expected one of the keys {known}, got {key!r}.")
        if self.permutation is None or tuple(np.shape(value))[1:] != (sizes[key],):
            raise ValueError(
                f"Only permutations act on {key!r} states, of shape [batch, {sizes[key]}]. "
                f"Got {self.name} and shape {np.shape(value)}."
            )
        return value

    def _on_shadows(self, shots: Any) -> Any:
        if self.permutation is None or states.Shadows.qubit_count(tuple(shots.shape)) != self.n:
            raise ValueError(
                f"Only permutations of their qubits act on shadows. Got {self.name}, on {self.n} "
                f"qubits, and shape {list(shots.shape)}."
            )
        return ops.take(shots, self.sources, axis=3)

    def _on_sector(self, sector: type[states.Sector], amplitudes: Any) -> Any:
        if sector.qubit_count(tuple(amplitudes.shape)) != self.n:
            raise ValueError(f"The group acts on {self.n} qubits, but got {sector.key!r}.")
        bits, phases = sector.bits(), np.ones(sector.size, complex)
        for op in self.operations:
            if is_permutation(op):
                bits = bits[:, source_order(op, self.n)]
            elif cirq.is_diagonal(matrix := cirq.unitary(op), atol=1e-12):
                rows = bits[:, targets(op)] @ 2 ** np.arange(len(op.qubits))[::-1]
                phases *= matrix.diagonal()[rows]
            else:
                raise ValueError(
                    f"Only permutations and diagonal gates act on {sector.key!r}, and {self.name} "
                    "is neither. Expand the states with Sector.expanded()."
                )
        turned = amplitudes * ops.like(phases, amplitudes)
        return ops.take(turned, np.argsort(sector.places(bits)), axis=1)

    def _on_vectors(self, vectors: np.ndarray) -> np.ndarray:
        result = vectors.astype(np.result_type(vectors.dtype, np.float32))
        for op in self.operations:
            if is_permutation(op):
                result = result[:, source_order(op, self.n)]
            elif op.qubits:
                result[:, targets(op)] = result[:, targets(op)] @ transfer_matrix(op)[1:, 1:]
        return result


def _describe(op: cirq.Operation) -> str:
    qubits = targets(op)
    if isinstance(op.gate, cirq.QubitPermutationGate):
        cycles = Permutation(op.gate.permutation).cyclic_form
        return "".join(f"({' '.join(str(qubits[k]) for k in cycle)})" for cycle in cycles) or "()"
    if isinstance(op.gate, cirq.MatrixGate):
        return f"a matrix on {', '.join(map(str, qubits))}"
    return f"{op.gate or op} on {', '.join(map(str, qubits))}" if qubits else "a global phase"


def _inverse(op: cirq.Operation) -> cirq.Operation:
    if isinstance(op.gate, cirq.QubitPermutationGate):
        return cirq.QubitPermutationGate(np.argsort(op.gate.permutation).tolist()).on(*op.qubits)
    # Cirq would invert a matrix through its eigenvectors.
    known = None if isinstance(op.gate, cirq.MatrixGate) else cirq.inverse(op, None)
    return matrix_gate(cirq.unitary(op).conj().T).on(*op.qubits) if known is None else known


def _are_states(batch: object) -> bool:
    if not isinstance(batch, np.ndarray):
        return False
    try:
        states.of(batch).check()
    except ValueError:
        return False
    return True


def _is_input(part: object) -> bool:
    """Tells one of a model's several inputs from one row of a nested list."""
    return isinstance(part, Mapping) or len(getattr(part, "shape", ())) > 1


def matrix_gate(unitary: np.ndarray) -> cirq.MatrixGate:
    """The gate of a matrix that is known to be unitary."""
    return cirq.MatrixGate(unitary.astype(complex), unitary_check=False)


def targets(operation: cirq.Operation) -> list[int]:
    """The indices of an operation's line qubits."""
    return [qubit.x for qubit in operation.qubits]  # type: ignore[attr-defined]


def is_permutation(operation: cirq.Operation) -> bool:
    return isinstance(operation.gate, cirq.QubitPermutationGate)


def source_order(operation: cirq.Operation, n: int) -> np.ndarray:
    """For a permutation, the qubit that arrives at each of n positions."""
    moved, order = np.array(targets(operation)), np.arange(n)
    order[moved[list(operation.gate.permutation)]] = moved  # type: ignore[union-attr]
    return order


@functools.lru_cache(maxsize=256)
def transfer_matrix(operation: cirq.Operation) -> np.ndarray:
    """T with V P V† = sum_Q T[P, Q] Q, over the Pauli words on the operation's qubits."""
    unitary = cirq.unitary(operation)
    words = pauli_combination(np.eye(unitary.size))
    return pauli_traces(unitary @ words @ unitary.conj().T).real / len(unitary)


def evolution(terms: Terms, qubits: Sequence[cirq.Qid], time: Real) -> cirq.Operation:
    """exp(-i time terms), on those of `qubits` that they touch."""
    support = np.flatnonzero(terms.words.any(axis=0))
    words = Terms(terms.words[:, support], terms.coefficients).strings()
    gate = PauliEvolution(words, terms.coefficients.tolist(), time)
    return gate.on(*(qubits[column] for column in support))
