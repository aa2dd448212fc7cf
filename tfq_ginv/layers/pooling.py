"""Layers that go from many qubits to few, and keep a symmetry."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfq_ginv import ops
from tfq_ginv.checks import optional_positive_integer, positive_integer
from tfq_ginv.circuits.convolutions import Level, convolutional_network, levels_of
from tfq_ginv.groups import Group, pooled
from tfq_ginv.layers.frameworks import as_tensor
from tfq_ginv.layers.invariant import GroupLayer
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.progress import task


class Pool(GroupLayer):
    """Traces out all qubits but k, and gives their density matrices, [batch, 2^k, 2^k].

    In a `Chain` no matrix is formed: the later layers just leave the other qubits alone.

    Args:
        group: The symmetry of the input.
        keep: The indices of the qubits that stay. See `tg.groups.pooled` for the default.
        **kwargs: See `QuantumLayer`.

    Attributes:
        surviving: The subgroup under which the layer is equivariant. Of a ring's rotations, only
            those by an even number of sites survive. `QCNN` is invariant under all of them.
        output_group: The way that it acts on the output, for the next layer.

    >>> pool = Pool(tg.groups.Cyclic(8))
    >>> pool.keep, pool.output_group
    ((0, 2, 4, 6), Cyclic(4))
    """

    def __init__(self, group: Group, keep: Iterable[int] | None = None, **kwargs: Any) -> None:
        super().__init__(group, **kwargs)
        self.keep, self.surviving, self.output_group = pooled(group, keep)
        self.set_size(group.n)

    def blueprint_for(self, n: int) -> Blueprint:
        qubits = self.register_for(n)
        return Blueprint(qubits, kept=tuple(qubits[index] for index in self.keep))


class QCNN(GroupLayer):
    """A quantum convolutional network that is invariant under the group, [batch, units].

    Each level applies equivariant gates to neighbouring qubits, and pools as `Pool` does. The
    output is a trained combination of the last level's invariants, the constant among them.

    Where the group takes the kept qubits to others, as a rotation of a ring does, those run the
    later levels too, with the same weights, and the invariants are averaged. So the network keeps
    the whole symmetry, and not only the part that survives every level.

    Args:
        group: The symmetry.
        depth: The layers of gates on each level. The weights are `theta_{level}_{layer}_{index}`.
        units: The number of outputs.
        keep: For each pooling, the indices that stay among the qubits that are left. By default
            it pools as `tg.groups.pooled` does, down to three qubits or as far as the group allows.
        tied: Whether gates that differ only by a shift, and act side by side, share a weight
            even where the group does not demand it. A spin chain then has two for each layer.
        locality: See `tg.circuits.equivariant_generators`.
        **kwargs: See `QuantumLayer`. The kernel is at first Glorot-uniform.

    Attributes:
        levels: For each level, the indices of its qubits and the group on them.
        kernel: The weights of the invariants, which are `blueprint.readout`.

    >>> [level.group for level in QCNN(tg.groups.SU2(12)).levels]
    [SU2(12), SU2(6), SU2(3)]
    """

    def __init__(
        self,
        group: Group,
        depth: int = 1,
        units: int = 1,
        keep: Sequence[Iterable[int]] | None = None,
        tied: bool = False,
        locality: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(group, **kwargs)
        self.depth, self.units = positive_integer(depth, "depth"), positive_integer(units, "units")
        self.tied, self.locality = tied, optional_positive_integer(locality, "locality")
        if keep is not None and not (len(keep) and all(isinstance(k, Iterable) for k in keep)):
            raise ValueError(f"`keep` must hold a list of indices for each pooling, not {keep!r}.")
        self.keep = None if keep is None else tuple(tuple(one) for one in keep)
        levels = levels_of(group, self.keep)
        self._get_levels = lambda: levels  # Keras would wrap a stored sequence.
        self.set_size(group.n)

    @property
    def levels(self) -> list[Level]:
        return list(self._get_levels())

    def initial_range(self, name: str) -> tuple[float, float]:
        # Larger angles scramble what the next level is to read.
        return -1.0, 1.0

    def blueprint_for(self, n: int) -> Blueprint:
        qubits = self.register_for(n)
        with task("Equivariant generators", None):
            circuit, readout = convolutional_network(
                self.levels, qubits, self.depth, self.locality, tied=self.tied
            )
        return Blueprint(qubits, circuit, readout)

    def make_weights(self) -> None:
        super().make_weights()
        shape = len(self.blueprint.widths), self.units
        self.kernel = self.new_weight("kernel", shape, keras.initializers.GlorotUniform(self.seed))

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
        return outputs @ as_tensor(self.kernel)
