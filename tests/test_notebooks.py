"""Runs the notebooks' cells in this process, at reduced size and, in a release, at full size."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "colab").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("size", ["quick", pytest.param("full", marks=pytest.mark.slow)])
@each_notebook
def test_notebook_runs_and_draws(path, size, tmp_path, monkeypatch):
    shown = []

    def show():
        figure = plt.gcf()
        assert figure.axes
        assert all(ax.has_data() for ax in figure.axes)
        shown.append(tmp_path / f"figure_{len(shown)}.png")
        if size == "full":
            figure.savefig(shown[-1])
        plt.close(figure)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFQ_GINV_QUICK", str(int(size == "quick")))
    monkeypatch.setattr(plt, "show", show)
    plt.close("all")
    namespace = {"__name__": "notebook"}
    for number, cell in enumerate(code_cells(path), 1):
        exec(
            compile("".join(cell["source"]), f"{path.name}, code cell {number}", "exec"), namespace
        )
    assert shown


@each_notebook
def test_notebook_is_stored_without_outputs_and_installs_like_the_first(path):
    cells = code_cells(path)
    assert all(not cell["outputs"] and cell["execution_count"] is None for cell in cells)
    assert cells[0]["source"] == code_cells(NOTEBOOKS[0])[0]["source"]


def test_the_install_cell_takes_a_path_or_url_and_never_a_name(tmp_path, monkeypatch):
    commands = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "tfq_ginv", None)
    monkeypatch.setattr("subprocess.run", lambda command, check: commands.append(command))

    def install(source):
        cell = "".join(code_cells(NOTEBOOKS[0])[0]["source"])
        exec(cell.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})

    for name in "", "tfq-ginv":
        with pytest.raises(ValueError, match="not on PyPI"):
            install(name)
    Path("tfq-ginv").mkdir()
    install("tfq-ginv")
    install("git+file:///project")
    expected = [str(Path("tfq-ginv").resolve()), "git+file:///project"]
    assert [command[-1] for command in commands] == expected
