import cirq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_circuits import (
    FEATURES,
    WEIGHTS,
    random_circuit,
    random_readouts,
    random_states,
    reference,
)

from tfq_ginv.engine import Program
from tfq_ginv.engine.cpu import runner, scheduling


def check_random_circuit(seed, n, batch, start, measure, length=12):
    """Values against Cirq, and the gradient along a random direction against Cirq's differences."""
    rng = np.random.default_rng(seed)
    qubits = cirq.LineQubit.range(n)
    circuit = random_circuit(rng, qubits, length)
    readouts = random_readouts(rng, qubits) if measure else None
    program = Program(circuit, readouts, qubits=qubits, weights=WEIGHTS, features=FEATURES)
    inputs = [rng.uniform(-1, 1, 3), rng.uniform(-0.9, 0.9, (batch, 2))]
    if start != "zero":
        inputs.append(random_states(rng, batch, n, mixed=start == "mixed"))
    direction = [rng.normal(size=part.shape) for part in inputs[:2]]
    direction += [random_states(rng, batch, n, mixed=start == "mixed") for _ in inputs[2:]]
    sample = rng.integers(batch)

    def expected(step):
        w, x, *states = (part + step * way for part, way in zip(inputs, direction, strict=True))
        values = dict(zip(WEIGHTS + FEATURES, [*w, *x[sample]], strict=True))
        return reference(circuit, qubits, values, states[0][sample] if states else None, readouts)

    value, slope = expected(0), (expected(1e-6) - expected(-1e-6)) / 2e-6
    upstream = np.zeros((batch, *value.shape), value.dtype)
    upstream[sample] = rng.normal(size=value.shape) * (1 if measure else 0.6 + 0.8j)
    upstream /= np.linalg.norm(upstream)
    for dtype, tolerance in [(np.complex128, 1e-11), (np.complex64, 3e-5)]:
        outputs, kept = program.forward(*inputs, dtype=dtype)
        np.testing.assert_allclose(outputs[sample], value, atol=tolerance * (n if measure else 1))
        for shortcut in ({}, {"kept": kept}):
            found = program.gradient(upstream, *inputs, dtype=dtype, **shortcut)
            parts = zip((found.weights, found.features, found.states), direction, strict=False)
            assert sum(np.vdot(part, way).real for part, way in parts) == pytest.approx(
                np.vdot(upstream[sample], slope).real, abs=2e-6 + 20 * tolerance, rel=20 * tolerance
            )


CASES = {
    "seed": st.integers(0, 2**32),
    "batch": st.sampled_from([1, 2, 3, 13, 37]),
    "measure": st.booleans(),
}
PURE = st.sampled_from(["zero", "pure"])


@settings(max_examples=60)
@given(n=st.integers(1, 10), start=PURE, **CASES)
def test_pure_states(seed, n, batch, start, measure):
    check_random_circuit(seed, n, batch, start, measure)


@settings(max_examples=20)
@given(n=st.integers(1, 5), **CASES)
def test_density_matrices(seed, n, batch, measure):
    check_random_circuit(seed, n, batch, "mixed", measure)


@settings(max_examples=40)
@given(n=st.integers(7, 12), start=PURE, share=st.booleans(), **CASES)
def test_tiles_and_shared_states(seed, n, batch, start, measure, share):
    """Small tiles send small registers down the paths that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduling, "TILE_BITS", 4)
        patch.setattr(runner, "THREADS", 3)
        patch.setattr(runner, "_WORK_FOR_A_THREAD", 1)
        patch.setattr(runner, "_SHARED_STATE_BYTES", 0 if share else 2**60)
        check_random_circuit(seed, n, min(batch, 5), start, measure)


def test_large_register():
    check_random_circuit(0, 19, 1, "zero", measure=True, length=8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2000))
def test_many_random_circuits(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    start = ["zero", "pure", "mixed"][seed % 3]
    monkeypatch.setattr(scheduling, "TILE_BITS", int(rng.integers(4, 12)))
    n = int(rng.integers(1, 7 if start == "mixed" else 14))
    check_random_circuit(seed, n, int(rng.integers(1, 20)), start, seed % 2 == 0, length=20)
