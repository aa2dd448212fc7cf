"""Many graphs in flat arrays, and their conversion to tf.data."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.checks import one_of


@dataclasses.dataclass(frozen=True)
class GraphTable:
    """Simple undirected graphs, one after the other, in O(nodes + edges) memory."""

    node_counts: np.ndarray  # [graphs]
    edge_counts: np.ndarray  # [graphs]
    edges: np.ndarray  # [edges, 2]: each edge once, with node indices within its graph
    edge_values: np.ndarray  # [edges] or [edges, edge types]
    node_features: np.ndarray  # [nodes, features], possibly with no features
    labels: np.ndarray | None  # [graphs, ...]

    def to_dataset(self, max_nodes: int | None, pad: bool | int, dtype: str) -> tf.data.Dataset:
        """Dense samples, each built when it is read. See `from_networkx` for the arguments."""
        one_of(dtype, "dtype", ["float32", "float64"])
        kept = np.flatnonzero(self.node_counts <= (np.inf if max_nodes is None else max_nodes))
        if not kept.size:
            raise ValueError(
                f"No graph has at most max_nodes={max_nodes} nodes: the smallest has "
                f"{self.node_counts.min()}."
            )
        smallest, largest = int(self.node_counts[kept].min()), int(self.node_counts[kept].max())
        size: int | None = largest
        if not isinstance(pad, bool):
            if pad < largest:
                raise ValueError(
                    f"pad={pad}, but a graph has {largest} nodes. max_nodes={pad} leaves it out."
                )
            size = pad
        elif not pad and smallest < largest:
            size = None
        has_features = self.node_features.shape[1] > 0
        has_types = self.edge_values.ndim > 1
        plain = isinstance(pad, bool) and smallest == largest and not has_features

        edges = _per_graph(self.edges, self.edge_counts, "int64")
        edge_values = _per_graph(self.edge_values, self.edge_counts, dtype)
        node_features = _per_graph(self.node_features, self.node_counts, dtype)
        node_counts = tf.constant(self.node_counts, tf.int64)

        def sample(graph: tf.Tensor) -> tf.Tensor | dict[str, tf.Tensor]:
            count = node_counts[graph]
            rows: tf.Tensor | int = count if size is None else size
            pairs, values = edges(graph), edge_values(graph)
            shape = [rows, rows, *values.shape[1:]]
            adjacency = tf.scatter_nd(pairs, values, shape)
            adjacency += tf.scatter_nd(tf.reverse(pairs, [1]), values, shape)
            if plain:
                return adjacency
            mask = tf.ensure_shape(tf.sequence_mask(count, rows), [size])
            # The matrix marks its own padding too, since a model or a map can drop the mask.
            marks = tf.linalg.diag(tf.cast(mask, dtype) - 1)
            adjacency += marks[..., None] if has_types else marks
            inputs = {"adjacency": adjacency, "mask": mask}
            if has_features:
                nodes = tf.pad(node_features(graph), [[0, rows - count], [0, 0]])
                inputs["nodes"] = tf.ensure_shape(nodes, [size, self.node_features.shape[1]])
            return inputs

        # There is no control flow on tensors, so AutoGraph would only cost time.
        as_written = tf.autograph.experimental.do_not_convert
        if self.labels is None:
            return tf.data.Dataset.from_tensor_slices(kept).map(as_written(sample))
        labels = self.labels[kept].astype(dtype if self.labels.dtype.kind == "f" else np.int64)
        samples = tf.data.Dataset.from_tensor_slices((kept, labels))
        return samples.map(as_written(lambda graph, label: (sample(graph), label)))


def one_hot(values: Sequence[Any], categories: Sequence[Hashable] | None, role: str) -> np.ndarray:
    """[len(values), len(categories)]; the categories default to the sorted distinct values."""
    if categories is None:
        try:
            categories = sorted(set(values))
        except TypeError as error:
            raise ValueError(f"Each {role} must be hashable and comparable: {error}.") from error
    columns = {category: column for column, category in enumerate(categories)}
    if unknown := [value for value in values if value not in columns or value != value]:
        raise ValueError(f"The {role} {unknown[0]!r} is not a category among {list(categories)}.")
    encoded = np.zeros((len(values), len(categories)))
    encoded[np.arange(len(values)), [columns[value] for value in values]] = 1
    return encoded


def _per_graph(
    rows: np.ndarray, counts: np.ndarray, dtype: str
) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function from a graph's index to its run of rows."""
    table, bounds = tf.constant(rows.astype(dtype)), tf.constant(np.cumsum([0, *counts]))
    return lambda graph: table[bounds[graph] : bounds[graph + 1]]
