"""Datasets from graph6 files and TU-format folders."""

import os
import re
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import tensorflow as tf

from tfq_ginv.checks import integer
from tfq_ginv.datasets.graph_table import GraphTable, one_hot
from tfq_ginv.datasets.graphs import Labels, from_networkx
from tfq_ginv.datasets.text_tables import Table, read_lines
from tfq_ginv.progress import mapped

_GRAPH6 = re.compile(r"(>>graph6<<)?[?-~]+")
_REMARK = re.compile(r"#.*|>[AZ] .*|>>graph6<<")  # nauty's programs log lines with >A and >Z.
_OTHER_FORMATS = {":": "sparse6", "&": "digraph6, a directed graph"}


def from_graph6(
    path: str | os.PathLike, labels: Labels = None, *, progress: bool = True, **options: Any
) -> tf.data.Dataset:
    """The graphs of a graph6 file, one a line. The other arguments are `from_networkx`'s."""

    def read(entry: tuple[int, str]) -> nx.Graph:
        number, line = entry
        try:
            if not _GRAPH6.fullmatch(line):
                raise ValueError(_OTHER_FORMATS.get(line[0], "it has characters outside ? to ~"))
            return nx.from_graph6_bytes(line.encode())
        except (ValueError, IndexError, nx.NetworkXError) as error:
            raise ValueError(
                f"{path}, line {number}: {line[:40]!r} is not graph6 ({error})."
            ) from error

    lines = [entry for entry in read_lines(Path(path)).items() if not _REMARK.fullmatch(entry[1])]
    return from_networkx(mapped(read, lines, "Reading graphs", progress), labels, **options)


def from_tu(
    folder: str | os.PathLike,
    *,
    node_labels: bool = True,
    node_attributes: bool = True,
    edge_labels: bool = True,
    edge_weight: int | None = None,
    regression: bool = False,
    simplify: bool = False,
    num_graphs: int | None = None,
    max_nodes: int | None = None,
    pad: bool | int = True,
    dtype: str = "float32",
    progress: bool = True,
) -> tf.data.Dataset:
    """The (graph, label) pairs of a TU-format folder, in file order, as in `from_networkx`.

    Class labels become 0, 1, ... in sorted order, so -1 and 1 become 0 and 1. A graph without
    nodes keeps its place and its label, as a sample that is all padding.

    Args:
        folder: Holds NAME_A.txt, NAME_graph_indicator.txt and the optional files.
        node_labels: Use NAME_node_labels.txt, if present, as one-hot columns of "nodes".
        node_attributes: Use NAME_node_attributes.txt, if present, as further columns.
        edge_labels: Use NAME_edge_labels.txt, if present, as edge types.
        edge_weight: The column of NAME_edge_attributes.txt that weights the edges.
        regression: Take targets from NAME_graph_attributes.txt even if there are class labels.
        simplify: Drop self-loops, and accept edges that are repeated or listed in one direction.
        num_graphs: Needed only if the last graphs, and no others, have no nodes.
    """
    files = _TuFolder(Path(folder), progress)
    graph_of_node = files.table("graph_indicator", columns=1, whole=True).values[:, 0] - 1
    if graph_of_node.min() < 0:
        raise ValueError(f"{files.path('graph_indicator')} must number its graphs 1, 2, 3, ...")
    labels = _graph_labels(files, graph_of_node, num_graphs, regression)
    node_count, graph_count = len(graph_of_node), len(labels)
    node_counts = np.bincount(graph_of_node, minlength=graph_count)
    node_order = np.argsort(graph_of_node, kind="stable")
    row_in_graph = np.argsort(node_order) - (np.cumsum(node_counts) - node_counts)[graph_of_node]

    features = [np.zeros((node_count, 0))]
    if node_labels and files.has("node_labels"):
        columns = files.table("node_labels", node_count, whole=True).values.T
        features += [one_hot(column.tolist(), None, "node label") for column in columns]
    if node_attributes and files.has("node_attributes"):
        features.append(files.table("node_attributes", node_count).values)

    arcs = files.table("A", columns=2, whole=True)
    pairs = arcs.values - 1
    values = _edge_values(files, len(pairs), edge_labels, edge_weight)
    kept = _each_edge_once(arcs, pairs, values, graph_of_node, simplify)
    kept = kept[np.argsort(graph_of_node[pairs[kept, 0]], kind="stable")]
    return GraphTable(
        node_counts=node_counts,
        edge_counts=np.bincount(graph_of_node[pairs[kept, 0]], minlength=graph_count),
        edges=row_in_graph[pairs[kept]],
        edge_values=values[kept],
        node_features=np.hstack(features)[node_order],
        labels=labels,
    ).to_dataset(max_nodes, pad, dtype)


class _TuFolder:
    """The tables of one dataset. The case of a file's name does not matter."""

    def __init__(self, folder: Path, progress: bool) -> None:
        self._files, self._progress = sorted(folder.glob("[!.]*")), progress
        found = [path for path in self._files if path.name.lower().endswith("_a.txt")]
        if not found:
            raise FileNotFoundError(f"{folder} is not a folder that holds a file NAME_A.txt.")
        if len(found) > 1:
            raise ValueError(f"{folder} holds several datasets: {[path.name for path in found]}.")
        self._prefix = str(found[0])[: -len("A.txt")]

    def path(self, table: str) -> Path:
        """The table's file, or where it would be. A file that may be meant as it is an error."""
        wanted = Path(f"{self._prefix}{table}.txt")
        found = [path for path in self._files if path.name.lower() == wanted.name.lower()]
        if len(found) == 1:
            return found[0]
        first, _, second = table.partition("_")
        resembles = re.compile(rf"{first}s?[\W_]*{second[:4]}", re.IGNORECASE)
        if similar := [path.name for path in self._files if resembles.search(path.name)]:
            raise ValueError(
                f"{wanted.parent} holds {similar}, but only one file named {wanted.name} is read. "
                "Rename the right one, or move the others away."
            )
        return wanted

    def has(self, table: str) -> bool:
        return self.path(table).exists()

    def table(
        self, table: str, rows: int | None = None, *, columns: int = 0, whole: bool = False
    ) -> Table:
        return Table(self.path(table), rows, columns, whole=whole, progress=self._progress)


def _edge_values(files: _TuFolder, rows: int, typed: bool, weight_column: int | None) -> np.ndarray:
    weights = np.ones(rows)
    if weight_column is not None:
        attributes = files.table("edge_attributes", rows).values
        if weight_column not in range(attributes.shape[1]):
            raise ValueError(
                f"edge_weight={weight_column!r}, but {files.path('edge_attributes')} has the "
                f"columns 0 to {attributes.shape[1] - 1}."
            )
        weights = attributes[:, int(weight_column)]
    if not typed or not files.has("edge_labels"):
        return weights
    types = list(map(tuple, files.table("edge_labels", rows, whole=True).values.tolist()))
    return weights[:, None] * one_hot(types, None, "edge label")


def _each_edge_once(
    arcs: Table,
    pairs: np.ndarray,
    values: np.ndarray,
    graph_of_node: np.ndarray,
    simplify: bool,
) -> np.ndarray:
    """One row of NAME_A.txt for each undirected edge."""
    count = len(graph_of_node)
    outside = ((pairs < 0) | (pairs >= count)).any(axis=1)
    arcs.refuse(outside, f"nodes are numbered from 1 to {count}")
    start, end = pairs.T
    arcs.refuse(graph_of_node[start] != graph_of_node[end], "the edge joins two graphs")
    forward, backward = start * count + end, end * count + start
    if not simplify:
        arcs.refuse(start == end, "a self-loop; simplify=True drops it")
        _, arc, repeats = np.unique(forward, return_inverse=True, return_counts=True)
        arcs.refuse(repeats[arc] > 1, "repeated, as in a multigraph; simplify=True merges it")
        one_way = ~np.isin(backward, forward)
        arcs.refuse(one_way, "a directed edge; simplify=True adds its reverse")
    _, first, edge = np.unique(
        np.minimum(forward, backward), return_index=True, return_inverse=True
    )
    differs = values != values[first[edge]]
    arcs.refuse(
        (differs.any(axis=1) if values.ndim > 1 else differs) & (start != end),
        "an earlier line gives this edge another label or weight; "
        "edge_labels=False and edge_weight=None ignore them",
    )
    return first[start[first] != end[first]]


def _graph_labels(
    files: _TuFolder, graph_of_node: np.ndarray, rows: int | None, regression: bool
) -> np.ndarray:
    is_real = regression or (not files.has("graph_labels") and files.has("graph_attributes"))
    name, least = "graph_attributes" if is_real else "graph_labels", int(graph_of_node.max()) + 1
    if rows is not None:
        least = integer(rows, "num_graphs", least=least)
    elif len(np.unique(graph_of_node)) < least:
        # Where some graphs have no nodes, so may the last. Elsewhere a further row is a mistake.
        least = max(least, len(files.table(name, whole=not is_real).values))
    if is_real:
        targets = files.table(name, least).values
        return targets[:, 0] if targets.shape[1] == 1 else targets
    classes = files.table(name, least, columns=1, whole=True).values[:, 0]
    return np.unique(classes, return_inverse=True)[1]
