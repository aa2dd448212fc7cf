"""The manual's blocks for this framework. `test_docs.py` runs those for TensorFlow."""

import re
from pathlib import Path

import pytest

from tfq_ginv.layers.frameworks import FRAMEWORK, ON_TENSORFLOW

PAGE = Path(__file__).parents[2] / "docs" / "frameworks.md"


@pytest.mark.skipif(ON_TENSORFLOW, reason="for KERAS_BACKEND=jax or torch")
def test_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fences = rf"^```(?:python|py\n# KERAS_BACKEND={FRAMEWORK})\n(.*?)^```"
    blocks = re.findall(fences, PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert len(blocks) == 2
    exec("".join(blocks), {"__name__": "manual"})
