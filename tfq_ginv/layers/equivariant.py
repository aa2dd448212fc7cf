"""A trainable circuit that commutes with a group."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import cirq

from tfq_ginv import circuits
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import Group
from tfq_ginv.groups.base import check_group
from tfq_ginv.groups.twirling import keeps_span, register
from tfq_ginv.layers.base import as_readout
from tfq_ginv.layers.invariant import GroupLayer
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.paulis.sums import Terms


class Equivariant(GroupLayer):
    """U rho U^dagger for a trainable U that commutes with the group (Eq. 46).

    Equivariant layers followed by an invariant one make an invariant model (Eq. 44).

    Args:
        group: The symmetry.
        depth: The number of layers of `tg.circuits.equivariant`, which also explains `locality`,
            `generators` and `commuting_only`.
        readout: None outputs the state. Otherwise Pauli sums or observables, [batch, readouts].
            Invariant ones give an invariant model, and a set that the group maps to itself (Z on
            each qubit, under permutations) an equivariant one. Other Pauli sums cause a warning.
        copies: U acts on this many copies of the input, and commutes with V x ... x V. Readouts
            are then on `group.on_copies(copies).qubits`, and an output state holds all the copies,
            for a next layer with that group. Time and memory grow as in `MultiCopy`.
        **kwargs: See `QuantumLayer`.

    >>> len(Equivariant(tg.groups.SU2(4), depth=2).symbol_values())
    6
    """

    def __init__(
        self,
        group: Group,
        depth: int,
        readout: Any = None,
        locality: int = 2,
        generators: Sequence[Any] | None = None,
        commuting_only: bool = False,
        copies: int = 1,
        **kwargs: Any,
    ) -> None:
        readout = None if readout is None else as_readout(readout)
        sums = [item for item in readout or () if isinstance(item, cirq.PauliSum)]
        measured = cirq.PauliSum.from_pauli_strings([cirq.Z(q) for s in sums for q in s.qubits])
        joint = check_group(group).on_copies(positive_integer(copies, "copies"))
        qubits = register(measured, group) if copies == 1 else None
        super().__init__(group, **{"qubits": qubits, **kwargs})
        self.depth, self.readout, self.copies = depth, readout, copies
        self.locality, self.commuting_only = locality, commuting_only
        self.generators = None if generators is None else tuple(generators)
        if copies > 1:
            require_memory(self._complex.itemsize << joint.n, "The joint state")
        qubits = self.register_for(group.n) if copies == 1 else joint.qubits
        operators = [Terms.from_pauli_sum(s, qubits).hermitian("") for s in sums]
        self.set_size(group.n)
        if operators and not keeps_span(operators, joint):
            warnings.warn(
                f"The readout breaks the symmetry: it is not invariant under {joint!r}, so neither "
                "is the model. Use tg.groups.twirl(readout, group, copies), or an Invariant layer.",
                stacklevel=2,
            )

    def initial_range(self, name: str) -> tuple[float, float]:
        # A whole turn, centred, since terms that do not commute take time in proportion to |angle|.
        return -math.pi, math.pi

    def blueprint_for(self, n: int) -> Blueprint:
        circuit = circuits.equivariant(
            self.group,
            self.depth,
            self.copies,
            locality=self.locality,
            generators=self.generators,
            commuting_only=self.commuting_only,
        )
        qubits = self.register_for(n)
        if self.copies > 1:
            joint = tuple(self.group.on_copies(self.copies).qubits)
            return Blueprint(joint, circuit, self.readout, source=qubits, uses=self.copies)
        moved = dict(zip(self.group.qubits, qubits, strict=True))
        return Blueprint(qubits, circuit.transform_qubits(moved), self.readout)
