"""Runs the Python blocks of the manual and the examples in docstrings."""

import doctest
import importlib
import re
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy

import tfq_ginv

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def files_with(marker, *patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [
        path.relative_to(ROOT).as_posix() for path in paths if marker in path.read_text("utf-8")
    ]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", files_with("```python", "README.md", "docs/*.md"))
def test_page(page):
    text = (ROOT / page).read_text("utf-8")
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert len(blocks) == text.count("```python"), "An indented block would not be run."
    namespace = {"__name__": "manual"}
    for block in blocks:
        # Leading newlines make a traceback point at the line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("source", files_with(">>> ", "tfq_ginv/**/*.py"))
def test_docstrings(source):
    name = source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    failed, attempted = doctest.testmod(
        importlib.import_module(name),
        extraglobs={"cirq": cirq, "np": np, "sympy": sympy, "tg": tfq_ginv},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert attempted > 0
    assert failed == 0
