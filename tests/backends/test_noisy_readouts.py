"""Noisy observables against Cirq's density-matrix simulation of their measurement circuits."""

import cirq
import numpy as np
import pytest
import sympy
from backend_cases import native_run

from tfq_ginv import observables
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import bits_of
from tfq_ginv.measurement.noisy_observables import NoisyObservable

A, B = QUBITS = tuple(cirq.LineQubit.range(2))
W, X = sympy.symbols("w x")
CIRCUIT = cirq.Circuit(cirq.ry(W)(A), cirq.rx(X)(B), cirq.CNOT(A, B), cirq.rx(W * X)(A))
NOISE = cirq.amplitude_damp(0.05)
OBSERVABLES = [
    observables.SwapTest(),
    observables.SubsystemPurities(),
    observables.BellProjector(),
    observables.Moment(3),
]


def noisy(blueprint, noise=NOISE, trajectories=None):
    return native_run(blueprint, noise=noise, trajectories=trajectories)


def random_data(kind, seed=0):
    if kind == "unitary":
        return np.array([cirq.testing.random_unitary(4, random_state=seed + k) for k in (0, 1)])
    maker = {"pure": "random_superposition", "mixed": "random_density_matrix"}[kind]
    return np.array([getattr(cirq.testing, maker)(4, random_state=seed + k) for k in (0, 1)])


def noisy_state(circuit, qubits, start):
    """Every qubit takes noise after every moment."""
    full = cirq.Circuit.from_moments(
        *(part for moment in circuit for part in (moment, NOISE.on_each(qubits)))
    )
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128, split_untangled_states=False)
    return simulator.simulate(full, qubit_order=qubits, initial_state=start).final_density_matrix


def measured(observable, joint):
    total = 0
    for setting in observable.measurement(2):
        qubits = sorted(
            setting.circuit.all_qubits().union(cirq.LineQubit.range(2 * observable.copies))
        )
        start = np.zeros((2 ** len(qubits),) * 2, complex)
        start[: len(joint), : len(joint)] = joint
        bits = bits_of(np.arange(len(start)), len(qubits))
        scores = setting.outcomes(bits[:, [qubits.index(q) for q in setting.measured]])
        total = total + noisy_state(setting.circuit, qubits, start).diagonal().real @ scores
    return total


def operands(kind):
    return {"weights": np.array([0.7]), "features": np.array([[0.3], [1.1]])} | (
        {"data": random_data(kind)} if kind else {}
    )


def test_noise_follows_the_circuit_and_the_measurement():
    blueprint = Blueprint(QUBITS, CIRCUIT, [cirq.PauliSum.wrap(cirq.Z(A)), *OBSERVABLES], ("x",))
    inputs = operands("pure")
    found, _ = noisy(blueprint)(**inputs)
    resolved = cirq.resolve_parameters(CIRCUIT, {W: 0.7, X: 1.1})
    rho = noisy_state(resolved, QUBITS, inputs["data"][1])
    wanted = [measured(one, cirq.kron(*[rho] * one.copies)) for one in OBSERVABLES]
    np.testing.assert_allclose(
        found[1], np.hstack([rho.diagonal().real @ [1, 1, -1, -1], *wanted]), atol=1e-9
    )


def test_noise_of_strength_zero_gives_the_ideal_values():
    blueprint, inputs = Blueprint(QUBITS, CIRCUIT, OBSERVABLES, ("x",)), operands("mixed")
    found, _ = noisy(blueprint, cirq.depolarize(0))(**inputs)
    np.testing.assert_allclose(found, native_run(blueprint)(**inputs)[0], atol=1e-9)


def test_channels_alone_leave_the_measurement_ideal():
    blueprint = Blueprint(QUBITS, cirq.Circuit(cirq.bit_flip(0.25)(A)), OBSERVABLES[:1])
    assert native_run(blueprint)()[0].item() == pytest.approx(0.625)


def test_dynamics_take_noise_in_the_preparation_too():
    observable, unitaries = observables.BellDynamics(), random_data("unitary")
    blueprint = Blueprint(QUBITS, readout=[observable], unitaries=True)
    found, _ = noisy(blueprint)(data=unitaries)
    start = noisy_state(observable.measurement(2)[0].preparation, cirq.LineQubit.range(4), 0)
    both = np.kron(unitaries[1], unitaries[1])
    np.testing.assert_allclose(found[1], measured(observable, both @ start @ both.conj().T))


def test_the_copies_may_differ():
    first, second = random_data("mixed"), random_data("pure")
    found = NoisyObservable(OBSERVABLES[0], 2, NOISE).joint_value([first, second])
    joint = np.kron(first[0], np.outer(second[0], second[0].conj()))
    np.testing.assert_allclose(found[0], measured(OBSERVABLES[0], joint))


CASES = {
    "states": (Blueprint(QUBITS, CIRCUIT, None, ("x",)), operands("pure")),
    "from zero": (Blueprint(QUBITS, CIRCUIT, OBSERVABLES[:2], ("x",)), operands(None)),
    "circuit": (Blueprint(QUBITS, CIRCUIT, OBSERVABLES[2:], ("x",)), operands("mixed")),
    "pure": (Blueprint(QUBITS, readout=OBSERVABLES[::3]), {"data": random_data("pure")}),
    "mixed": (Blueprint(QUBITS, readout=OBSERVABLES[:1]), {"data": random_data("mixed")}),
    "dynamics": (
        Blueprint(QUBITS, readout=[observables.BellDynamics()], unitaries=True),
        {"data": random_data("unitary")},
    ),
}


def value_and_gradients(evaluator, inputs):
    outputs, pull_back = evaluator(**inputs)
    upstream = np.random.default_rng(0).normal(size=outputs.shape)
    found = pull_back(upstream)
    return np.vdot(upstream, outputs).real, {name: found[name] for name in inputs}


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_differences(name):
    blueprint, inputs = CASES[name]
    evaluator = noisy(blueprint)
    for key, gradient in value_and_gradients(evaluator, inputs)[1].items():
        is_matrix = inputs[key].ndim == 3
        kind = "unitary" if blueprint.unitaries else "mixed" if is_matrix else "pure"
        step = random_data(kind, 7) if key == "data" else np.ones(inputs[key].shape)
        plus, minus = (
            value_and_gradients(evaluator, inputs | {key: inputs[key] + h * step})[0]
            for h in (1e-6, -1e-6)
        )
        assert np.vdot(gradient, step).real == pytest.approx((plus - minus) / 2e-6, abs=1e-7)


@pytest.mark.parametrize("name", ["from zero", "pure", "mixed", "dynamics"])
def test_trajectories_of_the_copies_are_unbiased(name):
    blueprint, inputs = CASES[name]

    def flat(evaluator):
        value, gradients = value_and_gradients(evaluator, inputs)
        return np.hstack([value, *map(np.ravel, gradients.values())])

    sampled = noisy(blueprint, trajectories=300)
    draws = np.array([flat(sampled) for _ in range(12)])
    errors, exact = (
        draws.std(0, ddof=1) / 12**0.5,
        flat(noisy(blueprint)),
    )
    assert (abs(draws.mean(0) - exact) <= 5 * errors + 1e-9).all()
    assert 0 < errors.max() < 0.1 * abs(exact).max()
