import numba
import pytest

from tfq_ginv import progress


@pytest.mark.parametrize(("module", "shown"), [("tfq_ginv.kernel", True), ("theirs", False)])
def test_only_our_own_compilations_show(module, shown, monkeypatch, capsys):
    def double(x):
        return 2 * x

    double.__module__ = module
    monkeypatch.setattr(progress, "DELAY", 0)
    assert numba.njit(double)(4) == 8
    assert ("Compiling kernels" in capsys.readouterr().err) == shown
