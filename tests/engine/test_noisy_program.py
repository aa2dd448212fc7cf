"""Noisy programs against Cirq's density-matrix simulator."""

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_circuits import FEATURES, WEIGHTS, random_circuit, random_readouts, random_states

from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.devices import virtual
from tfq_ginv.engine import NoisyProgram
from tfq_ginv.engine.methods.noisy import checkpoints, density

A, B, C = cirq.LineQubit.range(3)
W = WEIGHTS[0]


def random_channel(rng, width):
    size = 2**width
    isometry = cirq.testing.random_unitary(2 * size, random_state=int(rng.integers(2**31)))
    return cirq.KrausChannel(list(isometry[:, :size].reshape(2, size, size)))


def noisy_circuit(rng, qubits, length):
    """It includes channels that cannot be inverted."""
    circuit = random_circuit(rng, qubits, length)
    for _ in range(length):
        channels = [
            cirq.depolarize(0.1),
            cirq.asymmetric_depolarize(0.1, 0.0, 0.2),
            cirq.phase_flip(0.5),
            cirq.amplitude_damp(0.3),
            cirq.ResetChannel(),
            cirq.H.with_probability(0.3),
            cirq.asymmetric_depolarize(error_probabilities={"XY": 0.2, "ZI": 0.1, "II": 0.7}),
            random_channel(rng, 1),
            random_channel(rng, 2),
        ]
        channel = channels[rng.integers(len(channels))]
        if channel.num_qubits() <= len(qubits):
            chosen = rng.choice(len(qubits), channel.num_qubits(), replace=False)
            circuit.insert(rng.integers(len(circuit) + 1), channel(*(qubits[k] for k in chosen)))
    return circuit


def reference(circuit, qubits, values=None, state=None, readouts=None, noise=None):
    resolved = cirq.resolve_parameters(circuit, values or {})
    if noise is None:  # Cirq's decompositions of some gates are slow, or are off by a phase.
        resolved = cirq.Circuit(
            cirq.MatrixGate(cirq.unitary(op)).on(*op.qubits) if cirq.has_unitary(op) else op
            for op in resolved.all_operations()
        )
    simulator = cirq.DensityMatrixSimulator(
        dtype=np.complex128, noise=noise, split_untangled_states=False
    )
    start = None if state is None else state.copy()
    rho = simulator.simulate(resolved, qubit_order=qubits, initial_state=start).final_density_matrix
    if readouts is None:
        return rho
    return np.real([np.trace(cirq.PauliSum.wrap(one).matrix(qubits) @ rho) for one in readouts])


def case(number, n, kind, length=6, **options):
    rng, qubits = np.random.default_rng(number), cirq.LineQubit.range(n)
    circuit, readouts = noisy_circuit(rng, qubits, length), random_readouts(rng, qubits)
    readouts = options.pop("readouts", readouts)
    program = NoisyProgram(
        circuit, readouts, qubits=qubits, weights=WEIGHTS, features=FEATURES, **options
    )
    states = None if kind == "zero" else random_states(rng, 2, n, kind == "mixed")
    inputs = rng.normal(size=3), rng.uniform(-0.9, 0.9, (2, 2)), states
    return rng, circuit, readouts, program, inputs


KINDS = st.sampled_from(["zero", "pure", "mixed"])


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.integers(1, 5), KINDS, st.booleans())
def test_values_match_cirq(seed, n, kind, as_states):
    options = {"readouts": None} if as_states else {}
    _, circuit, readouts, program, (weights, features, states) = case(seed, n, kind, **options)
    values = dict(zip(WEIGHTS + FEATURES, [*weights, *features[1]], strict=True))
    start = None if states is None else states[1]
    wanted = reference(circuit, program.qubits, values, start, readouts)
    np.testing.assert_allclose(program.run(weights, features, states)[1], wanted, atol=1e-9)
    single = program.run(weights, features, states, np.complex64)
    assert single.real.dtype == np.float32
    np.testing.assert_allclose(single[1], wanted, atol=1e-4)


@settings(max_examples=15, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.integers(1, 5), KINDS, st.booleans())
def test_gradients_match_differences(seed, n, kind, as_states):
    rng, *_, program, inputs = case(seed, n, kind, **({"readouts": None} if as_states else {}))
    shape = program.run(*inputs).shape
    upstream = rng.normal(size=shape) + (1j * rng.normal(size=shape) if as_states else 0)
    found = program.gradient(upstream, *inputs)
    for k, gradient in enumerate([found.weights, found.features, found.states]):
        if inputs[k] is None:
            continue
        step = rng.normal(size=inputs[k].shape)
        if k == 2:
            step = random_states(rng, 2, n, kind == "mixed")
        moved = [[*inputs[:k], inputs[k] + h * step, *inputs[k + 1 :]] for h in (1e-6, -1e-6)]
        slope = np.vdot(upstream, program.run(*moved[0]) - program.run(*moved[1])).real / 2e-6
        assert np.vdot(gradient, step).real == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_diagonal_readouts_take_in_the_end_of_the_circuit(seed):
    rng, qubits = np.random.default_rng(seed), [A, B, C]
    flips = cirq.asymmetric_depolarize(error_probabilities={"XZ": 0.2, "IY": 0.1, "II": 0.7})
    tail = [cirq.amplitude_damp(0.3)(B), flips(C, A), cirq.CZ(A, B) ** W, cirq.reset(C)]
    circuit = noisy_circuit(rng, qubits, 6) + cirq.Circuit(tail, cirq.bit_flip(0.1)(B))
    readouts = [cirq.Z(A) * cirq.Z(B) + 2 * cirq.Z(C), cirq.Z(B)]
    inputs = rng.normal(size=3), [[0.2, -0.4]], random_states(rng, 1, 3)
    short, full = (
        NoisyProgram(circuit, readouts + more, weights=WEIGHTS, features=FEATURES)
        for more in ([], [cirq.X(A)])
    )
    np.testing.assert_allclose(short.run(*inputs), full.run(*inputs)[:, :2], atol=1e-12)
    found, wanted = short.gradient([[1, 2]], *inputs), full.gradient([[1, 2, 0]], *inputs)
    np.testing.assert_allclose(found.weights, wanted.weights, atol=1e-12)
    np.testing.assert_allclose(found.states, wanted.states, atol=1e-12)


def test_a_tiled_register_keeps_channels_before_gates():
    """With 8 qubits the scheduler reorders work into tiles."""
    qubits, names = cirq.LineQubit.range(8), sympy.symbols("t0:8")
    layer = [map(lambda t, q: cirq.ry(t)(q), names, qubits), map(cirq.CZ, qubits, qubits[1:])]
    circuit, readout = cirq.Circuit(layer) * 2, [sum(map(cirq.X, qubits)) + cirq.Z(qubits[0])]
    program = NoisyProgram(circuit, readout, weights=names, noise=cirq.amplitude_damp(0.05))
    weights, step = np.random.default_rng(0).normal(size=(2, 8))
    values = dict(zip(names, weights, strict=True))
    wanted = reference(circuit, qubits, values, None, readout, cirq.amplitude_damp(0.05))
    np.testing.assert_allclose(program.run(weights)[0], wanted, atol=1e-9)
    slope = (program.run(weights + 1e-6 * step) - program.run(weights - 1e-6 * step)) / 2e-6
    assert program.gradient([[1.0]], weights).weights @ step == pytest.approx(slope.item(), 1e-6)


@pytest.mark.parametrize("trajectories", [None, 5])
def test_checkpoints_and_chunks_change_nothing(monkeypatch, trajectories):
    def gradient():
        *_, program, inputs = case(3, 3, "pure", length=14, trajectories=trajectories, seed=1)
        return program.gradient(np.ones((2, 3)), *inputs)

    stored = gradient()
    monkeypatch.setattr(checkpoints, "STORED_BYTES", 0)
    monkeypatch.setattr(density, "CHUNK_BYTES", 1)
    recomputed = gradient()
    assert abs(stored.weights).max() > 1e-3
    np.testing.assert_allclose(recomputed.weights, stored.weights, atol=1e-10)
    np.testing.assert_allclose(recomputed.states, stored.states, atol=1e-10)


def assert_unbiased(draws, exact):
    error = np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws))
    assert (abs(np.mean(draws, axis=0) - exact) <= 5 * error + 1e-9).all()
    assert error.max() < 0.05 * max(1, abs(exact).max())


@pytest.mark.parametrize(("seed", "kind"), [(0, "zero"), (1, "pure"), (2, "pure"), (4, "zero")])
def test_trajectories_are_unbiased(seed, kind):
    *_, exact, inputs = case(seed, 3, kind, length=8)
    *_, sampled, _ = case(seed, 3, kind, length=8, trajectories=1500, seed=5)
    assert_unbiased([sampled.run(*inputs) for _ in range(20)], exact.run(*inputs))
    wanted = exact.gradient(np.ones((2, 3)), *inputs)
    found = [sampled.gradient(np.ones((2, 3)), *inputs) for _ in range(20)]
    for name in ["weights", "features", "states"][: 2 + (kind == "pure")]:
        assert_unbiased([getattr(one, name) for one in found], getattr(wanted, name))


@pytest.mark.parametrize(
    ("noise", "shrink", "shift"),
    [(cirq.depolarize(0.06), 0.92, 0), (cirq.amplitude_damp(0.1), 0.9, 0.1)],
)
def test_large_registers_take_seeded_trajectories(noise, shrink, shift, general_methods):
    qubits = cirq.LineQubit.range(13)

    def program(seed, **options):
        circuit, mean = cirq.Circuit(cirq.ry(W).on_each(qubits)), sum(map(cirq.Z, qubits)) / 13
        return NoisyProgram(circuit, mean, weights=W, noise=noise, seed=seed, **options)

    # From |0...0> each qubit would run alone, on its light cone.
    inputs = [1.0], None, np.eye(1, 2**13)
    assert program(0).cost(1, inputs[2]).method == "trajectories"
    first, again, other = (program(seed, trajectories=150) for seed in (0, 0, 1))
    value = first.run(*inputs).item()
    assert value == again.run(*inputs).item() != other.run(*inputs).item()
    assert value == pytest.approx(shrink * np.cos(1) + shift, abs=0.03)
    assert first.gradient([[1.0]], *inputs).weights == pytest.approx(-shrink * np.sin(1), abs=0.03)


@pytest.mark.parametrize("trajectories", [None, 4000])
def test_measured_bits_take_the_noise_before_the_measurement_only(trajectories):
    circuit = cirq.Circuit(cirq.X(B), cirq.I(A), cirq.I(C))
    for prepend, ones in [(False, [0.9, 0.1]), (True, [0.82, 0.18])]:
        noise = cirq.ConstantQubitNoiseModel(cirq.bit_flip(0.1), prepend)
        program = NoisyProgram(
            circuit, measured=[B, A], noise=noise, trajectories=trajectories, seed=0
        )
        wanted = np.kron(*([1 - p, p] for p in ones))
        np.testing.assert_allclose(program.run()[0], wanted, atol=0.03 if trajectories else 1e-12)


def test_idle_qubits_decohere_too():
    program = NoisyProgram(cirq.Circuit(cirq.X(A)), cirq.Z(B), noise=cirq.bit_flip(0.1))
    assert program.run().item() == pytest.approx(0.8)


def test_channels_are_found_in_subcircuits():
    inner = cirq.FrozenCircuit(cirq.ry(W)(A), cirq.depolarize(0.3)(A))
    circuit = cirq.Circuit(
        cirq.CircuitOperation(inner, repetitions=2, use_repetition_ids=False).with_tags("block")
    )
    assert holds_channels(circuit)
    assert not holds_channels(cirq.Circuit(cirq.ry(W)(A), cirq.CZ(A, B), cirq.measure(A)))
    value = NoisyProgram(circuit, cirq.Z(A), weights=W).run([0.4]).item()
    assert value == pytest.approx(0.36 * np.cos(0.8))


def test_an_empty_batch():
    for trajectories in (None, 3):
        *_, program, (weights, features, states) = case(0, 2, "pure", trajectories=trajectories)
        inputs = weights, features[:0], states[:0]
        assert program.run(*inputs).shape == (0, 3)
        assert not program.gradient(np.ones((0, 3)), *inputs).weights.any()


def test_a_virtual_processors_model():
    google = pytest.importorskip("cirq_google")
    properties = virtual.noise_properties("rainbow")
    noise = google.NoiseModelFromGoogleNoiseProperties(properties)
    a, b, c = qubits = cirq.GridQubit.rect(1, 3, top=4, left=1)
    turn = cirq.PhasedXZGate(x_exponent=W, z_exponent=0.2, axis_phase_exponent=0.3)
    circuit = cirq.Circuit(turn.on_each(qubits), google.SYC(a, b), google.SYC(b, c), turn(a))
    wanted = reference(circuit, qubits, {W: 0.7}, noise=noise)
    np.testing.assert_allclose(
        NoisyProgram(circuit, weights=W, noise=noise).run([0.7])[0], wanted, atol=1e-7
    )
    assert 0.8 < np.trace(wanted @ wanted).real < 0.995
    bits = NoisyProgram(cirq.Circuit(), measured=[a], noise=noise).run()
    assert bits[0, 1] == pytest.approx(properties.readout_errors[a][0])
    hadamard = cirq.PhasedXZGate.from_matrix(cirq.unitary(cirq.H))
    np.testing.assert_allclose(
        NoisyProgram(cirq.Circuit(cirq.H(a)), noise=noise).run()[0],
        reference(cirq.Circuit(hadamard(a)), [a], {}, noise=noise),
        atol=1e-7,
    )
    for unknown in (cirq.CNOT(a, b), cirq.CZ(a, b), google.SYC(a, c)):
        with pytest.raises(ValueError, match="no errors for"):
            NoisyProgram(cirq.Circuit(unknown), noise=noise)
    with pytest.raises(ValueError, match="does not have the qubits"):
        NoisyProgram(cirq.Circuit(cirq.H(A)), noise=noise)


@pytest.mark.parametrize(
    ("operation", "options", "message"),
    [
        (cirq.KrausChannel([np.eye(2), np.eye(2)])(A), {}, "preserve the trace"),
        (cirq.X(A).with_probability(W), {"weights": W}, "no symbols"),
        (cirq.measure(A), {"noise": cirq.depolarize(0.1)}, "measurement"),
        (cirq.X(A), {"noise": cirq.depolarize(0.1, 2)}, "Multi-qubit"),
        (cirq.X(A), {"trajectories": 0}, "positive integer"),
        (cirq.X(A), {"readout": cirq.Z(A), "measured": [A]}, "not both"),
    ],
)
def test_bad_input_is_refused(operation, options, message):
    with pytest.raises(ValueError, match=message):
        NoisyProgram(cirq.Circuit(operation), **options)


def test_too_large_a_density_matrix_is_refused():
    program = NoisyProgram(cirq.Circuit(cirq.depolarize(0.1).on_each(cirq.LineQubit.range(24))))
    with pytest.raises(MemoryError, match="density matrix of 24 qubits"):
        program.run()
