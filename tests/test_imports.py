"""Importing prints nothing of our own, and the physics loads no TensorFlow."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
import tfq_ginv as tg

def load(names):
    for name in names:
        package = getattr(tg, name)
        [getattr(package, member) for member in getattr(package, "__all__", ())]

def mark():
    print("|", end="", flush=True)

on_keras = ["layers", "datasets", "diagnostics", "distribute", "hardware", "testing", "load_model"]
on_keras += ["losses", "optimizers"]
load(set(tg.__all__) - {*on_keras, "backends"})
assert "tensorflow" not in sys.modules
mark()
import tensorflow as tf
tf.keras.layers
mark()
load([*on_keras, "backends"])
"""


def test_imports_are_silent():
    environment = {key: value for key, value in os.environ.items() if "LOG_LEVEL" not in key}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(__file__).parents[1],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    before_tensorflow, *_, after_tensorflow = done.stdout.split("|")
    assert (before_tensorflow, after_tensorflow) == ("", "")
