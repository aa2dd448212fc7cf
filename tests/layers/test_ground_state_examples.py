import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    plt.close("all")


def test_the_three_figures_are_drawn(monkeypatch, tmp_path):
    run(monkeypatch, "ground_state_figures.py", "--quick", "--out", tmp_path)
    assert all(plt.imread(tmp_path / f"figure_{k}.png").std() > 0.05 for k in (2, 3, 4))


def test_both_circuits_learn_the_phase_boundary(monkeypatch, tmp_path, capsys):
    run(monkeypatch, "phase_boundary.py", "--qubits=6", "--steps=100", "--out", tmp_path / "p.png")
    equivariant, qcnn = map(float, re.findall(r"accuracy (\S+)", capsys.readouterr().out))
    assert min(equivariant, qcnn) > 0.85


def test_the_ising_transition_is_found(monkeypatch, capsys):
    run(monkeypatch, "ising_transition.py", "--qubits=40", "--time=60")
    printed = capsys.readouterr().out
    assert "Pauli words" in printed
    assert abs(float(re.search(r"x = (\S+)\.\n", printed)[1]) - 1) < 0.06


def test_a_spin_qcnn_learns_the_alternating_chain(monkeypatch, tmp_path, capsys):
    options = "--qubits=8", "--steps=100", "--seeds=1", "--out", tmp_path / "h.png"
    run(monkeypatch, "heisenberg_qcnn.py", *options)
    symmetric, _, without_gates = map(float, re.findall(r"accuracy (\S+)", capsys.readouterr().out))
    assert symmetric >= 0.95
    assert symmetric > without_gates


@pytest.mark.slow
def test_the_oscillator_is_solved_from_its_equation(monkeypatch, tmp_path, capsys):
    run(monkeypatch, "damped_oscillator.py", "--out", tmp_path / "u.png")
    assert float(re.findall(r"times is (\S+)\.\n", capsys.readouterr().out)[0]) < 1e-3


@pytest.mark.parametrize(
    "size", [["--qubits=8", "--depth=4"], pytest.param([], marks=pytest.mark.slow)]
)
def test_the_heisenberg_rings_energy_is_found(monkeypatch, tmp_path, capsys, size):
    run(monkeypatch, "heisenberg_ring.py", *size, "--out", tmp_path / "e.png")
    lbfgs, natural = map(float, re.findall(r"(\S+)% too high", capsys.readouterr().out))
    assert max(lbfgs, natural) < 0.1
