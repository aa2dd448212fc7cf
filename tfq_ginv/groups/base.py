"""A group is its generators; everything else follows from them."""

import contextlib
import functools
import itertools
import math
import random
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import cirq
import numpy as np
from sympy.combinatorics import Permutation, PermutationGroup

from tfq_ginv import display, limits
from tfq_ginv.checks import as_qubits, positive_integer
from tfq_ginv.groups import finite
from tfq_ginv.groups.bases import Basis
from tfq_ginv.groups.elements import Element, evolution
from tfq_ginv.paulis.sums import Terms, add
from tfq_ginv.values import Storable

Seed: TypeAlias = int | np.random.Generator | None
Qubits: TypeAlias = int | Sequence[cirq.Qid]

_WALK_ROUNDS = 32
# An irrational fraction of a turn, whose powers come arbitrarily close to every angle.
_GENERIC_TIME = (math.sqrt(5) - 1) / 2


class Group(Storable):
    """A compact group of unitaries on n qubits. Groups are immutable and hashable.

    A subclass gives `unitaries`, `lie_terms` or both, and its constructor's arguments. It may
    add shortcuts, the `known_` methods.

    Args:
        n: The number of qubits, which stands for `cirq.LineQubit.range(n)`, or the qubits.

    Attributes:
        qubits: The qubits in sorted order. Integers index this order.
        permutes_freely: Whether the group is that of all permutations of its qubits.
    """

    permutes_freely: ClassVar[bool] = False

    def __init__(self, n: Qubits) -> None:
        self._qubits = tuple(sorted(as_qubits(n)))

    @property
    def qubits(self) -> tuple[cirq.Qid, ...]:
        return self._qubits

    @property
    def n(self) -> int:
        return len(self.qubits)

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        """The discrete generators."""
        return ()

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        """`lie_generators` as arrays."""
        return ()

    @property
    def lie_generators(self) -> tuple[cirq.PauliSum, ...]:
        """The Hermitian H for which exp(-i t H) is in the group for every t."""
        return tuple(terms.pauli_sum(self.qubits) for terms in self.lie_terms)

    @functools.cached_property
    def generators(self) -> tuple[Element, ...]:
        """Elements such that whatever commutes with them commutes with the whole group."""
        flows = (self._flow(index, _GENERIC_TIME) for index in range(len(self.lie_terms)))
        return (*self.unitaries, *flows)

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        """The pairs of qubits that count as neighbours when an ansatz places gates."""
        return tuple(itertools.pairwise(range(self.n)))

    @functools.cached_property
    def on_site(self) -> bool:
        """Whether it only rotates single qubits and permutes them, and so preserves locality."""
        return all(element.on_site for element in self.unitaries) and all(
            np.count_nonzero(terms.words, axis=1).max() <= 1 for terms in self.lie_terms
        )

    def sample(self, seed: Seed = None) -> Element:
        """A random element.

        It is exactly uniform (Haar) for every named group, for any group of qubit permutations,
        and for a finite group of up to 2,000 elements on up to 12 qubits. Otherwise it is the end
        of a long random walk, which is close to uniform on a few qubits.
        """
        return self._sample(np.random.default_rng(seed))

    @property
    def order(self) -> int | float:
        """The number of elements, up to a global phase; `math.inf` for a continuous group.

        Any group of qubit permutations or of Pauli words is counted. For others the limits of
        `elements` hold.
        """
        if self.lie_terms:
            return math.inf
        if (permutations := self._permutation_group) is not None:
            return int(permutations.order())
        return len(self.elements())

    def elements(self) -> list[Element]:
        """Every element of a finite group, up to a global phase.

        A group of qubit permutations may have 50,000. Any other may have 2,000, on up to 12 qubits.
        """
        if self.lie_terms:
            raise ValueError(f"{self!r:.80} is continuous, so its elements cannot be listed.")
        permutations = self._permutation_group
        if permutations is None and (listed := self._listed_elements) is not None:
            return list(listed)
        if permutations is None or self.order > limits.LISTED_PERMUTATIONS:
            raise limits.TooLargeError(
                f"{self!r:.80} has too many elements or qubits to list. The limits are "
                f"{limits.LISTED_PERMUTATIONS:,} permutations of qubits, or else "
                f"{limits.LISTED_ELEMENTS:,} elements on {limits.LISTED_QUBITS} qubits."
            )
        return [Element.from_permutation(image) for image in permutations.generate(af=True)]

    def on_copies(self, copies: int) -> "Group":
        """The group of V x ... x V. Qubit j of copy c is `cirq.LineQubit(c * n + j)`."""
        return self if positive_integer(copies, "copies") == 1 else Copies(self, copies)

    def unrolled(self, copies: int) -> tuple["Group", int]:
        """The group, and the number of its copies, that `on_copies(copies)` comes down to."""
        return self, copies

    def known_commutant(self, copies: int, locality: int | None) -> Basis | None:
        """`commutant`, where the group has a shortcut to it."""
        return None

    def known_twirl(self, terms: Terms, copies: int) -> Terms | None:
        """`twirl`, where the group has a shortcut to it."""
        return None

    def known_lie_part(self, terms: Terms) -> Terms | None:
        """The projection onto the Lie algebra, if it has a shortcut and `lie_terms` generate it."""
        return None

    def known_commutant_dimension(self, copies: int) -> int | None:
        """The dimension, where characters give it without listing a basis."""
        permutations = self._permutation_group
        if permutations is None or self.order > limits.LISTED_PERMUTATIONS:
            return None
        fixed_words = (4 ** (copies * element.cycles) for element in permutations.generate())
        return sum(fixed_words) // int(self.order)

    def _sample(self, rng: np.random.Generator) -> Element:
        if (permutations := self._permutation_group) is not None:
            if permutations.is_trivial:
                return Element.from_permutation(range(self.n))
            index = random.Random(rng.bytes(16)).randrange(permutations.order())
            return Element.from_permutation(permutations.coset_unrank(index, af=True))
        if (elements := self._listed_elements) is not None:
            return elements[rng.integers(len(elements))]
        steps = []
        for _ in range(_WALK_ROUNDS):
            steps += [element for element in self.unitaries if rng.random() < 0.5]
            steps += [self._flow(i, rng.uniform(-4, 4)) for i in range(len(self.lie_terms))]
        return Element.chain(self.n, steps, f"a random product of {len(steps)} generators")

    def _flow(self, index: int, time: float) -> Element:
        terms = self.lie_terms[index]
        time /= terms.strength()
        line = cirq.LineQubit.range(self.n)
        gate = evolution(terms, line, time)
        rotations = cirq.decompose_once(gate, default=[gate])
        name = f"exp(-i {time:.3g} H) for Lie generator {index}"
        return Element(self.n, tuple(op for op in rotations if op.qubits), name)

    @functools.cached_property
    def _permutation_group(self) -> PermutationGroup | None:
        images = [element.permutation for element in self.unitaries]
        if self.lie_terms or None in images:
            return None
        return PermutationGroup([Permutation(image) for image in images or [tuple(range(self.n))]])

    @functools.cached_property
    def _listed_elements(self) -> list[Element] | None:
        if self.lie_terms or self.n > limits.LISTED_QUBITS:
            return None
        return finite.elements(self.unitaries, self.n)

    def _json_dict_(self) -> dict[str, object]:
        return {"n": self._qubits_argument}

    @property
    def _qubits_argument(self) -> Qubits:
        return self.n if self.qubits == as_qubits(self.n) else list(self.qubits)

    @functools.cached_property
    def _key(self) -> tuple:
        lie = tuple(array.tobytes() for terms in self.lie_terms for array in terms)
        return type(self), self.qubits, self.edges, self.unitaries, lie

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Group) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        arguments = ", ".join(repr(value) for value in self._json_dict_().values())
        return f"{type(self).__name__}({arguments})"

    def _repr_html_(self) -> str:
        detail = f"on {display.counted(self.n, 'qubit')}"
        if self.lie_terms:
            detail += ", continuous"
        # Showing a group must be quick, and counting it may not be.
        elif self.n <= (6 if self._permutation_group is None else 32):
            with contextlib.suppress(ValueError):
                detail += f", of order {display.number(int(self.order))}"
        rows = [["generator", str(element)] for element in self.unitaries[: display.MAX_ROWS]]
        rows += [
            ["Lie generator", display.formula(*terms, self.qubits)]
            for terms in self.lie_terms[: display.MAX_ROWS]
        ]
        left_out = len(self.unitaries) + len(self.lie_terms) - len(rows)
        return display.table(repr(self), detail, rows, left_out)


class Copies(Group):
    """A group acting alike on several copies of its qubits; see `Group.on_copies`."""

    def __init__(self, group: Group, copies: int) -> None:
        super().__init__(group.n * copies)
        self.group, self.copies = group, copies
        self._offsets = range(0, self.n, group.n)

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return tuple(element.on_copies(self.copies) for element in self.group.unitaries)

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return tuple(
            add(*(terms.shifted(offset, self.n) for offset in self._offsets))
            for terms in self.group.lie_terms
        )

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        within = [(a + offset, b + offset) for offset in self._offsets for a, b in self.group.edges]
        between = [(qubit - self.group.n, qubit) for qubit in range(self.group.n, self.n)]
        return (*within, *between)

    @property
    def order(self) -> int | float:
        return self.group.order

    def unrolled(self, copies: int) -> tuple[Group, int]:
        return self.group.unrolled(self.copies * copies)

    def _sample(self, rng: np.random.Generator) -> Element:
        return self.group.sample(rng).on_copies(self.copies)

    def _json_dict_(self) -> dict[str, object]:
        return {"group": self.group, "copies": self.copies}

    def __repr__(self) -> str:
        return f"{self.group!r}.on_copies({self.copies})"


def check_group(group: object) -> Group:
    if not isinstance(group, Group):
        raise TypeError(f"Expected a group such as tg.groups.Symmetric(4), got {group!r:.80}.")
    return group


def check_same_size(groups: Sequence[Group]) -> None:
    sizes = [check_group(group).n for group in groups]
    if len(set(sizes)) != 1:
        raise ValueError(
            f"Expected one or more groups on the same number of qubits, got sizes {sizes}."
        )
