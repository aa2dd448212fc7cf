"""Every named layer on every backend, values and gradients."""

import cirq
import numpy as np
import pytest
from backend_cases import CASES, QuickSampler, assert_agree, needs_tfq

import tfq_ginv as tg

MANY, FEW = 4_000_000, 40_000


def within(shots):
    """Five standard errors of a score whose spread is at most 2."""
    return 10 / shots**0.5


BACKENDS = {
    "shots": lambda: (within(MANY), {"repetitions": MANY}),
    "shift": lambda: (1e-4, {"differentiator": "parameter_shift"}),
    "shots-shift": lambda: (
        within(MANY),
        {"repetitions": MANY, "differentiator": "parameter_shift"},
    ),
    "tfq": lambda: (1e-4, {"backend": "tfq"}),
    "tfq-shots": lambda: (within(MANY), {"backend": "tfq", "repetitions": MANY}),
    "sampler": lambda: (within(FEW), {"backend": QuickSampler(), "repetitions": FEW}),
}
NAMES = [pytest.param(name, marks=[needs_tfq] * ("tfq" in name)) for name in BACKENDS]


def test_the_matrix_holds_every_measuring_layer():
    others = {"QuantumLayer", "State", "Encode", "Forces", "GroupAverage"}
    # These give no expectation values or take further inputs, and have their own tests.
    others |= {"AddCircuit", "Unitary", "Sample", "Expectation"}
    named = {name for name in tg.layers.__all__ if name[0].isupper()} - others
    assert named == {name.partition("-")[0] for name in CASES}


@pytest.mark.parametrize("backend", NAMES)
@pytest.mark.parametrize("case", CASES)
def test_backends_agree_with_the_exact_result(case, backend):
    tolerance, options = BACKENDS[backend]()
    if case == "Invariant" and "repetitions" in options:
        options["repetitions"], tolerance = FEW, within(FEW)
    exact, found = assert_agree(*CASES[case], tolerance, **options)
    assert "repetitions" not in options or not np.array_equal(exact[0], found[0])


@pytest.mark.parametrize("backend", ["shots-shift", "sampler"])
@pytest.mark.parametrize(
    "case",
    [
        "PQC",
        "Chain",
        "QCNN",
        "SubsystemPurities",
        "BellDynamics",
        "Overlap",
        "MultiCopy",
        "Dynamics",
    ],
)
def test_backends_run_the_same_noise(case, backend):
    (make, inputs), noise = CASES[case], cirq.amplitude_damp(0.1)
    tolerance, options = BACKENDS[backend]()
    (noisy, _), _ = assert_agree(make, inputs, tolerance, {"noise": noise}, **options)
    assert abs(noisy - make(seed=3)(inputs).numpy()).max() > 0.02
