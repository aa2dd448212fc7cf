"""An invariant model of classical data in one layer."""

from collections.abc import Mapping
from typing import Any

from tfq_ginv.checks import positive_integer
from tfq_ginv.layers.encode import SpaceLayer
from tfq_ginv.layers.networks.addressed import AddressedNetwork
from tfq_ginv.layers.networks.base import Network, Sizes, Weights
from tfq_ginv.layers.networks.collective import CollectiveNetwork
from tfq_ginv.layers.networks.sites import PointsNetwork, SetNetwork
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces import Points, Set, Space
from tfq_ginv.spaces.addresses import AddressedSpace
from tfq_ginv.spaces.base import Batch, check_space

_LARGEST_REUPLOADED_SET = 12


class InvariantNetwork(SpaceLayer):
    """A space's data -> [batch, units], invariant under its group for all weights.

    Trainable classical maps turn the data into angles. One circuit uploads them anew before each of
    `depth` equivariant layers. A small dense network, equivariant too, turns the readouts into the
    outputs, which have no activation. The initial weights suit standardised data.

    Args:
        space: Any of `tfq_ginv.spaces`.
        outputs: "invariant", or for a `Set` or `Points` one of these, with zeros on padding:
            "each" [batch, n, units] has a row for each element or point.
            "pairs" [batch, n, n, units] has one for each ordered pair, and zeros on the diagonal.
            "vectors" [batch, n, units, 3], for `Points`, also turn as the points do.
        hidden: The width of the dense networks.
        reupload: For a `Set`. False uploads once and then treats all qubits alike, so that the cost
            is a polynomial in n. That is the default above 12 elements.
        **kwargs: See `QuantumLayer`, also for `backend`, `repetitions` and `noise`.

    >>> network = InvariantNetwork(tg.spaces.Points(3, kinds="OHH"), depth=2, units=4)
    >>> tuple(network(np.random.default_rng(0).normal(size=(5, 3, 3))).shape)
    (5, 4)
    """

    def __init__(
        self,
        space: Space,
        depth: int,
        units: int = 1,
        *,
        outputs: str = "invariant",
        hidden: int = 64,
        reupload: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.depth, self.units = positive_integer(depth, "depth"), positive_integer(units, "units")
        self.hidden = positive_integer(hidden, "hidden")
        self.outputs, self.reupload = outputs, reupload
        sizes = Sizes(self.depth, self.units, self.hidden, outputs)
        self._network = self._choose(check_space(space), sizes)
        if outputs not in self._network.outputs_offered:
            raise ValueError(
                f"For {space!r}, `outputs` must be one of {self._network.outputs_offered}, but is "
                f"{outputs!r}."
            )
        self.set_space(space, self._network.qubit_count)

    def _choose(self, space: Space, sizes: Sizes) -> Network:
        reupload = self.reupload
        if isinstance(space, Set):
            reupload = space.n <= _LARGEST_REUPLOADED_SET if reupload is None else reupload
            if not reupload and space.n > 1:
                return CollectiveNetwork(space, sizes)
        elif reupload is not None and not reupload:
            raise ValueError(f"`reupload=False` is for a Set, but the space is {space!r}.")
        if isinstance(space, AddressedSpace):
            return AddressedNetwork(space, sizes)
        if not isinstance(space, Set | Points):
            raise TypeError(f"There is no network for {space!r}: use Encode, and layers after it.")
        require_memory(self._complex.itemsize << space.n, f"A qubit for each of {space.n} rows")
        return SetNetwork(space, sizes) if isinstance(space, Set) else PointsNetwork(space, sizes)

    def blueprint_for(self, n: int) -> Blueprint:
        return self._network.blueprint().renamed(self.register_for(n), {})

    def initial_range(self, name: str) -> tuple[float, float]:
        return -1.0, 1.0

    def make_weights(self) -> None:
        super().make_weights()
        self._network.make_weights(Weights(self.new_weight, self.seed))

    def angles(self, batch: Batch) -> Tensor:
        return self._network.angles(batch)

    def finish(self, outputs: Tensor, operands: Mapping[str, Tensor]) -> Tensor:
        return self._network.outputs(outputs, Batch(*(operands[key] for key in Batch._fields)))
