"""The kinds of input that layers take. Here, and nowhere below, shapes say what data are."""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tfq_ginv import ops
from tfq_ginv.backends.base import Context
from tfq_ginv.backends.operators import NO_OPERATORS
from tfq_ginv.backends.stages import Stage
from tfq_ginv.layers.calls import Reader
from tfq_ginv.layers.frameworks import as_tensor
from tfq_ginv.layers.marks import Marks
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import (
    KEYED,
    Circuits,
    Dense,
    Densities,
    Shadows,
    States,
    Unitaries,
    Vectors,
    Zero,
    keyed,
)
from tfq_ginv.states.dense import dense_kind, qubit_count

Shape = tuple[int | None, ...]

REAL_DATA = (
    "Quantum data must be complex, but reached the layer as {dtype}, which drops any imaginary "
    "part. Start the model with keras.Input(shape, dtype='complex64'), and cast real states to "
    "complex. For circuits, start it with keras.Input(shape=(), dtype='string')."
)
CARRIED = Marks[States]()
"""For an empty tensor, the states that it stands for, if they have no numbers, as in an export."""


class Operands(NamedTuple):
    """A layer's input as named tensors, and what each of them that is quantum data is.

    The `tensors` go to the backend and to the layer's `finish`, and the `extras` only there.
    """

    tensors: dict[str, ops.Tensor]
    kinds: dict[str, type[States]]
    extras: Mapping[str, ops.Tensor] = MappingProxyType({})

    def readers(self, n: int) -> dict[str, Reader]:
        return {name: _reader(self.tensors[name], kind, n) for name, kind in self.kinds.items()}


class Output(NamedTuple):
    """The shape of a layer's output, and its key if it is a compact kind of state."""

    shape: Shape
    key: str | None = None


def is_list(structure: Any) -> bool:
    """Whether this is several tensors or several shapes, and not one."""
    several = isinstance(structure, list | tuple) and len(structure) > 0
    return several and not (structure[0] is None or isinstance(structure[0], int | float))


def is_keyed(inputs: Any) -> bool:
    """Whether the quantum data are of a compact kind, such as {"dicke": amplitudes}."""
    return isinstance(inputs[0] if is_list(inputs) else inputs, Mapping)


def is_shadows(inputs: Any) -> bool:
    """Whether the quantum data are shadows, the one kind that is not complex numbers."""
    return is_keyed(inputs) and Shadows.key in (inputs[0] if is_list(inputs) else inputs)


def map_shapes(function: Callable[[Any], Any], shapes: Any) -> Any:
    """Applies `function` to a shape, or to each in a list or dict of them."""
    if isinstance(shapes, Mapping):
        return {key: function(shape) for key, shape in shapes.items()}
    if is_list(shapes):
        return [map_shapes(function, shape) for shape in shapes]
    return function(shapes)


def real_tensor(value: Any, what: str) -> ops.Tensor:
    tensor = as_tensor(value)
    dtype = ops.dtype(tensor)
    if dtype.kind in "cO":
        name = "string" if dtype.kind == "O" else dtype.name
        raise TypeError(f"{what} must be real numbers, but got {name}.")
    return tensor if dtype in (np.float32, np.float64) else ops.cast(tensor, np.float32)


class Feed:
    """Quantum data, or `features` real columns, or both as [quantum_data, features].

    No data at all is features with no columns, [batch, 0].

    Attributes:
        prepares_state: Whether the input is classical data of its own form, so that the layer can
            only come first in a chain, whose input it then is.
    """

    prepares_state = False

    def __init__(self, features: int = 0) -> None:
        self.features = features

    def split(self, inputs: Any) -> tuple[Any, Any]:
        """The quantum data and the features of some tensors or shapes; None for what is absent."""
        parts = self._parts(inputs)
        data = parts[0]
        if isinstance(data, Mapping):
            return data[_key(data)], parts[1]
        return parts

    def _parts(self, inputs: Any) -> tuple[Any, Any]:
        parts = list(inputs) if is_list(inputs) else [inputs]
        if len(parts) > (2 if self.features else 1):
            expected = "features, or [quantum_data, features]" if self.features else "one input"
            raise ValueError(
                f"This layer takes {expected}, but got a list of {len(parts)}. To make one tensor "
                "of circuits, use tfq_ginv.datasets.to_tensor."
            )
        if not self.features and (isinstance(parts[0], Mapping) or _has_columns(parts[0])):
            return parts[0], None
        if isinstance(parts[-1], Mapping):
            raise _wrong_keys(parts[-1])
        return parts[0] if len(parts) == 2 else None, parts[-1]

    def size(self, shapes: Any, declared: int | None) -> int | None:
        """Checks the shapes, and gives the number of qubits. The layer may have `declared` it."""
        data, features = self._parts(shapes)
        if features is not None and tuple(features)[1:] not in ((self.features,), (None,)):
            raise ValueError(
                f"The features must have the shape [batch, {self.features}], but have "
                f"{list(features)}. To give quantum data too, pass [quantum_data, features]."
            )
        if data is None and declared is None:
            raise ValueError("A layer that is given no data needs `qubits=`.")
        return declared if data is None else _qubit_count(data, declared)

    def operands(self, inputs: Any, blueprint: Blueprint) -> Operands:
        data, features = self._parts(inputs)
        operands = Operands({}, {})
        if data is not None:
            operands.tensors["states"], operands.kinds["states"] = _typed(data, blueprint)
        elif blueprint.unitaries and blueprint.readout is not None:
            raise ValueError("This layer takes unitaries, so it cannot run without data.")
        if features is not None:
            operands.tensors["features"] = real_tensor(features, "Features")
        return operands

    def stage(
        self, sized: Callable[[int | None], Stage], size: int | None, context: Context
    ) -> Stage:
        """What runs the operands, from the stage for each number of qubits."""
        return sized(size)

    def output(self, operands: Operands, blueprint: Blueprint, mixed: bool, noisy: bool) -> Output:
        """`mixed`: whether circuits prepare mixed states. `noisy`: whether the layer mixes them."""
        first = next(iter(operands.tensors.values()))
        if blueprint.readout is not None:
            return Output((first.shape[0], sum(blueprint.widths)))
        if blueprint.kept or blueprint.unitaries or blueprint.measures:
            return Output((first.shape[0], *Densities.shape(len(blueprint.output_qubits))))
        kind, shape = operands.kinds.get("states", Zero), tuple(first.shape)
        if sector := blueprint.encoder and blueprint.encoder.sector:
            kind, shape = sector, (first.shape[0], sector.size)
        if hasattr(kind, "key") and (kind.is_mixed or not noisy) and blueprint.source is None:
            return Output(shape, kind.key)
        is_mixed = noisy or kind is Densities or (kind is Circuits and mixed)
        dense: type[Dense] = Densities if is_mixed else Vectors
        return Output((first.shape[0], *dense.shape(len(blueprint.qubits))))


class PairFeed(Feed):
    """Two batches of quantum data."""

    def _parts(self, inputs: Any) -> tuple[Any, Any]:
        if not is_list(inputs) or len(inputs) != 2:
            raise ValueError("Overlap takes a list of two inputs, each a batch of quantum data.")
        return inputs[0], inputs[1]

    def size(self, shapes: Any, declared: int | None) -> int | None:
        # Circuits take their size from the other input, so they come last.
        for shape in sorted(self._parts(shapes), key=_is_circuits):
            declared = _qubit_count(shape, declared)
        return declared

    def operands(self, inputs: Any, blueprint: Blueprint) -> Operands:
        operands = Operands({}, {})
        for name, data in zip(("states", "others"), self._parts(inputs), strict=True):
            operands.tensors[name], operands.kinds[name] = _typed(data, blueprint)
        return operands


class OperatorFeed(Feed):
    """What `Feed` takes, or nothing, and last of all each sample's operators, [batch, readouts]."""

    def _parts(self, inputs: Any) -> tuple[Any, Any]:
        *rest, operators = inputs if is_list(inputs) else [inputs]
        shape = () if isinstance(operators, Mapping) else getattr(operators, "shape", operators)
        if len(shape) != 2 or tuple(shape)[1] == 0:
            raise ValueError(NO_OPERATORS)
        if self.features and not rest:
            raise ValueError("This layer takes [features, operators], but got one input.")
        return super()._parts(rest) if rest else (None, None)

    def operands(self, inputs: Any, blueprint: Blueprint) -> Operands:
        operands = super().operands(inputs, blueprint)
        operands.tensors["operators"] = as_tensor(inputs[-1] if is_list(inputs) else inputs)
        return operands

    def output(self, operands: Operands, blueprint: Blueprint, mixed: bool, noisy: bool) -> Output:
        return Output(ops.shape(operands.tensors["operators"]))


def _has_columns(part: Any) -> bool:
    """Whether a tensor or a shape is anything but [batch, 0]."""
    return tuple(getattr(part, "shape", part))[1:] != (0,)


def _is_circuits(shape: Any) -> bool:
    return not isinstance(shape, Mapping) and len(shape) == 1


def _key(data: Mapping[str, Any]) -> str:
    if len(data) != 1 or keyed(str(next(iter(data)))) is None:
        raise _wrong_keys(data)
    return next(iter(data))


def _compact(data: Mapping[str, Any]) -> tuple[Any, Any]:
    """The kind, and its one tensor or shape."""
    return keyed(_key(data)), data[_key(data)]


def _wrong_keys(data: Mapping[str, Any]) -> ValueError:
    forms = " or ".join(f"{{{key!r}: ...}}" for key in (*KEYED, "sector_<n>_<ones>"))
    return ValueError(
        f"The only dict that this layer takes is {forms}, as its quantum data, but got the keys "
        f"{sorted(data)}."
    )


def _qubit_count(shape: Any, declared: int | None) -> int:
    if _is_circuits(shape):
        if declared is None:
            raise ValueError(
                "A layer that is fed circuits needs `qubits=`. If this is one state, add a batch "
                "axis."
            )
        return declared
    if isinstance(shape, Mapping):
        kind, shape = _compact(shape)
        count = kind.qubit_count(tuple(shape))
    else:
        count = qubit_count(tuple(shape))
    if declared not in (None, count):
        raise ValueError(
            f"The data have the shape {list(shape)}, which is {count} qubits, but the layer is on "
            f"{declared}. Pass `qubits=` to name idle ones."
        )
    return count


def _typed(data: Any, blueprint: Blueprint) -> tuple[ops.Tensor, type[States]]:
    tensor = as_tensor(data[_key(data)] if isinstance(data, Mapping) else data)
    if _is_circuits(tensor.shape):
        return tensor, Circuits
    kind = _compact(data)[0] if isinstance(data, Mapping) else dense_kind(tuple(tensor.shape))
    if blueprint.unitaries and kind is not Densities:
        raise ValueError(
            f"Dynamics must be unitaries, [batch, 2^n, 2^n], got {list(tensor.shape)}."
        )
    if kind is Shadows:  # A model's `Input` is float32 by default. Integers have no gradient.
        tensor = ops.cast(real_tensor(tensor, "Shadows"), np.int32)
    return tensor, Unitaries if blueprint.unitaries else kind


def _reader(tensor: ops.Tensor, kind: type[States], n: int) -> Reader:
    if (carried := CARRIED.get(tensor)) is not None:
        return lambda _: carried
    return functools.partial(_read, kind, n)


def _read(kind: type[States], n: int, array: np.ndarray) -> States:
    if kind is not Shadows and array.dtype.kind not in ("OS" if kind is Circuits else "c"):
        raise TypeError(REAL_DATA.format(dtype=array.dtype))
    return Circuits(array, n) if kind is Circuits else kind(array)
