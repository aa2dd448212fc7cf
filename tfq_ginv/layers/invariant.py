"""The most general invariant readout of a group."""

import warnings
from collections.abc import Mapping
from typing import Any

from tfq_ginv import ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import Group, Unitary, commutant
from tfq_ginv.groups.base import check_group
from tfq_ginv.groups.bases import Basis
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import is_keyed
from tfq_ginv.layers.frameworks import as_tensor
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables.invariants import commutant_readout


class GroupLayer(QuantumLayer):
    """A layer on the qubits of a group, or on as many other `qubits`, matched by position."""

    def __init__(self, group: Group, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.group = check_group(group)
        self.qubits = self.qubits or group.qubits
        if len(self.qubits) != group.n:
            raise ValueError(f"{group!r} acts on {group.n} qubits, but got {len(self.qubits)}.")

    def _check_shapes(self, shapes: Any) -> int | None:
        shape = self.feed.split(shapes)[0]
        if (
            shape is not None
            and len(shape) > 1
            and shape[-1] != 2**self.group.n
            and not is_keyed(shapes)
        ):
            raise ValueError(
                f"{self.group!r} acts on {self.group.n} qubits, so states must have "
                f"{2**self.group.n} amplitudes, but the data have the shape {list(shape)}."
            )
        return super()._check_shapes(shapes)


class Invariant(GroupLayer):
    """sum_j kernel[j, u] Tr[B_j rho x ... x rho] for a basis B of the commutant, [batch, units].

    By Proposition 1 it is invariant under the group whatever the kernel is. The identity is in the
    commutant, so there is no separate bias. Only one copy of the state is ever simulated. From
    `datasets.from_shadows` the outputs are unbiased estimates, for any number of copies.

    Args:
        group: The symmetry. If it allows only a constant (Theorems 1 and 6), that is an error.
        copies: The number of copies of the state that the B act on.
        units: The number of outputs.
        locality: Bounds a large commutant; see `tg.groups.commutant`. The basis may have 20,000
            elements and, unless it consists of diagrams or is that of S_n on one copy, about a
            million Pauli terms in all.
        **kwargs: See `QuantumLayer`. The kernel is at first Glorot-uniform.

    Attributes:
        basis: The B, in the order of the kernel's rows.
        kernel: The weights, [len(basis), units].

    >>> Invariant(tg.groups.LocalUnitary(3), copies=2, units=4).kernel.shape == (8, 4)
    True
    """

    def __init__(
        self,
        group: Group,
        copies: int = 1,
        units: int = 1,
        locality: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(group, **kwargs)
        self.copies, self.locality = copies, locality
        self.units = positive_integer(units, "units")
        self.set_size(group.n)

    def blueprint_for(self, n: int) -> Blueprint:
        qubits = self.register_for(n)
        basis, readout = commutant_readout(self.group, self.copies, self.locality, qubits)
        if len(basis) == 1:
            raise ValueError(self._why_constant())
        self._get_basis = lambda: basis  # Keras would walk, and so build, a stored sequence.
        return Blueprint(qubits, readout=readout)

    @property
    def basis(self) -> Basis:
        return self._get_basis()

    def _why_constant(self) -> str:
        # The swap of two copies, or of one site in them, commutes with every group.
        advice = "Use copies=2, which has invariants that depend on the state"
        if self.locality is not None and self.locality < self.group.n:
            wider = commutant(self.group, self.copies, locality=self.locality + 1)
            advice += f", or locality={self.locality + 1}" * (wider.dimension > 1)
        return (
            f"On one copy only the identity commutes with {self.group!r}"
            f"{f' at locality={self.locality}' if self.locality else ''}, so every invariant model "
            f"is constant (Theorems 1 and 6). {advice}."
        )

    def make_weights(self) -> None:
        shape = len(self.basis), self.units
        self.kernel = self.new_weight("kernel", shape, keras.initializers.GlorotUniform(self.seed))

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        if isinstance(self.group, Unitary) and len(self.feed.split(input_shape)[0] or ()) == 2:
            warnings.warn(
                f"{self.group!r} maps every pure state to every other, so this layer is constant "
                "on them for any number of copies. Give it density matrices.",
                stacklevel=2,
            )

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
        return outputs @ as_tensor(self.kernel)
