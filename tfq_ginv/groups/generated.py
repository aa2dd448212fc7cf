"""Groups built from a user's own generators, from Pauli words, or from other groups."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import display
from tfq_ginv.checks import as_qubits, one_of
from tfq_ginv.compilation.operations import corrected
from tfq_ginv.groups import finite
from tfq_ginv.groups.base import Group, Qubits, check_group, check_same_size
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.paulis import independent_count, masks
from tfq_ginv.paulis.dense import as_matrix, matrix_on
from tfq_ginv.paulis.spectra import distinct_levels
from tfq_ginv.paulis.sums import OperatorLike, Terms, as_terms
from tfq_ginv.values import detached

UnitaryLike: TypeAlias = cirq.AbstractCircuit | cirq.Operation | cirq.Gate | npt.ArrayLike

_UNITARITY_TOLERANCE = 1e-6
_PRODUCT_ROUNDS = 8


class Generated(Group):
    """The smallest closed group that holds the given unitaries and one-parameter groups.

    Args:
        unitaries: Matrices, Cirq circuits, operations, gates or Pauli strings; or permutations,
            as lists in which entry i says where qubit i goes.
        lie_generators: Pauli sums or matrices H, each Hermitian (for exp(-i t H)) or
            skew-Hermitian (for exp(t H)).
        qubits: The qubits, or their number. By default those of the generators. A matrix, gate
            or permutation acts on all of them.

    Generators in single precision, or typed to seven decimals, are replaced by the exact generators
    of the finite group that lies within their rounding, if there is one.

    >>> flip_and_mirror = Generated([cirq.DensePauliString("XXX"), [2, 1, 0]])
    >>> flip_and_mirror.n
    3
    """

    def __init__(
        self,
        unitaries: Iterable[UnitaryLike] = (),
        lie_generators: Iterable[OperatorLike] = (),
        qubits: Qubits | None = None,
    ) -> None:
        unitaries = detached(_as_list(unitaries, "unitaries"), frozen=False)
        lie_generators = _as_list(lie_generators, "lie_generators")
        super().__init__(_qubits_of(unitaries + lie_generators) if qubits is None else qubits)
        given = [_as_element(v, self.qubits, f"unitaries[{i}]") for i, v in enumerate(unitaries)]
        self.unitaries = tuple(finite.made_exact(given, self.n))
        hermitian = (
            _as_hermitian(generator, self.qubits, f"lie_generators[{index}]")
            for index, generator in enumerate(lie_generators)
        )
        self.lie_terms = tuple(
            Terms(*map(detached, terms)) for terms in hermitian if len(terms.words)
        )

    def _json_dict_(self) -> dict[str, object]:
        return {
            "unitaries": [
                element.permutation or element.circuit(self.qubits) for element in self.unitaries
            ],
            "lie_generators": list(self.lie_generators),
            "qubits": self._qubits_argument,
        }

    def __repr__(self) -> str:
        shown = [*map(str, self.unitaries[:4])]
        shown += [display.formula(*terms, self.qubits) for terms in self.lie_terms[:4]]
        count, listed = len(self.unitaries) + len(self.lie_terms), "; ".join(shown)
        if count > len(shown) or not 0 < len(listed) <= 60:
            listed = display.counted(count, "generator")
        return f"Generated(<{display.counted(self.n, 'qubit')}: {listed}>)"


class PauliSymmetry(Group):
    """The group that some Pauli words generate.

    Args:
        words: Strings such as "XXII", or Cirq Pauli strings, whose signs do not matter.
        qubits: The qubits, or their number. By default those of the words.
    """

    def __init__(
        self, words: Iterable[str | cirq.PauliString], qubits: Qubits | None = None
    ) -> None:
        strings = [
            cirq.DensePauliString(word) if isinstance(word, str) else word
            for word in _as_list(words, "words")
        ]
        if not all(isinstance(s, cirq.PauliString | cirq.DensePauliString) for s in strings):
            raise TypeError(f"words must be strings such as 'XXI' or Pauli strings, got {words!r}.")
        super().__init__(_qubits_of(strings) if qubits is None else qubits)
        placed: Iterable = (
            _as_gate(s, self.n, f"The word {s}").on(*self.qubits)
            if isinstance(s, cirq.DensePauliString)
            else s
            for s in strings
        )
        self.words = tuple(
            word for s in placed for word in as_terms(s, self.qubits, "A word").strings()
        )

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return tuple(
            Element(self.n, _letters(cirq.DensePauliString(word).sparse()), word)
            for word in self.words
        )

    def _sample(self, rng: np.random.Generator) -> Element:
        chosen = [element for element in self.unitaries if rng.random() < 0.5]
        return Element.chain(self.n, chosen, " ".join(e.name for e in chosen) or "the identity")

    @property
    def order(self) -> int:
        return 2 ** independent_count(x << self.n | z for x, z in map(masks, self.words))

    def known_commutant_dimension(self, copies: int) -> int:
        # Each independent word anticommutes with half of what is left.
        return 4 ** (self.n * copies) // self.order

    def _json_dict_(self) -> dict[str, object]:
        return {"words": list(self.words), "qubits": self._qubits_argument}


class Parity(PauliSymmetry):
    """Z_2, generated by the Pauli `axis` on all n qubits: "Z" for parity, "X" for a spin flip."""

    def __init__(self, n: Qubits, axis: str = "Z") -> None:
        one_of(axis, "axis", ["X", "Y", "Z"])
        super().__init__([axis * len(as_qubits(n))], n)
        self.axis = axis

    def _json_dict_(self) -> dict[str, object]:
        return {"n": self._qubits_argument, "axis": self.axis}


class _Combination(Group):
    groups: tuple[Group, ...]

    def _json_dict_(self) -> dict[str, object]:
        return {"groups": list(self.groups)}

    @classmethod
    def _from_json_dict_(cls, groups: Sequence[Group]) -> Group:
        return cls(*groups)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.groups))})"


class Product(_Combination):
    """Several symmetries of the same qubits at once, such as `Product(SU2(4), Cyclic(4))`.

    Samples are uniform if the factors commute or normalise each other, and near it otherwise.
    """

    def __init__(self, *groups: Group) -> None:
        check_same_size(groups)
        if len({group.qubits for group in groups}) > 1:
            raise ValueError(
                f"The factors of a Product must act on the same qubits, got {list(groups)}. For "
                "separate blocks of qubits, use DirectProduct."
            )
        super().__init__(groups[0].qubits)
        self.groups = groups
        self.unitaries = tuple(element for group in groups for element in group.unitaries)
        self.lie_terms = tuple(terms for group in groups for terms in group.lie_terms)

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        return tuple(sorted({edge for group in self.groups for edge in group.edges}))

    def _sample(self, rng: np.random.Generator) -> Element:
        if self._permutation_group is not None:
            return super()._sample(rng)
        factors = [group.sample(rng) for group in self.groups * _PRODUCT_ROUNDS]
        return Element.chain(self.n, factors, f"a random element of {self!r}")


class DirectProduct(_Combination):
    """Independent symmetries of consecutive blocks of line qubits, one block for each group."""

    def __init__(self, *groups: Group) -> None:
        sizes = [check_group(group).n for group in groups]
        super().__init__(sum(sizes))
        self.groups = groups
        self._blocks = list(zip(groups, itertools.accumulate(sizes, initial=0), strict=False))
        self.unitaries = tuple(
            element.shifted(offset, self.n) for g, offset in self._blocks for element in g.unitaries
        )
        self.lie_terms = tuple(
            terms.shifted(offset, self.n) for g, offset in self._blocks for terms in g.lie_terms
        )

    @property
    def order(self) -> int | float:
        return math.inf if self.lie_terms else math.prod(group.order for group in self.groups)

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        within = [(a + offset, b + offset) for g, offset in self._blocks for a, b in g.edges]
        return (*within, *((offset - 1, offset) for _, offset in self._blocks[1:]))

    def _sample(self, rng: np.random.Generator) -> Element:
        parts = [group.sample(rng).shifted(offset, self.n) for group, offset in self._blocks]
        return Element.chain(self.n, parts, " beside ".join(part.name for part in parts))


def _as_hermitian(generator: OperatorLike, qubits: Sequence[cirq.Qid], name: str) -> Terms:
    """The Hermitian form of a Lie generator that is Hermitian or skew-Hermitian."""
    terms = as_terms(generator, qubits, name)
    if getattr(generator, "dtype", None) in (np.float32, np.complex64):
        terms = Terms(terms.words, _without_rounding(terms.coefficients))
    if np.linalg.norm(terms.coefficients.real) <= 1e-7 * terms.norm():
        terms = terms.scaled(1j)
    return terms.hermitian(name).without_zeros(scale=0)


def _without_rounding(coefficients: np.ndarray) -> np.ndarray:
    """Makes equal the sizes that differ only by single precision's rounding, 0 among them."""
    parts = np.append(0, coefficients.view(float))
    levels, order, firsts = distinct_levels(abs(parts), tolerance=3e-7)
    parts[order] = np.sign(parts[order]) * np.repeat(levels, np.diff(firsts, append=len(parts)))
    return parts[1:].view(complex)


def _as_list(generators: Any, name: str) -> list:
    one_matrix = isinstance(generators, np.ndarray) and generators.ndim < 3
    single = str | cirq.AbstractCircuit | cirq.Operation | cirq.Gate | cirq.PauliSum
    if one_matrix or isinstance(generators, single):
        raise TypeError(f"{name} must be a list of generators; put a single one in [ ].")
    return list(generators)


def _qubits_of(generators: Sequence[Any]) -> Qubits:
    named: set[cirq.Qid] = set()
    sizes = set()
    for generator in generators:
        if isinstance(generator, cirq.AbstractCircuit):
            named |= generator.all_qubits()
        elif isinstance(generator, cirq.Operation | cirq.PauliSum):
            named |= set(generator.qubits)
        elif isinstance(generator, cirq.Gate):
            sizes.add(cirq.num_qubits(generator))
        elif np.ndim(generator) == 1:
            sizes.add(len(generator))
        elif np.ndim(generator) == 0:
            raise TypeError(
                "A generator must be a matrix, a permutation as a list, or a Cirq circuit, "
                f"operation, gate or Pauli sum, got {generator!r:.80}."
            )
        else:
            sizes.add(len(as_matrix(generator, "A generator")).bit_length() - 1)
    if len(sizes) > 1:
        raise ValueError(f"The generators have mismatched sizes: {sorted(sizes)} qubits.")
    if not named and not sizes:
        raise ValueError("Give at least one generator, or qubits= for the trivial group.")
    return sorted(named) if len(named) >= max(sizes, default=0) else max(sizes)


def _as_element(unitary: UnitaryLike, qubits: Sequence[cirq.Qid], name: str) -> Element:
    n = len(qubits)
    if not isinstance(unitary, cirq.AbstractCircuit | cirq.Operation):
        unitary = _as_gate(unitary, n, name).on(*qubits)
    circuit = corrected(cirq.Circuit(unitary))
    if outside := circuit.all_qubits() - set(qubits):
        raise ValueError(f"{name} acts on {sorted(outside)}, outside the qubits {list(qubits)}.")
    line: dict = dict(zip(qubits, cirq.LineQubit.range(n), strict=True))
    operations: list[cirq.Operation] = []
    for op in cirq.unroll_circuit_op(circuit, deep=True, tags_to_check=None).all_operations():
        if not cirq.has_unitary(op):
            raise ValueError(f"{name} is not unitary: {op!r} has no unitary matrix.")
        operations += _simplified(op.untagged.transform_qubits(line))
    element = Element(n, tuple(operations), name)
    return element if element.permutation is None else Element.from_permutation(element.permutation)


def _as_gate(unitary: Any, n: int, name: str) -> cirq.Gate:
    if isinstance(unitary, cirq.PauliSum):
        raise TypeError(f"{name} is a Pauli sum: pass its matrix, or use lie_generators=.")
    if isinstance(unitary, cirq.Gate):
        gate = unitary
    elif np.ndim(unitary) == 1:
        gate = Element.from_permutation(unitary).operations[0].gate  # type: ignore[assignment]
    else:
        matrix = matrix_on(unitary, n, name)
        error = abs(matrix.conj().T @ matrix - np.eye(2**n)).max()
        if error > _UNITARITY_TOLERANCE:
            raise ValueError(f"{name} is not unitary: V†V differs from 1 by {error:.2g}.")
        gate = matrix_gate(matrix)
    if cirq.num_qubits(gate) != n:
        raise ValueError(f"{name} has size {cirq.num_qubits(gate)}, but there are {n} qubits.")
    return gate


def _simplified(op: cirq.Operation) -> tuple[cirq.Operation, ...]:
    """The same operation, with its structure as a Pauli word or a qubit permutation exposed."""
    if isinstance(op, cirq.PauliString):
        phase = [] if op.coefficient == 1 else [cirq.global_phase_operation(op.coefficient)]
        return (*_letters(op), *phase)
    if op.gate == cirq.SWAP or isinstance(op.gate, cirq.MatrixGate):
        matrix, width = cirq.unitary(op), len(op.qubits)
        excited = abs(matrix[:, 1 << np.arange(width)[::-1]]).argmax(axis=0)
        images = [width - int(index).bit_length() for index in excited]
        if sorted(images) == list(range(width)):
            permutation = Element.from_permutation(images)
            if np.allclose(matrix, permutation.matrix(), rtol=0, atol=1e-12):
                return (permutation.operations[0].with_qubits(*op.qubits),)
    return (op,)


def _letters(string: cirq.PauliString) -> tuple[cirq.Operation, ...]:
    return tuple(gate.on(qubit) for qubit, gate in string.items())
