"""The kinds of input that quantum layers take, and how each reaches a backend."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfq_ginv.backends.graphs.batches import GraphEvaluator
from tfq_ginv.backends.graphs.cones import Reach
from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.engine import qubit_count
from tfq_ginv.layers.bridges.tensorflow import is_watched
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator

Shape = tuple[int | None, ...]


def is_list(structure: Any) -> bool:
    """Whether this is several tensors or several shapes, and not one."""
    several = isinstance(structure, list | tuple) and len(structure) > 0
    return several and not (structure[0] is None or isinstance(structure[0], int | float))


def is_dicke(inputs: Any) -> bool:
    return isinstance(inputs[0] if is_list(inputs) else inputs, Mapping)


def map_shapes(function: Callable[[Any], Any], shapes: Any) -> Any:
    """Applies `function` to a shape, or to each in a list or dict of them."""
    if isinstance(shapes, Mapping):
        return {key: function(shape) for key, shape in shapes.items()}
    return (
        [map_shapes(function, shape) for shape in shapes] if is_list(shapes) else function(shapes)
    )


def _real(value: Any, what: str) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype.is_complex or tensor.dtype == tf.string:
        raise TypeError(f"{what} must be real numbers, but got {tensor.dtype.name}.")
    return tensor if tensor.dtype in (tf.float32, tf.float64) else tf.cast(tensor, tf.float32)


class Feed:
    """Quantum data, or `features` real columns, or both as [quantum_data, features]."""

    def __init__(self, features: int = 0) -> None:
        self.features = features

    def split(self, inputs: Any) -> tuple[Any, Any]:
        """The quantum data and the features of some tensors or shapes; None for what is absent."""
        parts = list(inputs) if is_list(inputs) else [inputs]
        for place, part in enumerate(parts):
            if isinstance(part, Mapping):
                if set(part) != {"dicke"} or place or (self.features and len(parts) == 1):
                    raise ValueError(
                        "The only dict that this layer takes is {'dicke': amplitudes}, as its "
                        f"quantum data, but got the keys {sorted(part)}."
                    )
                parts[place] = part["dicke"]
        if len(parts) == 1:
            return (None, parts[0]) if self.features else (parts[0], None)
        if len(parts) > 2 or not self.features:
            expected = "features, or [quantum_data, features]" if self.features else "one input"
            raise ValueError(
                f"This layer takes {expected}, but got a list of {len(parts)}. To make one tensor "
                "of circuits, use tfq_ginv.datasets.to_tensor."
            )
        return parts[0], parts[1]

    def size(self, shapes: Any, declared: int | None) -> int | None:
        """Checks the shapes, and gives the number of qubits. The layer may have `declared` it."""
        data, features = self.split(shapes)
        if features is not None and tuple(features)[1:] not in ((self.features,), (None,)):
            raise ValueError(
                f"The features must have the shape [batch, {self.features}], but have "
                f"{list(features)}. To give quantum data too, pass [quantum_data, features]."
            )
        if data is None:
            return declared
        if is_dicke(shapes):
            if len(data) != 2 or (data[1] or 0) < 2:
                raise ValueError(f"Dicke amplitudes must be [batch, n + 1], but are {list(data)}.")
        elif len(data) == 1:
            if declared is None:
                raise ValueError(
                    "A layer that is fed circuits needs `qubits=`. If this is one state, add a "
                    "batch axis."
                )
            return declared
        count = data[1] - 1 if is_dicke(shapes) else qubit_count(tuple(data))
        if declared not in (None, count):
            raise ValueError(
                f"The data have the shape {list(data)}, which is {count} qubits, but the layer is "
                f"on {declared}. Pass `qubits=` to name idle ones."
            )
        return count

    def operands(self, inputs: Any) -> dict[str, tf.Tensor]:
        data, features = self.split(inputs)
        name = "dicke" if is_dicke(inputs) else "data"
        operands = {} if data is None else {name: tf.convert_to_tensor(data)}
        if features is not None:
            operands["features"] = _real(features, "Features")
        return operands

    def evaluator(self, sized: Callable[[Any], Evaluator], size: int | None) -> Evaluator:
        """The evaluator of `operands`, from those for each number of qubits."""
        return sized(size)

    def output_shape(
        self, operands: Mapping[str, tf.Tensor], blueprint: Blueprint, mixed: bool
    ) -> Shape:
        batch = next(iter(operands.values())).shape[0]
        if blueprint.readout is not None:
            return batch, sum(blueprint.widths)
        if "dicke" in operands:
            return batch, len(blueprint.qubits) + 1
        rank = operands["data"].shape.rank if "data" in operands else 2
        is_density = rank == 3 or (rank == 1 and mixed)
        return batch, *[1 << len(blueprint.qubits)] * (2 if is_density else 1)

    def wrap(
        self, outputs: tf.Tensor, operands: Mapping[str, tf.Tensor], blueprint: Blueprint
    ) -> Any:
        """The outputs in the form that a next layer takes."""
        return {"dicke": outputs} if "dicke" in operands and blueprint.readout is None else outputs


class GraphFeed(Feed):
    """An adjacency matrix, or {"adjacency", "nodes", "mask"}. See `GraphEvaluator`."""

    def __init__(
        self, channels: Callable[[], int], reach: Callable[[], Reach], any_size: bool
    ) -> None:
        super().__init__()
        self._channels, self._reach, self._any_size = channels, reach, any_size
        self.edge_types = self.node_features = 0

    def split(self, inputs: Any) -> tuple[Any, Any]:
        graph = dict(inputs) if isinstance(inputs, Mapping) else {"adjacency": inputs}
        if is_list(inputs) or not {"adjacency"} <= set(graph) <= {"adjacency", "nodes", "mask"}:
            raise ValueError(
                "A graph is an adjacency matrix, or a dict with 'adjacency' and optionally "
                f"'nodes' and 'mask', but got {'a list' if is_list(inputs) else sorted(graph)}. "
                "For networkx graphs, use tfq_ginv.datasets.from_networkx."
            )
        return None, graph

    def size(self, shapes: Any, declared: int | None) -> int | None:
        graph = self.split(shapes)[1]
        adjacency, nodes = tuple(graph["adjacency"]), tuple(graph.get("nodes", (None, None, 0)))
        sides = set(adjacency[1:3]) - {None}
        if len(adjacency) not in (3, 4) or len(sides) > 1 or None in adjacency[3:]:
            raise ValueError(
                "The adjacency must have the shape [batch, n, n] or [batch, n, n, edge types], "
                f"but has {list(adjacency)}."
            )
        if len(nodes) != 3 or nodes[2] is None:
            raise ValueError(f"Node features must be [batch, n, f], but are {list(nodes)}.")
        widths = (*adjacency, 1)[3], nodes[2]
        if self.edge_types and widths != (self.edge_types, self.node_features):
            raise ValueError(
                f"The layer was built for {self.edge_types} edge types and {self.node_features} "
                f"node features, but got {widths[0]} and {widths[1]}. Convert all graphs with the "
                "same `edge_categories` and `node_categories`."
            )
        self.edge_types, self.node_features = widths
        if self._any_size:
            return None
        if not sides or declared not in (None, *sides):
            raise ValueError(
                "A graph layer that is untied or outputs states needs one fixed number of nodes, "
                f"but got the shape {list(adjacency)}. Pad the graphs to one size."
            )
        return sides.pop()

    def operands(self, inputs: Any) -> dict[str, tf.Tensor]:
        graph = self.split(inputs)[1]
        adjacency = _real(graph["adjacency"], "The adjacency")
        operands = {"adjacency": adjacency if adjacency.shape.rank == 4 else adjacency[..., None]}
        if "nodes" in graph:
            operands["nodes"] = _real(graph["nodes"], "Node features")
        if "mask" in graph:
            operands["mask"] = tf.cast(graph["mask"], tf.bool)
        if is_watched(adjacency):
            operands["uncut"] = tf.constant(True)
        return operands

    def evaluator(self, sized: Callable[[Any], Evaluator], size: int | None) -> Evaluator:
        # Shots and noise are defined on the whole graph's circuit, so only exact runs are cut.
        may_cut = self._any_size and type(sized(size)) is NativeEvaluator
        reach = self._reach() if may_cut else None
        return GraphEvaluator(sized, self._channels(), self._any_size, reach)

    def output_shape(
        self, operands: Mapping[str, tf.Tensor], blueprint: Blueprint, mixed: bool
    ) -> Shape:
        if self._channels():
            return *operands["adjacency"].shape[:3], self._channels()
        return super().output_shape(operands, blueprint, mixed)
