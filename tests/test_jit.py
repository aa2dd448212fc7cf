"""No fault of the kernel cache stops a program."""

import importlib.util
import subprocess
import sys

import numba
import pytest
from numba.core import caching

NO_WRITABLE_FOLDER = """
import importlib
from numba.core import caching

def refuse(self):
    raise PermissionError("read-only file system")

caching._CacheLocator.ensure_cache_path = refuse
import tfq_ginv as tg
for package in "engine", "observables", "hamiltonians", "measurement.draws", "analysis.fourier":
    importlib.import_module(f"tfq_ginv.{package}")
assert tg.groups.Symmetric(3).order == 6
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Imports a module as a new process would, with its cache in `tmp_path`."""
    source = tmp_path / "doubling.py"
    source.write_text("from tfq_ginv.jit import jit\n@jit\ndef double(x):\n    return 2 * x\n")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        monkeypatch.setitem(sys.modules, "doubling", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["doubling"])
        return sys.modules["doubling"].double

    return load


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_cache_is_written_again(files, kept, fresh_kernel, tmp_path):
    assert fresh_kernel()(1) == 2
    (file,) = tmp_path.rglob(files)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert fresh_kernel()(2) == 4
    repaired = fresh_kernel()
    assert repaired(3) == 6
    assert repaired.stats.cache_hits


def test_a_kernel_runs_when_the_disk_is_full(fresh_kernel, monkeypatch):
    def refuse(self, path):
        raise OSError("No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert fresh_kernel()(4) == 8


def test_the_package_works_without_a_writable_folder():
    done = subprocess.run(
        [sys.executable, "-c", NO_WRITABLE_FOLDER], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
