import io
import sys

import numba
import pytest

from tfq_ginv import progress


@pytest.mark.parametrize(("module", "shown"), [("tfq_ginv.kernel", True), ("theirs", False)])
def test_only_our_own_compilations_show(module, shown, monkeypatch, capsys):
    def double(x):
        return 2 * x

    double.__module__ = module
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert numba.njit(double)(4) == 8
    assert ("Compiling kernels" in capsys.readouterr().err) == shown


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "shown"), [(io.StringIO, False), (Terminal, True), (Notebook, True)]
)
def test_a_bar_shows_only_where_someone_watches(stream, shown, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    assert progress.mapped(abs, [-1, -2], "Working") == [1, 2]
    assert bool(sys.stderr.getvalue()) == shown


def test_a_program_without_stderr_runs(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert progress.mapped(abs, [-1], "Working") == [1]
