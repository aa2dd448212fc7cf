"""A trainable circuit that commutes with a group."""

import warnings
from collections.abc import Sequence
from typing import Any

import cirq

from tfq_ginv import circuits
from tfq_ginv.backends.blueprint import Blueprint
from tfq_ginv.groups import Group
from tfq_ginv.groups.base import check_group
from tfq_ginv.groups.paulis import Terms
from tfq_ginv.groups.twirling import keeps_span, register
from tfq_ginv.layers.base import as_readout
from tfq_ginv.layers.invariant import GroupLayer


class Equivariant(GroupLayer):
    """U rho U^dagger for a trainable U that commutes with the group (Eq. 46).

    Equivariant layers followed by an invariant one make an invariant model (Eq. 44).

    Args:
        group: The symmetry. For states that hold k copies, pass `group.on_copies(k)`.
        depth: The number of layers of `tg.circuits.equivariant`, which also explains `locality`,
            `generators` and `commuting_only`.
        readout: None outputs the state. Otherwise Pauli sums or observables, [batch, readouts].
            Invariant ones give an invariant model, and a set that the group maps to itself (Z on
            each qubit, under permutations) an equivariant one. Other Pauli sums cause a warning.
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
        **kwargs: Any,
    ) -> None:
        readout = None if readout is None else as_readout(readout)
        sums = [item for item in readout or () if isinstance(item, cirq.PauliSum)]
        measured = cirq.PauliSum.from_pauli_strings([cirq.Z(q) for s in sums for q in s.qubits])
        super().__init__(group, **{"qubits": register(measured, check_group(group)), **kwargs})
        self.depth, self.readout = depth, readout
        self.locality, self.commuting_only = locality, commuting_only
        self.generators = None if generators is None else tuple(generators)
        operators = [Terms.from_pauli_sum(s, self._register(group.n)).hermitian("") for s in sums]
        self._set_size(group.n)
        if operators and not keeps_span(operators, group):
            warnings.warn(
                f"The readout breaks the symmetry: it is not invariant under {group!r}, so neither "
                "is the model. Use tg.groups.twirl(readout, group), or an Invariant layer.",
                stacklevel=2,
            )

    def _blueprint(self, n: int) -> Blueprint:
        circuit = circuits.equivariant(
            self.group,
            self.depth,
            locality=self.locality,
            generators=self.generators,
            commuting_only=self.commuting_only,
        )
        qubits = self._register(n)
        moved = dict(zip(self.group.qubits, qubits, strict=True))
        return Blueprint(qubits, circuit.transform_qubits(moved), self.readout)
