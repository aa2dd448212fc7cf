"""The manual names only what exists, and leaves nothing out."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest

import tfq_ginv

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md"))}


def test_every_function_in_the_papers_table_exists():
    names = re.findall(r"`tg\.([\w.]+)`", PAGES["papers.md"])
    assert names
    assert all(callable(operator.attrgetter(name)(tfq_ginv)) for name in names)


def test_every_test_in_the_papers_table_exists():
    tests = re.findall(r"`([\w/]+\.py)::(\w+)`", PAGES["papers.md"])
    assert len(tests) == PAGES["papers.md"].count("::") > 0
    for path, name in tests:
        assert f"def {name}(" in (ROOT / "tests" / path).read_text("utf-8")


@pytest.mark.parametrize(
    ("paper", "kind", "count"),
    [
        *((1, *case) for case in [("Eq.", 78), ("Thm.", 9), ("Prop.", 4), ("Def.", 7)]),
        *((1, *case) for case in [("Lemma", 2), ("Class", 3)]),
        *((2, *case) for case in [("Eq.", 9), ("Fig.", 4)]),
    ],
)
def test_the_papers_table_has_every_numbered_result(paper, kind, count):
    places = re.findall(r"^\| (.*?) \|", PAGES["papers.md"].split("\n## ")[paper], re.MULTILINE)
    listed = " ".join(re.findall(re.escape(kind) + r" ([\d, -]+)", ";".join(places)))
    spans = re.findall(r"(\d+)(?:-(\d+))?", listed)
    found = {number for low, high in spans for number in range(int(low), int(high or low) + 1)}
    assert found == set(range(1, count + 1))


def test_the_site_lists_every_page_and_every_sub_package():
    listed = re.findall(r"([\w/-]+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    files = [path.relative_to(ROOT / "docs").as_posix() for path in ROOT.glob("docs/**/*.md")]
    assert sorted(listed) == sorted(files)
    reference = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/api/*.md"))
    assert set(re.findall(r"^::: tfq_ginv\.(\w+)$", reference, re.M)) == set(tfq_ginv.__all__) - {
        "load_model"
    }


def test_the_site_and_the_tutorial_list_every_notebook():
    notebooks = sorted(path.name for path in ROOT.glob("colab/*.ipynb"))
    for text in (ROOT / "mkdocs.yml").read_text("utf-8"), PAGES["index.md"]:
        assert sorted(re.findall(r"\d\w+\.ipynb", text)) == notebooks


def test_every_sub_package_names_what_the_reference_shows():
    for name in set(tfq_ginv.__all__) - {"load_model"}:
        package = getattr(tfq_ginv, name)
        assert all(hasattr(package, member) for member in package.__all__)


RECIPES = PAGES["index.md"].partition("## From your data")[2].partition("\n## ")[0]


@pytest.mark.parametrize("row", re.findall(r"^\| \[.*", RECIPES, re.M), ids=lambda row: row[3:15])
def test_three_lines_give_an_invariant_model(row):
    names = {}
    exec(re.search(r"```python\n(.*?)```", RECIPES, re.DOTALL)[1], names)
    lines = re.findall(r"`(.*?)`", row)
    assert len(lines) == 3
    exec("\n".join(lines), names)
    shape, rng = (3, *names["model"].input_shape[1:]), np.random.default_rng(0)
    inputs = rng.normal(size=shape).astype("float32")
    if "adjacency" in names:
        inputs = (inputs + inputs.mT) * (1 - np.eye(shape[1], dtype="float32"))
    elif "group" in names:
        kets = (rng.normal(size=(*shape, 2)) @ [1, 1j]).astype("complex64").reshape(3, shape[1], -1)
        kets /= np.linalg.norm(kets, axis=(1, 2), keepdims=True)
        inputs = kets[..., 0] if len(shape) == 2 else kets @ kets.conj().mT
    symmetry = names.get("space") or names.get("group") or tfq_ginv.groups.Symmetric(shape[1])
    tfq_ginv.testing.assert_invariant(names["model"], symmetry, inputs, samples=1)
    assert np.ptp(names["model"](inputs)) > 1e-4
