"""The manual names only what exists, and leaves nothing out."""

import operator
import re
from pathlib import Path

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
