"""Sets up a virtual environment in this folder and runs a task in it. Needs only Python.

python run.py demo [ARGS]    train a graph-invariant model
python run.py test           lint, type-check and test on every stack that this machine can run
python run.py release [ARGS] run the slow tests, all the others on every stack, and PyTorch's
python run.py docs           build the manual, the notebooks and the API reference in site/
python run.py bench [ARGS]   time the engine beside TensorFlow Quantum
"""

import functools
import os
import platform
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = sys.version_info[:2]
TFQ_HAS_WHEELS = sys.platform == "linux" and platform.machine() == "x86_64" and PYTHON <= (3, 12)
PYTEST = ("python", "-m", "pytest", "-q", "-n", "2", "--dist", "worksteal")
# The test command repeats only what depends on the version of Keras, or of Cirq and TensorFlow.
KERAS_TESTS = [
    *(f"tests/layers/test_{name}.py" for name in ("keras_models", "saving", "guards", "calls")),
    *(f"tests/layers/test_{name}.py" for name in ("circuit_layers", "optimizers", "qgcnn")),
    *(f"tests/{name}" for name in ("fixtures", "test_testing.py", "test_losses.py")),
]
CURRENT_STACK_TESTS = [
    *KERAS_TESTS,
    *(f"tests/{name}" for name in ("compilation", "gates", "serialization", "datasets", "devices")),
    *(f"tests/hardware/test_{name}.py" for name in ("export", "job", "job_files")),
    *(f"tests/test_{name}.py" for name in ("demo", "imports", "tasks")),
    "tests/layers/test_higher_derivatives.py",
]
FIRST_CALL = (
    "import cirq, sys, tfq_ginv as tg;"
    "tg.engine.Program(cirq.Circuit(cirq.H(cirq.q(0)))).run(dtype=sys.argv[1])"
)
TORCH = "torch==2.13.0"


class Stack:
    """A virtual environment with this package, and with TensorFlow Quantum if `tfq`."""

    def __init__(self, tfq: bool, *extras: str, name: str = "") -> None:
        self.name = name or ("tfq" if tfq else "current")
        folder = ROOT / f".venv-{self.name}"
        self.programs = folder / ("Scripts" if os.name == "nt" else "bin")
        if not any(self.programs.glob("uv*")):
            venv.create(folder, with_pip=True, symlinks=os.name != "nt")
            self.run("python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "uv")
        wanted = ",".join(["tfq", *extras] if tfq else extras)
        target = f".[{wanted}]" if wanted else "."
        install = "pip", "install", "-q", "--compile-bytecode", "-e", target
        self.run("uv", *install, VIRTUAL_ENV=str(folder))

    def run(self, program: str, *arguments: str, **variables: str) -> None:
        """Runs one of the environment's programs, and exits if it fails."""
        print(f"[{self.name}]", program, *arguments, flush=True)
        command = [str(self.programs / program), *arguments]
        if status := subprocess.call(command, cwd=ROOT, env={**os.environ, **variables}):
            sys.exit(status)

    def compile_kernels(self) -> None:
        """One precision on each core. Every worker of pytest would compile both."""
        with ThreadPoolExecutor() as pool:
            first_call = functools.partial(self.run, "python", "-c", FIRST_CALL)
            list(pool.map(first_call, ["complex64", "complex128"]))

    def pytest(self, *arguments: str, tf_keras: bool = False) -> None:
        # The two workers already fill two cores.
        self.run(*PYTEST, *arguments, OMP_NUM_THREADS="1", TF_USE_LEGACY_KERAS=str(int(tf_keras)))

    def pytest_on(self, framework: str, *more: str) -> None:
        """The tests of Keras on another framework. A worker takes whole files."""
        tests = "--dist", "loadfile", "tests/frameworks", *more
        variables = {"KERAS_BACKEND": framework, "OMP_NUM_THREADS": "1", "TF_USE_LEGACY_KERAS": "0"}
        self.run(*PYTEST, *tests, **variables)


def test() -> None:
    stack = Stack(TFQ_HAS_WHEELS, "test", "lint")
    stack.run("ruff", "check")
    stack.run("ruff", "format", "--check")
    # Only this stack pins NumPy and Cirq, whose annotations change with every release.
    if TFQ_HAS_WHEELS:
        stack.run("mypy")
    stack.run("lint-imports")
    stack.compile_kernels()
    stack.pytest()
    if TFQ_HAS_WHEELS:
        stack.pytest(*KERAS_TESTS, tf_keras=True)
        stack = Stack(False, "test")
        stack.pytest(*CURRENT_STACK_TESTS)
    stack.pytest_on("jax")


def release(*arguments: str) -> None:
    stack = Stack(TFQ_HAS_WHEELS, "test")
    stack.pytest("-m", "slow", *arguments)
    if arguments:
        return
    if TFQ_HAS_WHEELS:
        stack.pytest("tests/layers", "tests/spaces", "tests/diagnostics", tf_keras=True)
        stack.pytest_on("jax")  # TensorFlow Quantum brings an older JAX.
        Stack(False, "test").pytest()
    stack = Stack(False, "test", name="torch")
    stack.run("python", "-m", "pip", "install", "-q", "--disable-pip-version-check", TORCH)
    stack.pytest_on("torch", "tests/test_ops.py")


def main() -> None:
    if not (3, 10) <= PYTHON <= (3, 13):
        sys.exit(f"Python 3.10 to 3.13 is needed, but this is {platform.python_version()}.")
    task, arguments = sys.argv[1:2], sys.argv[2:]
    if task == ["demo"]:
        Stack(False).run("python", "-m", "tfq_ginv.demo", *arguments)
    elif task == ["test"] and not arguments:
        test()
    elif task == ["release"]:
        release(*arguments)
    elif task == ["docs"] and not arguments:
        Stack(False, "docs").run("mkdocs", "build", "--strict")
    elif task == ["bench"]:
        if not TFQ_HAS_WHEELS:
            sys.exit("The benchmarks need TensorFlow Quantum: Python 3.10-3.12 on Linux x86-64.")
        Stack(True).run("python", "-m", "benchmarks.run", *arguments)
    else:
        print(__doc__)
        sys.exit(0 if task in ([], ["-h"], ["--help"]) else 2)


if __name__ == "__main__":
    main()
