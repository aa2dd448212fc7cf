"""Runs the notebooks' cells in this process, at reduced size and, in a release, at full size."""

import importlib.machinery
import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "colab").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# What each notebook's prose says of a run at full size, in terms of its variables.
CLAIMS = {
    "1_quick_start": [
        "all(np.mean((m(states)[:, 0] > 0) == (labels == 1)) > 0.97 for m in models.values())",
        "3 * models['symmetric'].count_params() < models['generic'].count_params()",
        "np.ptp(np.sign(models['generic'](defects))) == 2",
    ],
    "2_purity": ["abs(accuracy['one copy'] - 0.5) < 0.1", "accuracy['two copies'] == 1"],
    "3_time_reversal": ["result.kind == 'perfect'"],
    "4_entanglement": ["accuracy == 1", "abs(values[-1] - 0.5) < 1e-3"],
    "5_graphs": ["np.ptp(features, axis=0).min() > 0.01", "np.mean((logits > 0) == labels) > 0.9"],
    "6_your_own_group": [
        "scores['invariant circuit'][1] > scores['plain kernel'][2]",
        "scores['invariant kernel'][1] > scores['plain kernel'][2]",
    ],
    "7_ground_state_feature_maps": [
        "spectra['gaps of the anneal'].degree == 6 * spectra['gaps of the tower'].degree",
        "3.5 < tg.analysis.gap_spectrum(Adiabatic(ring, 100, 10)).degree / 120 < 4",
        "np.mean((outputs - targets) ** 2) < 0.005",
    ],
    "8_hardware": [
        "all(((found[:, 0] > 0) == labels).all() for found, _ in results.values())",
        "np.all(np.diff([abs(found[:, 0] - exact).mean() for found, _ in results.values()]) < 0)",
    ],
    "9_images": ["accuracy['quantum'] > 0.95 > 0.6 > accuracy['dense']", "with_shots > 0.9"],
    "10_molecules": ["max(errors.values()) < 0.1", "net_force < 1e-4"],
}


@pytest.fixture(autouse=True)
def restored_environment():
    with mock.patch.dict(os.environ):
        yield


def code_cells(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.filterwarnings("error::matplotlib.MatplotlibDeprecationWarning")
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
    if size == "full":
        assert [claim for claim in CLAIMS[path.stem] if not eval(claim, namespace)] == []


@each_notebook
def test_notebook_is_stored_without_outputs_and_installs_like_the_first(path):
    cells = code_cells(path)
    assert all(not cell["outputs"] and cell["execution_count"] is None for cell in cells)
    assert cells[0]["source"] == code_cells(NOTEBOOKS[0])[0]["source"]


def test_the_install_cell_takes_a_path_or_url_and_never_a_name(tmp_path, monkeypatch):
    commands = []
    monkeypatch.chdir(tmp_path)
    # As in Colab, where a clone named after the package lies in the working folder.
    Path("tfq_ginv").mkdir()
    Path("google_colab-1.0.0.dist-info").mkdir()
    Path("google_colab-1.0.0.dist-info/METADATA").write_text(
        "Name: google-colab\nRequires-Dist: pandas==2.2.2\nRequires-Dist: httpx[http2]\n"
    )
    monkeypatch.delitem(sys.modules, "tfq_ginv", raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setattr(sys, "meta_path", [importlib.machinery.PathFinder])

    def run(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, "broken" in command[-1], stderr="pip's reason")

    monkeypatch.setattr(subprocess, "run", run)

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
    assert Path(commands[0][commands[0].index("-c") + 1]).read_text() == "pandas==2.2.2"
    with pytest.raises(RuntimeError, match="pip's reason"):
        install("git+file:///broken")
