import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv.datasets.graph_files import from_graph6, from_tu
from tfq_ginv.datasets.graphs import atlas, from_networkx

# A path 1-3-4 and a single edge 2-5 beside the isolated node 6, with their nodes interleaved.
TU = {
    "A": "1, 3\n3, 1\n2, 5\n5, 2\n3, 4\n4, 3\n",
    "graph_indicator": "1\n2\n1\n1\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "graph_attributes": "0.25\n4\n",
    "node_labels": "7\n3\n3\n7\n7\n3\n",
    "node_attributes": "0.5\n1.5\n2.5\n3.5\n4.5\n5.5\n",
    "edge_labels": "0\n0\n1\n1\n1\n1\n",
    "edge_attributes": "9, 2\n9, 2\n9, 3\n9, 3\n9, 4\n9, 4\n",
}


def whole(dataset):
    return next(dataset.batch(len(dataset)).as_numpy_iterator())


def write_tu(folder, **changes):
    for table, text in {**TU, **changes}.items():
        if text is not None:
            (folder / f"TOY_{table}.txt").write_bytes(text.encode())
    return folder


def molecule():
    graph = nx.Graph()
    graph.add_node("o", element="O", charge=-1.0, place=[0, 1])
    graph.add_node("c", element="C", charge=0.5, place=[2, 3])
    graph.add_node("h", element="H", charge=0.0, place=[4, 5])
    graph.add_edge("c", "o", bond="double", weight=1.5)
    graph.add_edge("c", "h", bond="single")
    return graph


@settings(max_examples=10)
@given(st.lists(st.integers(1, 6), min_size=2, max_size=5).filter(lambda n: len(set(n)) > 1))
def test_both_ways_to_batch_match_networkx(sizes):
    graphs = [nx.gnp_random_graph(size, 0.5, seed) for seed, size in enumerate(sizes)]
    padded = from_networkx(graphs, sizes).batch(len(sizes))
    unpadded = from_networkx(graphs, sizes, pad=False).padded_batch(len(sizes))
    for dataset, mark in (padded, -1), (unpadded, 0):
        [(inputs, labels)] = dataset.as_numpy_iterator()
        assert labels.tolist() == inputs["mask"].sum(axis=1).tolist() == sizes
        for graph, adjacency in zip(graphs, inputs["adjacency"], strict=True):
            expected = np.pad(nx.to_numpy_array(graph), (0, max(sizes) - len(graph)))
            np.fill_diagonal(expected[len(graph) :, len(graph) :], mark)
            np.testing.assert_array_equal(adjacency, expected)


def test_equal_sizes_give_plain_matrices():
    dataset = from_networkx([nx.empty_graph(3)] * 2, dtype="float64")
    assert dataset.element_spec.shape == [3, 3]
    np.testing.assert_array_equal(whole(dataset), np.zeros((2, 3, 3)), strict=True)


def test_features_weights_and_types():
    dataset = from_networkx(
        [molecule()],
        [[0.5, 2]],
        node_label="element",
        node_categories="CHNO",
        node_attributes=["charge", "place"],
        edge_type="bond",
        pad=4,
    )
    assert {key: spec.shape for key, spec in dataset.element_spec[0].items()} == {
        "adjacency": [4, 4, 2],
        "nodes": [4, 7],
        "mask": [4],
    }
    inputs, label = next(dataset.as_numpy_iterator())
    assert inputs["nodes"].tolist() == [
        [0, 0, 0, 1, -1, 0, 1],
        [1, 0, 0, 0, 0.5, 2, 3],
        [0, 1, 0, 0, 0, 4, 5],
        [0] * 7,
    ]
    assert inputs["adjacency"][1].tolist() == [[1.5, 0], [0, 0], [0, 1], [0, 0]]
    assert inputs["adjacency"][3].tolist() == [[0, 0], [0, 0], [0, 0], [-1, -1]]
    assert label.tolist() == [0.5, 2]
    assert whole(from_networkx([molecule()], edge_weight=None)).max() == 1


def test_max_nodes_drops_graphs_with_their_labels():
    graphs = [nx.path_graph(3), nx.path_graph(9), nx.cycle_graph(3)]
    adjacency, labels = whole(from_networkx(graphs, ["tree", "tree", "ring"], max_nodes=5))
    assert adjacency.sum(axis=(1, 2)).tolist() == [4, 6]
    assert labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([nx.DiGraph([(0, 1)])], {}, "directed"),
        ([nx.MultiGraph([(0, 1)])], {}, "multigraph"),
        ([molecule(), nx.Graph([(4, 4)])], {}, "Graph 1 has a self-loop at node 4"),
        ([nx.Graph()], {}, "no nodes"),
        ([], {}, "no graphs"),
        (molecule(), {}, "list of graphs"),
        ([np.eye(2)], {}, "networkx.Graph"),
        ([nx.Graph([(0, 1, {"weight": np.nan})])], {}, "finite"),
        ([nx.Graph([(0, 1, {"weight": 1j})])], {}, "real"),
        ([molecule()], {"labels": [0, 1]}, "1 graphs but 2 labels"),
        ([molecule()], {"labels": [None]}, "labels must hold"),
        ([molecule()], {"labels": {0: 1}}, "sequence"),
        ([molecule()], {"edge_weight": "length"}, "no attribute 'length'"),
        ([molecule()], {"node_attributes": "element"}, "real numbers"),
        ([molecule()], {"node_label": "element", "node_categories": "CH"}, "'O' is not"),
        ([molecule()], {"max_nodes": 2}, "smallest has 3"),
        ([molecule()], {"pad": 2}, "3 nodes"),
        ([molecule()], {"dtype": "int32"}, "dtype"),
    ],
)
def test_bad_graphs_are_refused(graphs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_networkx(graphs, **options)


@pytest.mark.parametrize(
    ("label", "count"), [("connected", 853), ("planar", 822), ("chordal", 393)]
)
def test_atlas_has_the_known_counts(label, count):
    adjacency, labels = whole(atlas(7, label))
    assert adjacency.shape == (1044, 7, 7)
    assert labels.sum() == count
    assert labels[:500].mean() == pytest.approx(labels[500:].mean(), abs=0.1)


def test_atlas_options():
    inputs, labels = whole(atlas([3, 4], nx.number_of_edges, seed=1))
    np.testing.assert_array_equal((inputs["adjacency"] > 0).sum(axis=(1, 2)), 2 * labels)
    assert len(labels) == 4 + 11
    with pytest.raises(ValueError, match="1 to 7"):
        atlas(8)
    with pytest.raises(ValueError, match="planar"):
        atlas(label="round")


def test_graph6(tmp_path):
    path = tmp_path / "graphs.g6"
    path.write_bytes(b"\xef\xbb\xbf>A geng\n>>graph6<<Bw\r\n\r\n# a path\n Bg \r\n>Z 2 graphs")
    adjacency, labels = whole(from_graph6(path, [4, 5]))
    assert adjacency.sum(axis=2).tolist() == [[2, 2, 2], [1, 2, 1]]
    assert labels.tolist() == [4, 5]
    for line, reason in [("B0", "characters"), ("Bww", "bits"), (":Fa@x^", "sparse6"), ("~", "")]:
        path.write_text(f"Bw\n{line}")
        with pytest.raises(ValueError, match=f"line 2.*not graph6.*{reason}"):
            from_graph6(path)
    path.write_text("Bw", encoding="utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        from_graph6(path)


@pytest.mark.parametrize(
    "edges",
    [
        TU["A"],
        "\ufeff" + TU["A"].replace("\n", "\r\n\r\n"),
        TU["A"].replace(", ", "\t").strip(),
        TU["A"].replace(", ", ".0;"),
        TU["A"].replace(", ", "   "),
        TU["A"].replace("\n", ",\n") + ",,\n",
        'sep=,\nToy graphs 2\n""\n# Exported: 1, 2\nnode1,node2\n' + TU["A"],
    ],
    ids=["plain", "windows", "tabs", "semicolons", "spaces", "spreadsheet", "titles"],
)
def test_tu_folder(tmp_path, edges):
    inputs, labels = whole(from_tu(write_tu(tmp_path, A=edges), edge_weight=1))
    assert labels.tolist() == [1, 0]
    assert inputs["nodes"].tolist() == [
        [[0, 1, 0.5], [1, 0, 2.5], [0, 1, 3.5]],
        [[1, 0, 1.5], [0, 1, 4.5], [1, 0, 5.5]],
    ]
    expected = np.zeros((2, 3, 3, 2))
    expected[0, 0, 1, 0], expected[0, 1, 2, 1], expected[1, 0, 1, 1] = 2, 4, 3
    np.testing.assert_array_equal(inputs["adjacency"], expected + expected.swapaxes(1, 2))
    assert inputs["mask"].all()


def test_tu_names_in_any_case(tmp_path):
    expected = whole(from_tu(write_tu(tmp_path), edge_weight=1))
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(path.name.swapcase().title()))
    np.testing.assert_equal(whole(from_tu(tmp_path, edge_weight=1)), expected)


@pytest.mark.parametrize(
    "name", ["TOY_node_label.txt", "TOY_node_labels.txt.txt", "node labels.csv", "TOY_NodeLabels"]
)
def test_a_misnamed_tu_file_is_not_passed_over(tmp_path, name):
    (write_tu(tmp_path) / "TOY_node_labels.txt").rename(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}.*TOY_node_labels.txt"):
        from_tu(tmp_path)
    assert whole(from_tu(tmp_path, node_labels=False))[0]["nodes"].shape == (2, 3, 1)


@pytest.mark.parametrize(
    ("last", "options", "sizes"),
    [
        (3, {}, [3, 0, 3]),
        (3, {"pad": False}, [3, 0, 3, 0]),
        (2, {"num_graphs": 3}, [3, 3, 0]),
    ],
)
def test_tu_graphs_without_nodes_keep_their_labels(tmp_path, last, options, sizes):
    indicator, labels = TU["graph_indicator"].replace("2", str(last)), "5678"[: len(sizes)]
    write_tu(tmp_path, graph_indicator=indicator, graph_labels="\n".join(labels))
    inputs, classes = next(from_tu(tmp_path, **options).padded_batch(9).as_numpy_iterator())
    assert classes.tolist() == list(range(len(sizes)))
    assert inputs["mask"].sum(axis=1).tolist() == sizes
    assert inputs["nodes"][last - 1, :, 2].tolist() == [1.5, 4.5, 5.5]
    assert np.argwhere(inputs["adjacency"][last - 1] > 0).tolist() == [[0, 1, 1], [1, 0, 1]]


def test_an_empty_graph_among_others(tmp_path):
    (tmp_path / "two.g6").write_text("?\nBw\n")
    assert whole(from_graph6(tmp_path / "two.g6"))["mask"].sum(axis=1).tolist() == [0, 3]


def test_tu_decimal_commas_and_typeset_minus_signs(tmp_path):
    write_tu(tmp_path, graph_attributes="gap;energy\n0,25;1,500\n\u22124;2\n")
    assert whole(from_tu(tmp_path, regression=True))[1].tolist() == [[0.25, 1.5], [-4, 2]]


def test_tu_structure_only_with_regression_and_simplify(tmp_path):
    write_tu(tmp_path, A="1, 3\n1, 3\n4, 3\n6, 6\n")
    options = {"node_labels": False, "node_attributes": False, "edge_labels": False}
    adjacency, targets = whole(from_tu(tmp_path, regression=True, simplify=True, **options))
    assert adjacency.sum(axis=2).tolist() == [[1, 2, 1], [0, 0, 0]]
    assert targets.tolist() == [0.25, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": None}, "NAME_A.txt"),
        ({"B_A": "1, 2"}, "several datasets"),
        ({"graph_labels": None, "graph_attributes": None}, "graph_labels"),
        ({"A": ""}, "A.txt is empty"),
        ({"A": "n/a, 3\n" + TU["A"]}, "line 1.*'n/a, 3'"),
        ({"graph_labels": "n/a\n1"}, "1 rows of numbers below line 1 .'n/a'"),
        ({"node_attributes": TU["node_attributes"].replace(".", ",")}, "line 1.*one number or two"),
        ({"node_attributes": "1,500;2\n" * 6}, "line 1.*written as 1234.5"),
        ({"node_attributes": ",x\n" + "".join(f"{k},0.5\n" for k in range(6))}, "numbers the rows"),
        ({"A": TU["A"].replace("4, 3", "4, 4")}, "line 6.*self-loop"),
        ({"A": TU["A"].replace("4, 3", "4, 1")}, "line 5.*directed"),
        ({"A": TU["A"].replace("4, 3", "3, 4")}, "line 5.*multigraph"),
        ({"A": TU["A"].replace("4, 3", "4, 2")}, "line 6.*two graphs"),
        ({"A": TU["A"].replace("4, 3", "4, 0")}, "line 6.*from 1 to 6"),
        ({"edge_labels": "0\n1\n1\n1\n1\n1"}, "line 2.*another label"),
        ({"graph_indicator": "0\n1\n0\n0\n1\n1"}, "number its graphs"),
        ({"graph_labels": "1"}, "1 rows.*2"),
        ({"graph_labels": "0\n1\n1"}, "3 rows.*2"),
        ({"graph_indicator": TU["graph_indicator"].replace("2", "1" + "0" * 12)}, "2 rows"),
        ({"graph_labels": "1\n\n0.5"}, "line 3.*whole numbers"),
        ({"node_attributes": TU["node_attributes"].replace("2.5", "nan")}, "line 3.*finite"),
    ],
)
def test_bad_tu_folders_are_refused(tmp_path, changes, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        from_tu(write_tu(tmp_path, **changes))
