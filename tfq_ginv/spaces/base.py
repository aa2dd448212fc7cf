"""What every space offers: its symmetries, on data and on qubits, and an equivariant encoding."""

import abc
import dataclasses
import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import cirq
import numpy as np

from tfq_ginv import ops
from tfq_ginv.feature_maps.base import CircuitMap
from tfq_ginv.groups.base import Group, Seed
from tfq_ginv.groups.elements import Element
from tfq_ginv.groups.generated import Generated
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.uploads import Uploads

Shape = tuple[int | None, ...]
Data: TypeAlias = Any  # An array or a tensor, or a dict of them.
Kind = str | Mapping[str, str]

_KINDS = ("data", "each", "pairs", "vectors", "states", "invariant")


class Batch(NamedTuple):
    """Checked data, as floats of one precision.

    Attributes:
        values: [batch, *space.shape], with zeros in the padding.
        mask: [batch, n], 1 for each element or point that is no padding.
        kinds: [batch, n, kinds], one-hot, with zeros in the padding.
    """

    values: Tensor
    mask: Tensor = None
    kinds: Tensor = None


class Space(abc.ABC):
    """A kind of classical data, with the way that a group acts on it. Spaces are immutable.

    Attributes:
        shape: The shape of one sample.
        sites: The first axes of `shape`, whose entries the group permutes.
        keys: If the data may be a dictionary, its keys. The first holds the values.
        qubit_count: The size of the register that `Encode` prepares and `group` acts on.
        gain_shape: The shape of the weights of `Encode`.
    """

    shape: tuple[int, ...]
    sites: tuple[int, ...]
    keys: tuple[str, ...] = ()
    qubit_count: int
    gain_shape: tuple[int, ...]

    @property
    @abc.abstractmethod
    def generators(self) -> tuple["Transform", ...]:
        """Transforms such that whatever is invariant under them is so under the whole group."""

    @property
    @abc.abstractmethod
    def order(self) -> int | float:
        """The number of transforms; `math.inf` for a continuous group."""

    @abc.abstractmethod
    def sample(self, seed: Seed = None) -> "Transform":
        """A uniformly random transform. A translation, if there is one, is standard normal."""

    @abc.abstractmethod
    def elements(self) -> list["Transform"]:
        """Every transform of a finite group of up to 50,000."""

    @abc.abstractmethod
    def on_qubits(self, transform: "Transform") -> Element:
        """The V of `group` with states(transform.act(x)) = V states(x)."""

    @abc.abstractmethod
    def encoding_gates(self, uploads: Uploads) -> cirq.OP_TREE:
        """The gates that prepare a sample's state from |0...0>."""

    @abc.abstractmethod
    def angles(self, batch: Batch, gains: Tensor) -> Tensor:
        """The features of `encoding_gates`, [batch, features]."""

    @functools.cached_property
    def group(self) -> Group:
        """The matching group on the qubits of `Encode`."""
        elements = map(self.on_qubits, self.generators)
        return Generated([one.circuit() for one in elements], qubits=self.qubit_count)

    @functools.cached_property
    def encoding(self) -> CircuitMap:
        """The circuit of `Encode`, as a feature map of `angles`."""
        uploads = Uploads(self.qubit_count)
        circuit = cirq.Circuit(self.encoding_gates(uploads))
        return CircuitMap(circuit, uploads.features)

    def states(self, data: Data) -> np.ndarray:
        """The states of an untrained `Encode` in double precision, [batch, 2^qubit_count]."""
        if isinstance(data, Mapping):
            data = {key: np.asarray(part) for key, part in data.items()}
        gains = np.ones(self.gain_shape)
        batch = self.read(data if isinstance(data, Mapping) else np.asarray(data), gains)
        return self.encoding.states(self.angles(batch, gains), progress=False)

    def check_shapes(self, shapes: Shape | Mapping[str, Shape]) -> None:
        """Raises unless these are the shapes of a batch of this space."""
        for place, (key, shape) in enumerate(self._named(shapes).items()):
            expected, found = self.sites if place else self.shape, tuple(shape)[1:]
            if not self._fits(found, expected):
                raise ValueError(
                    f"{self!r} takes {key} of the shape [batch, {', '.join(map(str, expected))}], "
                    f"but got {list(shape)}."
                )

    def read(self, data: Data, model: Tensor) -> Batch:
        """Checks a batch, and gives it in the framework and the precision of the array `model`."""
        parts = self._parts(data)
        values, *_ = parts.values()
        values = ops.like(values, model)
        batch = self._batch(ops.reshape(values, (-1, *self.shape)), parts)
        ops.require(ops.isfinite(batch.values), "The data hold NaN or infinity.")
        return batch

    def _batch(self, values: Tensor, parts: Mapping[str, Tensor]) -> Batch:
        return Batch(values)

    def _fits(self, found: Shape, expected: tuple[int, ...]) -> bool:
        return found == expected

    def _parts(self, data: Data) -> dict[str, Tensor]:
        parts = {key: _as_tensor(part) for key, part in self._named(data).items()}
        shapes = {key: tuple(part.shape) for key, part in parts.items()}
        self.check_shapes(shapes if self.keys else shapes["data"])
        for key, part in parts.items():
            if (dtype := ops.dtype(part)).kind in "cOSU":
                raise TypeError(f"The {key} must be real numbers, but got {dtype.name}.")
        return parts

    def _named(self, data: Any) -> dict[str, Any]:
        """Arrays or shapes by key, with the values first."""
        if not isinstance(data, Mapping):
            return {self.keys[0] if self.keys else "data": data}
        if not self.keys or self.keys[0] not in data or not set(data) <= set(self.keys):
            allowed = f", or a dict with {self.keys[0]!r} among {self.keys}" if self.keys else ""
            raise ValueError(f"{self!r} takes one array{allowed}, but got the keys {sorted(data)}.")
        return {key: data[key] for key in self.keys if key in data}

    def _json_dict_(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @property
    def _key(self) -> tuple:
        return type(self), *self._json_dict_().values()

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Space) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        shown = [
            repr(value) if one.default is one.empty else f"{name}={value!r}"
            for name, one in inspect.signature(type(self)).parameters.items()
            if (value := getattr(self, name)) != one.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """One symmetry of a space: site i gets `matrix @ x[sources[i]] + shift`.

    Attributes:
        space: The space that it acts on.
        name: How messages refer to it.
        sources: For each site, in row-major order, the site that moves there. None moves nothing.
        matrix: An orthogonal matrix for the last axis, or None.
        shift: A translation of the last axis, or None.
    """

    space: Space
    name: str
    sources: np.ndarray | None = None
    matrix: np.ndarray | None = None
    shift: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<Transform of {self.space!r}: {self.name}>"

    def inverse(self) -> "Transform":
        sources = None if self.sources is None else np.argsort(self.sources)
        matrix = None if self.matrix is None else self.matrix.T
        shift = None if self.shift is None else -self.shift
        if shift is not None and matrix is not None:
            shift = matrix @ shift
        return Transform(self.space, f"the inverse of {self.name}", sources, matrix, shift)

    def act(self, data: Data, kind: Kind | None = None) -> Data:
        """Transforms a batch of arrays or of tensors, differentiably, also in `tf.data.map`.

        Args:
            kind: What the batch is. A dict gives a kind for each key, and leaves the others.
                "data", the default, is a batch of the space.
                "each" [batch, *sites, ...] has an entry for each element, point or pixel.
                "pairs" [batch, n, n, ...] has one for each pair.
                "vectors", such as forces, move like the data but are not translated.
                "states" are those of `Encode`, and "invariant" stays as it is.
        """
        if isinstance(kind, Mapping):
            if not isinstance(data, Mapping) or not set(kind) <= set(data):
                raise ValueError(f"The kinds name the keys {sorted(kind)}, which the data lack.")
            return {key: self.act(part, kind.get(key, "invariant")) for key, part in data.items()}
        if kind not in (None, *_KINDS):
            raise ValueError(f"kind must be one of {_KINDS}, got {kind!r}.")
        if kind in (None, "data"):
            return self._on_data(data)
        if kind == "invariant":
            return data
        if kind == "states":
            return self.space.on_qubits(self).act(data)
        moved = self._permuted(_as_tensor(data), 1)
        if kind == "pairs":
            return self._permuted(moved, 1 + len(self.space.sites))
        return self._turned(moved) if kind == "vectors" else moved

    def _on_data(self, data: Data) -> Data:
        parts = {key: self._permuted(part, 1) for key, part in self.space._parts(data).items()}
        key = next(iter(parts))
        parts[key] = self._turned(parts[key])
        if self.shift is not None:
            parts[key] = _as_floats(parts[key])
            parts[key] = parts[key] + ops.like(self.shift, parts[key])
        return parts if isinstance(data, Mapping) else parts[key]

    def _permuted(self, array: Tensor, axis: int) -> Tensor:
        sites, shape = self.space.sites, tuple(array.shape)
        end = axis + len(sites)
        if shape[axis:end] != sites:
            raise ValueError(
                f"{self.space!r} permutes axes of the sizes {list(sites)}, but the array has the "
                f"shape {list(shape)}."
            )
        if self.sources is None:
            return array
        flat = ops.reshape(array, (-1, *shape[1:axis], math.prod(sites), *shape[end:]))
        return ops.reshape(ops.take(flat, self.sources, axis=axis), (-1, *shape[1:]))

    def _turned(self, array: Tensor) -> Tensor:
        if self.matrix is None:
            return array
        if array.shape[-1] != len(self.matrix):
            raise ValueError(
                f"The vectors of {self.space!r} have {len(self.matrix)} components on the last "
                f"axis, but the array has the shape {list(array.shape)}."
            )
        array = _as_floats(array)
        return array @ ops.like(self.matrix.T, array)


def _as_tensor(value: Any) -> Tensor:
    return value if ops.is_tensor(value) else np.asarray(value)


def _as_floats(tensor: Tensor) -> Tensor:
    return ops.cast(tensor, np.float32) if ops.dtype(tensor).kind in "biu" else tensor


def check_space(space: object) -> Space:
    if not isinstance(space, Space):
        raise TypeError(f"Expected a space such as tg.spaces.Set(4), got {space!r:.80}.")
    return space


def check_symmetry(symmetry: object) -> Space | Group:
    if not isinstance(symmetry, Space | Group):
        raise TypeError(
            "Expected a group such as tg.groups.Symmetric(4), or a space such as "
            f"tg.spaces.Set(4), got {symmetry!r:.80}."
        )
    return symmetry
