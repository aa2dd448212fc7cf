"""Datasets of networkx graphs."""

import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_ginv.checks import finite_reals
from tfq_ginv.datasets.graph_table import GraphTable, one_hot

Label: TypeAlias = ArrayLike | str
Labels: TypeAlias = Iterable[Label] | Callable[[nx.Graph], Label] | None
_Item: TypeAlias = tuple[int, Any, dict]  # A graph's index, a node or edge, and its attributes.

_ATLAS_SIZES = range(1, 8)
_ATLAS_LABELS = {"connected": nx.is_connected, "planar": nx.is_planar, "chordal": nx.is_chordal}


def from_networkx(
    graphs: Iterable[nx.Graph],
    labels: Labels = None,
    *,
    node_label: str | None = None,
    node_categories: Sequence[Hashable] | None = None,
    node_attributes: str | Sequence[str] = (),
    edge_weight: str | None = "weight",
    edge_type: str | None = None,
    edge_categories: Sequence[Hashable] | None = None,
    max_nodes: int | None = None,
    pad: bool | int = True,
    dtype: str = "float32",
) -> tf.data.Dataset:
    """An unbatched dataset of (graph, label), in the order given. Rows follow `graph.nodes`.

    A graph is an adjacency matrix [n, n] or [n, n, edge types]. With node features or graphs of
    different sizes it is a dict of "adjacency", "mask" [n] and, with features, "nodes" [n, f].
    A row of padding is false in the mask, and has -1 on the matrix's diagonal.

    Args:
        graphs: Undirected graphs without self-loops or parallel edges.
        labels: One for each graph, or a function of a graph. Numbers and arrays keep their values;
            strings become indices in sorted order. Without labels the dataset holds only graphs.
        node_label: The node attribute whose one-hot code makes the first columns of "nodes".
        node_categories: Its values in column order; by default those that occur, sorted.
        node_attributes: Node attributes, numbers or vectors, that make the other columns.
        edge_weight: The edge attribute that fills the matrix. With None, or where an edge has no
            "weight", the entry is 1.
        edge_type: The edge attribute that picks the index on the matrix's last axis.
        edge_categories: Its values in index order; by default those that occur, sorted.
        max_nodes: Leaves out larger graphs.
        pad: True pads to the largest graph, for `.batch()`; a number pads to that many nodes;
            False keeps each graph's size, for `.padded_batch()`.
        dtype: "float32" or "float64".

    >>> dataset = from_networkx([nx.path_graph(3), nx.cycle_graph(4)], nx.is_tree)
    >>> inputs, labels = next(iter(dataset.batch(2)))
    >>> inputs["adjacency"].shape.as_list(), labels.numpy().tolist()
    ([2, 4, 4], [1, 0])
    """
    graphs = _simple_graphs(graphs)
    nodes = _with_graph_index(graph.nodes for graph in graphs)
    edges = _with_graph_index(graph.edges for graph in graphs)

    features = [np.zeros((len(nodes), 0))]
    if node_label is not None:
        features.append(one_hot(_attribute(nodes, node_label), node_categories, "node label"))
    for name in [node_attributes] if isinstance(node_attributes, str) else node_attributes:
        values = _finite(_attribute(nodes, name), f"The node attribute {name!r}")
        features.append(values.reshape(len(nodes), -1))

    if edge_weight in (None, "weight"):
        weights = [data.get(edge_weight, 1.0) for _, _, data in edges]
    else:
        weights = _attribute(edges, str(edge_weight))
    edge_values = _finite(weights, f"The edge weight {edge_weight!r}")
    if edge_values.ndim > 1:
        raise ValueError(f"The edge weight {edge_weight!r} must be one number an edge.")
    if edge_type is not None:
        types = one_hot(_attribute(edges, edge_type), edge_categories, "edge type")
        edge_values = edge_values[:, None] * types

    rows = [{node: row for row, node in enumerate(graph)} for graph in graphs]
    return GraphTable(
        node_counts=np.array([len(graph) for graph in graphs]),
        edge_counts=np.array([graph.number_of_edges() for graph in graphs]),
        edges=np.reshape([(rows[at][u], rows[at][v]) for at, (u, v), _ in edges], (-1, 2)),
        edge_values=edge_values,
        node_features=np.hstack(features),
        labels=_label_array(labels, graphs),
    ).to_dataset(max_nodes, pad, dtype)


def atlas(
    n: int | Iterable[int] = 7,
    label: str | Callable[[nx.Graph], Label] = "connected",
    *,
    seed: int = 0,
    **options: Any,
) -> tf.data.Dataset:
    """Every graph on `n` nodes, once up to isomorphism, from the atlas in networkx.

    The order is shuffled once, so `take` and `skip` give splits that share no graph.

    Args:
        n: A size from 1 to 7, or several. There are 1,044 graphs on 7 nodes.
        label: "connected", "planar", "chordal" or a function of a graph.
        seed: Fixes the order.
        **options: `pad` and `dtype`, as in `from_networkx`.

    >>> len(atlas(5, "planar"))
    34
    """
    sizes = set(n) if isinstance(n, Iterable) else {n}
    if not sizes or not sizes <= set(_ATLAS_SIZES):
        raise ValueError(f"The atlas has graphs of 1 to 7 nodes, got n={n}.")
    if not callable(label) and label not in _ATLAS_LABELS:
        raise ValueError(f"label must be a function or in {list(_ATLAS_LABELS)}, got {label!r}.")
    graphs = [graph for graph in nx.graph_atlas_g() if len(graph) in sizes]
    shuffled = [graphs[index] for index in np.random.default_rng(seed).permutation(len(graphs))]
    return from_networkx(shuffled, label if callable(label) else _ATLAS_LABELS[label], **options)


def _simple_graphs(graphs: Iterable[nx.Graph]) -> list[nx.Graph]:
    if isinstance(graphs, nx.Graph):
        raise TypeError("graphs must be a list of graphs: pass [graph] for one.")
    graphs = list(graphs)
    if not graphs:
        raise ValueError("There are no graphs.")
    for index, graph in enumerate(graphs):
        if not isinstance(graph, nx.Graph):
            raise TypeError(f"Graph {index} must be a networkx.Graph, got {type(graph).__name__}.")
        if graph.is_directed():
            raise ValueError(f"Graph {index} is directed. Convert it with graph.to_undirected().")
        if graph.is_multigraph():
            raise ValueError(f"Graph {index} is a multigraph. Convert it with networkx.Graph().")
        if loops := list(nx.nodes_with_selfloops(graph)):
            raise ValueError(
                f"Graph {index} has a self-loop at node {loops[0]!r}. Remove it, or make it a "
                "node attribute."
            )
    if not any(map(len, graphs)):
        raise ValueError("The graphs have no nodes.")
    return graphs


def _with_graph_index(views: Iterable[Mapping]) -> list[_Item]:
    return [(index, item, data) for index, view in enumerate(views) for item, data in view.items()]


def _attribute(items: list[_Item], name: str) -> list[Any]:
    for graph, item, data in items:
        if name not in data:
            raise ValueError(f"{item!r} of graph {graph} has no attribute {name!r}.")
    return [data[name] for _, _, data in items]


def _finite(values: list[Any], role: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{role} must have the same shape everywhere.") from error
    finite_reals(array, role)
    return array


def _label_array(labels: Labels, graphs: list[nx.Graph]) -> np.ndarray | None:
    if labels is None:
        return None
    if isinstance(labels, str | dict | set | numbers.Number):
        raise TypeError(f"labels must be a sequence or a function of a graph, got {labels!r:.60}.")
    values = [labels(graph) for graph in graphs] if callable(labels) else list(labels)
    if len(values) != len(graphs):
        raise ValueError(f"Got {len(graphs)} graphs but {len(values)} labels.")
    if all(isinstance(value, str) for value in values):
        return np.unique(np.array(values), return_inverse=True)[1]
    return _finite(values, "labels")
