"""A trainable circuit that commutes with a group."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import cirq

from tfq_ginv.checks import positive_integer
from tfq_ginv.circuits.symmetric import generator_terms, layered
from tfq_ginv.groups import Group
from tfq_ginv.groups.base import check_group
from tfq_ginv.groups.commutants import are_central
from tfq_ginv.groups.twirling import keeps_span, operator_qubits
from tfq_ginv.layers.arguments import as_readout, named_qubits
from tfq_ginv.layers.invariant import GroupLayer
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.symmetry import keeps_values
from tfq_ginv.paulis.sums import OperatorLike, Terms, all_commute
from tfq_ginv.progress import task

_MORE_FREEDOM = "Try more copies, a larger locality or a smaller group, or pass strict=False."


class Equivariant(GroupLayer):
    """U rho U^dagger for a trainable U that commutes with the group (Eq. 46).

    Equivariant layers followed by an invariant one make an invariant model (Eq. 44).

    Args:
        group: The symmetry.
        depth: The number of layers of `tg.circuits.equivariant`, which also explains `locality`,
            `generators` and `commuting_only`.
        readout: None outputs the state. Otherwise Pauli sums or observables, [batch, readouts].
            Invariant ones give an invariant model, and a set that the group maps to itself (Z on
            each qubit, under permutations) an equivariant one. Others are refused.
        copies: U acts on this many copies of the input, and commutes with V x ... x V. Readouts
            are then on `group.on_copies(copies).qubits`, and an output state holds all the copies,
            for a next layer with that group. Time and memory grow as in `MultiCopy`.
        strict: False allows a readout that breaks the symmetry, and weights that can change no
            output of the layer, or no invariant of one copy of its output state.
        **kwargs: See `QuantumLayer`.

    >>> len(Equivariant(tg.groups.SU2(4), depth=2).symbol_values())
    6
    """

    def __init__(
        self,
        group: Group,
        depth: int,
        readout: Any = None,
        locality: int | None = None,
        generators: Sequence[OperatorLike] | None = None,
        commuting_only: bool = False,
        copies: int = 1,
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        readout = None if readout is None else as_readout(readout)
        measured = cirq.PauliSum.from_pauli_strings([*map(cirq.Z, named_qubits(readout))])
        joint = check_group(group).on_copies(positive_integer(copies, "copies"))
        qubits = operator_qubits(measured, group) if copies == 1 else None
        super().__init__(group, **{"qubits": qubits, **kwargs})
        self.depth = positive_integer(depth, "depth")
        self.readout, self.copies = readout, copies
        self.locality, self.commuting_only = locality, commuting_only
        self.generators = None if generators is None else tuple(generators)
        if copies > 1:
            require_memory(self._complex.itemsize << joint.n, "The joint state")
        self.strict = strict
        self.set_size(group.n)

    def initial_range(self, name: str) -> tuple[float, float]:
        # A whole turn, centred, since terms that do not commute take time in proportion to |angle|.
        return -math.pi, math.pi

    def blueprint_for(self, n: int) -> Blueprint:
        with task("Equivariant generators", None):
            generators = generator_terms(
                self.group, self.copies, self.locality, self.generators, self.commuting_only
            )
        joint, source = self.group.on_copies(self.copies), self.register_for(n)
        qubits = source if self.copies == 1 else joint.qubits
        if self.strict:
            self._check(generators, qubits)
        circuit = layered(generators, qubits, self.depth)
        if self.copies == 1:
            return Blueprint(qubits, circuit, self.readout)
        return Blueprint(qubits, circuit, self.readout, source=source, uses=self.copies)

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        if self.strict and len(self.feed.split(input_shape)[0]) == 3:
            self._check_observables(mixed=True)

    @classmethod
    def _restored_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        # Files without this argument were written by a layer that refused neither.
        return {"strict": False, **super()._restored_arguments(arguments)}

    def _check(self, generators: Sequence[Terms], qubits: Sequence[cirq.Qid]) -> None:
        joint = self.group.on_copies(self.copies)
        sums = [item for item in self.readout or () if isinstance(item, cirq.PauliSum)]
        operators = [Terms.from_pauli_sum(s, qubits).hermitian("A readout") for s in sums]
        if operators and not keeps_span(operators, joint):
            raise self._broken_symmetry()
        self._check_observables(mixed=self.noise is not None)
        if self.noise is not None:  # It need not commute with what the generators do.
            return
        if self.readout is None and are_central(generators, joint):
            raise ValueError(
                f"The generators commute with every invariant of {joint!r}, so the weights can "
                f"change no invariant of one copy of the output. {_MORE_FREEDOM}"
            )
        only_sums = sums and len(sums) == len(self.readout)
        if only_sums and all_commute(itertools.product(generators, operators)):
            raise ValueError(
                "The generators commute with the readout, so the weights can change no output. "
                f"Read something else. {_MORE_FREEDOM}"
            )

    def _check_observables(self, *, mixed: bool) -> None:
        joint = self.group.on_copies(self.copies)
        qubits = self.register_for(joint.n) if self.copies == 1 else joint.qubits
        observables = [
            item.placed(qubits) for item in self.readout or () if isinstance(item, Observable)
        ]
        if observables and not keeps_values(observables, joint, mixed=mixed):
            raise self._broken_symmetry()

    def _broken_symmetry(self) -> ValueError:
        return ValueError(
            f"The readout breaks the symmetry: it is not invariant under {self.group!r}, so "
            "neither is the model. Use tg.groups.twirl(readout, group, copies) or an Invariant "
            "layer, or pass strict=False."
        )
