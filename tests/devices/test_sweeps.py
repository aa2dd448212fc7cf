"""Compiling many points at once, and using a device as it is."""

import itertools
import types

import cirq
import cirq_google
import numpy as np
import pytest
import sympy
from cirq_google.engine import virtual_engine_factory as factory

import tfq_ginv as tg
from tfq_ginv.devices import Limits, Processor, natives, two_qubit_gates
from tfq_ginv.devices.blocks import Block
from tfq_ginv.devices.simulator import Simulator
from tfq_ginv.measurement.experiments import Experiments

Q = A, B, C = cirq.LineQubit.range(3)
X, Y = sympy.symbols("x y")
CIRCUIT = cirq.Circuit(
    cirq.H.on_each(Q), cirq.ZZ(A, B) ** X, cirq.FSimGate(X, Y)(B, C), cirq.CCZ(*Q), cirq.rx(Y)(C)
)
LAYER = tg.layers.PQC(CIRCUIT, cirq.X(A) * cirq.Y(B) * cirq.Z(C), [X, Y])
POINTS = np.array([[0.3, 0.4], [0.7, -1], [0, 0], [0.5, 0], [0.2, 2]], np.float32)


def distribution(circuit):
    measured = circuit[-1].operations[0].qubits
    order = [*measured, *sorted(circuit.all_qubits() - set(measured))]
    state = circuit[:-1].final_state_vector(qubit_order=order, dtype=np.complex128)
    return (abs(state) ** 2).reshape(2 ** len(measured), -1).sum(1)


@pytest.mark.parametrize("name", natives.ENTANGLERS)
def test_synthesis_holds_on_every_face_of_the_weyl_chamber(name):
    entangler, rng = natives.ENTANGLERS[name], np.random.RandomState(0)
    sizes = [0, 1e-7, 0.1, np.pi / 8, np.pi / 4]
    gates = (
        [cirq.XX ** (2 * x / np.pi), cirq.YY ** (2 * y / np.pi), cirq.ZZ ** (2 * z / np.pi)]
        for x, y, z in itertools.product(sizes, sizes, [*sizes, -0.1, -0.6])
    )

    def local():
        return np.kron(*(cirq.testing.random_unitary(2, random_state=rng) for _ in range(2)))

    matrices = np.array([cirq.dot(local(), *map(cirq.unitary, one), local()) for one in gates])
    (counts,) = entangler.counts([Block((0, 1), matrices)])
    for count, fits in (1, counts == 1), (2, counts <= 2), (3, counts <= 3):
        product = np.eye(4)
        for block in entangler.synthesize(Block((0, 1), matrices[fits]), count):
            product = block.on((0, 1)) @ product
        for found, wanted in zip(product, matrices[fits], strict=True):
            cirq.testing.assert_allclose_up_to_global_phase(found, wanted, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"echoes": True}, {"processor": None}, {"processor": None, "gateset": "cz"}]
)
def test_each_point_is_its_own_circuit_with_no_more_gates(options):
    job = tg.hardware.export(LAYER, POINTS, **options)
    assert len(job.sweeps) < len(POINTS)
    folded = job.circuits_for("extrapolation")
    for k, (x, y) in enumerate(POINTS.tolist()):
        (logical,) = Experiments(LAYER.blueprint).circuits(values={X: x, Y: y})
        alone = two_qubit_gates(tg.devices.compile_circuit(logical, job.processor))
        own, plain = [job.circuits[k], *folded[8 * k : 8 * k + 8]], job.circuits[k]
        flipped, even, odd, both = own[1::2]
        assert flipped != own[2]
        assert two_qubit_gates(flipped) == two_qubit_gates(plain)
        assert two_qubit_gates(plain) <= alone
        assert two_qubit_gates(even + odd) == 4 * two_qubit_gates(plain)
        assert two_qubit_gates(both) == 3 * two_qubit_gates(plain)
        for circuit in own:
            np.testing.assert_allclose(distribution(circuit), distribution(logical), atol=1e-6)


def test_data_circuits_of_one_shape_share_a_sweep_across_batches():
    data = tg.datasets.time_reversal_dynamics(2, 6, form="circuits").batch(2)
    assert len(tg.hardware.export(tg.layers.BellDynamics(qubits=2), data).sweeps) <= 2


def test_no_device_takes_only_the_circuits_own_cnots():
    circuit = cirq.Circuit(cirq.ry(X).on_each(Q), cirq.CNOT(A, B), cirq.CNOT(B, C), cirq.CNOT(C, A))
    layer = tg.layers.PQC(circuit, [*map(cirq.Z, Q)], [X])
    for gateset, line in (None, "\ncx "), ("cz", "\ncz "):
        job = tg.hardware.export(layer, POINTS[:1, :1], None, gateset=gateset)
        assert job.to_qasm()[0].count(line) == job.report().two_qubit_gates == 3
    with pytest.raises(ValueError, match="no device"):
        tg.hardware.export(layer, POINTS[:1, :1], "rainbow", gateset="cnot")


def test_a_circuit_that_takes_too_long_is_refused():
    job = tg.hardware.export(LAYER, POINTS[:1])
    durations = job.processor.device.metadata.gate_durations
    widths = [len(moment.operations[0].qubits) for moment in job.circuits[0][:-1]]
    operations = cirq.PhasedXZGate.from_matrix(np.eye(2))(A), cirq.SQRT_ISWAP(A, B)
    one, two = (max(t for k, t in durations.items() if op in k).total_micros() for op in operations)
    time = job.report().microseconds
    assert time == pytest.approx(one * widths.count(1) + two * widths.count(2))
    short = tg.hardware.export(
        LAYER, POINTS[:1], Processor("rainbow", limits=Limits(microseconds=2 * time))
    )
    with pytest.raises(ValueError, match="too long"):
        short.run(cirq.ZerosSampler(), mitigation="extrapolation")
    assert not short.shots


def test_echoes_cancel_the_drift_of_a_waiting_qubit():
    class Drift(cirq.NoiseModel):
        def noisy_moment(self, moment, system_qubits):
            is_layer = any(isinstance(op.gate, cirq.CZPowGate) for op in moment)
            return [moment, cirq.Moment([cirq.rz(0.2)(A)] * (is_layer and A not in moment.qubits))]

    d = cirq.LineQubit(3)
    busy = [cirq.CZ(B, C), cirq.H(C), cirq.CZ(C, d), cirq.H(C)] * 3
    circuit = cirq.Circuit(cirq.H(A), cirq.CZ(A, B) ** 0.5, busy)
    layer = tg.layers.PQC(circuit, [cirq.X(A), cirq.Z(C), cirq.Z(d)])
    plain, echoed = (
        tg.hardware.export(layer, np.empty((1, 0)), None, gateset="cz", echoes=echoes).run(
            Simulator(noise=Drift(), seed=0), 1000
        )[0, 0]
        for echoes in (False, True)
    )
    assert plain < 0.8 < 0.999 < echoed


def test_an_engine_processor_gives_its_calibration_and_its_configuration():
    named, sampler = Processor("rainbow"), tg.devices.virtual_sampler("rainbow")
    for source in sampler, sampler.processor:
        found = Processor(source)
        assert str(found) == str(named)
        np.testing.assert_allclose(found.gate_errors, named.gate_errors)
        np.testing.assert_allclose(found.readout_errors, named.readout_errors)
    config = types.SimpleNamespace(
        processor_id="weber",
        effective_device=named.device,
        calibration=factory.load_median_device_calibration("rainbow"),
    )
    remote = types.SimpleNamespace(
        processor_id="weber",
        get_device=lambda: Processor("weber").device,
        get_config=lambda revision, name: config,
    )
    for source in config, cirq_google.ProcessorSampler(processor=remote):
        assert Processor(source).qubits == named.qubits
        assert Processor(source).calibration.timestamp == config.calibration.timestamp


def test_the_engine_gives_a_virtual_processors_noise_as_cirq_does():
    (sweep,) = tg.hardware.export(LAYER, POINTS[:2]).sweeps
    model, shots = tg.devices.noise_model("rainbow"), 400_000
    results = tg.devices.virtual_sampler("rainbow", seed=0).run_sweep(
        sweep.circuit, sweep.params, shots
    )
    for result, circuit in zip(results, sweep.circuits(), strict=True):
        noisy = circuit.with_noise(model).all_operations()
        before = cirq.Circuit(itertools.takewhile(lambda op: not cirq.is_measurement(op), noisy))
        order = [*sweep.measured, *sorted(circuit.all_qubits() - set(sweep.measured))]
        matrix = (
            cirq.DensityMatrixSimulator().simulate(before, qubit_order=order).final_density_matrix
        )
        expected = matrix.diagonal().real.reshape(8, -1).sum(axis=1)
        found = np.bincount(result.measurements["m"] @ [4, 2, 1]) / shots
        np.testing.assert_allclose(found, expected, atol=0.003)


def test_the_engine_as_a_sampler_takes_any_measurements():
    ends = cirq.Circuit(
        cirq.X(A), cirq.measure(A, key="a"), cirq.measure(B, C, invert_mask=(1,), key="b")
    )
    for circuit in ends, ends + cirq.X(A) + cirq.measure(A, key="c"):
        assert Simulator().run(circuit, repetitions=2) == cirq.sample(circuit, repetitions=2)
    wide = cirq.LineQubit.range(13)
    flips = cirq.Circuit(cirq.bit_flip(0.3).on_each(wide), cirq.measure(*wide, key="m"))
    assert 0.25 < Simulator(seed=0).run(flips, repetitions=100).measurements["m"].mean() < 0.35


def test_samples_that_differ_in_many_gate_counts_still_share_a_sweep():
    names = sympy.symbols("a:8")
    pairs = itertools.cycle([(A, B), (B, C)])
    gates = (cirq.FSimGate(x, y)(*next(pairs)) for x, y in zip(names[:4], names[4:], strict=True))
    layer = tg.layers.PQC(cirq.Circuit(cirq.H.on_each(Q), gates), [*map(cirq.Z, Q)], names)
    points = np.random.default_rng(0).uniform(0, 3, (30, 8)).astype(np.float32)
    assert len(tg.hardware.export(layer, points).sweeps) == 1
