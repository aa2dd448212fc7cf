"""Damaged files give a clear error or valid data. TFQ_GINV_QUICK=1 tries fewer of them."""

import collections
import copy
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tfq_ginv as tg

pytestmark = pytest.mark.slow

TRIALS = 25 if os.environ.get("TFQ_GINV_QUICK") == "1" else 1000
SAVED = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("fixtures/*/*.keras"))}
JUNK = [
    None,
    True,
    -1,
    0,
    3,
    0.5,
    float("nan"),
    "",
    "x",
    [],
    {},
    [[]],
    [1, "a"],
    "open('ran', 'w')",
]
TU_FILES = {
    "A": b"1, 2\n2, 1\n3, 4\n4, 3\n",
    "graph_indicator": b"1\n1\n2\n2\n2\n",
    "graph_labels": b"1\n-1\n",
    "node_labels": b"0\n1\n0\n2\n1\n",
    "node_attributes": b"0.5, 1\n1e-3, 2\n0, 0\n1, 1\n2, 2\n",
    "edge_labels": b"0\n0\n1\n1\n",
}


def places(tree):
    """Each (container, key) in nested lists and dicts."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places(tree[key])


def damaged_tree(tree, rng):
    tree = copy.deepcopy(tree)
    everywhere = list(places(tree))
    (container, key), (other, other_key) = rng.choices(everywhere, k=2)
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = copy.deepcopy(rng.choice([rng.choice(JUNK), other[other_key]]))
    return tree


def damaged_bytes(data, rng):
    start = rng.randrange(len(data))
    junk = [b"", b"\n", b",", b"-", b"0", b"9" * 12, b"nan", b"~~", rng.randbytes(2)]
    return data[:start] + rng.choice(junk) + data[start + rng.randrange(4) :]


def fuzz(attempt, errors):
    """Runs `attempt(rng)` many times. Some must be refused, and only with `errors`."""
    refused, others = 0, collections.defaultdict(list)
    for seed in range(TRIALS):
        try:
            attempt(random.Random(seed))
        except errors:
            refused += 1
        except Exception as error:
            others[repr(error)[:200]].append(seed)
    assert not others, list(others)
    assert refused


def check_graphs(dataset):
    for graph, _ in dataset.as_numpy_iterator():
        parts = graph if isinstance(graph, dict) else {"adjacency": graph}
        assert all(np.isfinite(part).all() for part in parts.values())
        assert np.array_equal(parts["adjacency"], parts["adjacency"].swapaxes(0, 1))


@pytest.mark.parametrize("name", SAVED)
def test_from_config(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(SAVED[name]) as archive:
        config = json.loads(archive.read("config.json"))["config"]["layers"][-1]["config"]
    layer_class, arguments = getattr(tg.layers, name), json.loads(config["arguments"])
    layer_class.from_config(config)

    def attempt(rng):
        layer_class.from_config(config | {"arguments": json.dumps(damaged_tree(arguments, rng))})

    fuzz(attempt, (ValueError, TypeError))
    assert not list(tmp_path.iterdir())


def test_circuit_bytes():
    data = tg.serialization.circuit_to_bytes(tg.circuits.equivariant(tg.groups.Cyclic(3), 1))
    fuzz(lambda rng: tg.serialization.circuit_from_bytes(damaged_bytes(data, rng)), ValueError)


def test_graph6_files(tmp_path):
    def attempt(rng):
        path = tmp_path / "graphs.g6"
        path.write_bytes(damaged_bytes(b">>graph6<<Bw\nDQc\nC~\n", rng))
        check_graphs(tg.datasets.from_graph6(path, len))

    fuzz(attempt, ValueError)


def test_tu_folders(tmp_path):
    def attempt(rng):
        victim = rng.choice(list(TU_FILES))
        for name, data in TU_FILES.items():
            path = tmp_path / f"SET_{name}.txt"
            path.write_bytes(damaged_bytes(data, rng) if name == victim else data)
        check_graphs(tg.datasets.from_tu(tmp_path))

    fuzz(attempt, ValueError)
