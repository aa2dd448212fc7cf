import os

import pytest
from hypothesis import HealthCheck, settings

# These are read when TensorFlow and matplotlib are first imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("MPLBACKEND", "Agg")

# The same examples in every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("repeatable")


@pytest.fixture
def general_methods(monkeypatch):
    """Leaves out the methods for special circuits, which would take over many a simple test."""
    from tfq_ginv.engine import methods

    names = {"state vector", "density matrix", "trajectories", "light cones"}
    monkeypatch.setattr(methods, "METHODS", [one for one in methods.METHODS if one.name in names])
