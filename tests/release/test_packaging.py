"""Each way of installing gives a working package in an empty environment, outside the checkout.

TFQ_GINV_PYTHONS lists the interpreters to try, separated as in PATH. The default is this one.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PYTHONS = os.environ.get("TFQ_GINV_PYTHONS", sys.executable).split(os.pathsep)
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command, folder, **variables):
    leaks = ("PYTHONPATH", "TF_USE_LEGACY_KERAS", "TF_CPP_MIN_LOG_LEVEL", "NUMBA_CACHE_DIR")
    environment = {k: v for k, v in os.environ.items() if k not in leaks} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def contents(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The last commit, so that no untracked file can hide one that is missing."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, ".", folder=folder)
    run(*UV, "build", "--python", sys.executable, folder=folder)
    return folder


@pytest.fixture(params=PYTHONS)
def python(request, tmp_path):
    folder = tmp_path / "environment"
    run(*UV, "venv", "--python", request.param, folder, folder=tmp_path)
    yield folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    for path in folder.rglob("tfq_ginv/**"):
        if path.is_dir():
            path.chmod(0o755)
    shutil.rmtree(folder)


def make_read_only(package):
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        # Permissions do not stop root, but a file in the place of the cache's folder does.
        (folder / "__pycache__").touch()
        folder.chmod(0o555)


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_installs_and_runs_the_demo_from_a_read_only_folder(form, clone, python, tmp_path):
    (wheel,), (sdist,) = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    source = {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}[form]
    run(*UV, "pip", "install", "--python", python, source, folder=tmp_path)

    (package,) = python.parents[1].glob("**/site-packages/tfq_ginv")
    assert contents(package) == contents(clone / "tfq_ginv")
    assert {Path("py.typed"), Path("__init__.pyi")} <= contents(package)
    make_read_only(package)
    before = contents(package)

    imports = "import tfq_ginv as tg; tg.groups, tg.engine, tg.feature_maps, tg.kernels"
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert run(python, "-c", imports, folder=tmp_path, **cache) == ""
    output = run(python, "-m", "tfq_ginv.demo", "--epochs", "2", folder=tmp_path, **cache)
    assert "Test accuracy" in output
    assert (tmp_path / "demo_output" / "connectivity.keras").exists()
    assert contents(package) == before
