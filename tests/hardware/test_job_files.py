import contextlib
import sqlite3

import cirq
import cirq_google
import networkx as nx
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras, layers = tf.keras, tg.layers
A, B = cirq.LineQubit.range(2)
X, W = sympy.symbols("x w")
POINTS = np.array([[0.4], [1.0], [2.0]], np.float32)
ALL = ["readout", "symmetry", "extrapolation"]


def quantum(seed=0):
    circuit = cirq.Circuit(cirq.X(A), cirq.givens(X)(A, B), cirq.givens(W)(A, B))
    return layers.PQC(circuit, cirq.Z(A), [X], seed=seed)


def with_head(*head):
    return keras.Sequential([keras.Input((1,)), quantum(), *head])


def sampler():
    return tg.devices.virtual_sampler("rainbow", seed=0)


class Line(cirq.Device):
    metadata = cirq.DeviceMetadata([A, B], nx.Graph([(A, B)]))

    def validate_operation(self, operation):
        if not isinstance(
            operation.gate, cirq.CNotPowGate | cirq.Rz | cirq.Ry | cirq.MeasurementGate
        ):
            raise ValueError(operation)


CASES = {
    "model": lambda: (with_head(keras.layers.Dense(2)), POINTS, "rainbow"),
    "dataset": lambda: (quantum(), tf.data.Dataset.from_tensor_slices(POINTS).batch(2), None),
    "circuits": lambda: (layers.SwapTest(qubits=1), [cirq.Circuit(cirq.X(A) ** 0.3)], Line()),
    "graphs": lambda: (layers.QGCNN(1), {"adjacency": 1 - np.eye(2)[None]}, "weber"),
    "no data": lambda: (layers.PQC(cirq.Circuit(cirq.ry(W)(A)), cirq.Z(A)), None, "rainbow"),
    "states": lambda: (layers.BellMeasurement(), np.array([[0.6, 0.8j]], np.complex64), "rainbow"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_job_loads_whole_and_goes_on(case, tmp_path):
    job, simulator = tg.hardware.export(*CASES[case]()), cirq.Simulator(seed=0)
    values = job.run(simulator, 50, correct_readout=True)
    job.save(tmp_path / "run.job")
    loaded = tg.hardware.load(tmp_path / "run.job")
    assert loaded.circuits == job.circuits
    assert loaded.processor.calibration == job.processor.calibration
    assert loaded.report(mitigation=ALL) == job.report(mitigation=ALL)
    np.testing.assert_array_equal(loaded.estimate(mitigation="readout"), values)
    loaded.run(simulator, 80)
    np.testing.assert_array_equal(tg.hardware.load(loaded.path).bits(0)[:50], job.bits(0))
    assert len(loaded.bits(0)) == 80
    assert [path.name for path in tmp_path.iterdir()] == ["run.job"]


def test_a_dry_run_is_not_taken_for_the_real_one(tmp_path):
    job = tg.hardware.export(quantum(), POINTS)
    engine = cirq_google.engine.create_noiseless_virtual_engine_from_latest_templates()
    noisy = cirq.DensityMatrixSimulator(noise=cirq.depolarize(0.1))
    sources = [cirq.DensityMatrixSimulator(), noisy, engine.get_sampler("rainbow"), sampler()]
    found = [job.run(source, 100, checkpoint=tmp_path) for source in sources]
    assert len({one.origin for one in job.shots}) == 4
    again = tg.hardware.export(quantum(), POINTS + 1e-7, "weber")
    for source, values in zip(sources, found, strict=True):
        np.testing.assert_array_equal(again.run(source, 100, checkpoint=tmp_path), values)
        np.testing.assert_array_equal(job.estimate(origin=source), values)


def test_data_circuits_that_another_cpu_rounded_are_the_same_job(tmp_path):
    first, rounded, other = (
        tg.hardware.export(layers.SwapTest(qubits=1), [cirq.Circuit(cirq.rx(angle)(A))])
        for angle in (0.3, 0.3 + 1e-12, 0.31)
    )
    first.save(path := tmp_path / "run.job")
    first.run(sampler(), 10)
    rounded.save(path)
    np.testing.assert_array_equal(rounded.bits(0), first.bits(0))
    with pytest.raises(ValueError, match="other circuits"):
        other.save(path)


def test_saving_never_destroys_shots(tmp_path):
    job, path = tg.hardware.export(quantum(), POINTS), tmp_path / "run.job"
    tg.hardware.export(quantum(1), POINTS).save(path)
    job.save(path)
    job.run(sampler(), 10)
    job.run(sampler(), 10, resume=False)
    assert [one.run for one in tg.hardware.load(path).shots] == [0] * 3 + [1] * 3
    for other in tg.hardware.export(quantum(1), POINTS), tg.hardware.export(quantum(), -POINTS):
        with pytest.raises(ValueError, match="other circuits"):
            other.save(path)
    (notes := tmp_path / "notes.txt").write_text("Not a job. " * 20)
    with pytest.raises(ValueError, match="no job file"):
        job.save(notes)
    other.save(path, overwrite=True)
    assert not tg.hardware.load(path).shots


def test_a_model_that_holds_code_must_be_passed(tmp_path):
    def make():
        return with_head(keras.layers.Lambda(lambda x: 2 * x), keras.layers.Dense(1))

    job = tg.hardware.export(make(), POINTS)
    values = job.run(sampler(), 10)
    for with_model in True, False:
        job.save(tmp_path / "run.job", with_model=with_model)
        with pytest.raises(ValueError, match="`model`"):
            tg.hardware.load(tmp_path / "run.job")
        np.testing.assert_array_equal(tg.hardware.load(job.path, model=make()).estimate(), values)


def test_a_gate_set_of_cirqs_keeps_its_circuits(tmp_path):
    job = tg.hardware.export(quantum(), POINTS[:1], gateset=cirq.SqrtIswapTargetGateset())
    job.save(tmp_path / "run.job")
    loaded = tg.hardware.load(job.path)
    np.testing.assert_allclose(loaded.run(sampler(), 2000), quantum()(POINTS[:1]), atol=0.3)
    with pytest.raises(ValueError, match="SqrtIswapTargetGateset"):
        loaded.report(mitigation="extrapolation")
    folded = tg.hardware.load(job.path, processor=job.processor).report(mitigation="extrapolation")
    assert folded.two_qubit_gates == 3 * job.report().two_qubit_gates
    job = tg.hardware.export(quantum(), POINTS[:1], gateset=cirq_google.SycamoreTargetGateset())
    with pytest.raises(ValueError, match="lacks the inverse"):
        job.report(mitigation="extrapolation")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade"),
        ("PRAGMA application_id = 0", "no job file"),
        ("CREATE VIEW other AS SELECT 1", "no job file"),
        ("UPDATE entries SET arrays = x'00'", "damaged"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    tg.hardware.export(quantum(), POINTS).save(path := tmp_path / "run.job")
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(change)
    with pytest.raises(ValueError, match=message):
        tg.hardware.load(path)


def test_bits_and_counts_from_elsewhere():
    job = tg.hardware.export(
        layers.PQC(quantum().circuit, [cirq.Z(A), cirq.Z(B)], [X]), POINTS, None
    )
    job.add_shots([{"01": 3, "11": 1}, {1: 3, 3: 1}, [[0, 1]] * 3 + [[1, 1]]])
    assert job.estimate().tolist() == [[0.5, -1]] * 3
    job.add_shots({0: {"1 0": 4}}, last_first=True)
    assert job.bits(0).tolist() == [[0, 1]] * 3 + [[1, 1]] + [[0, 1]] * 4
    assert job.estimate(mitigation="symmetry").tolist() == [[1, -1]] * 3
    results = [cirq.sample(one, repetitions=4000, seed=0) for one in job.circuits_for(ALL)]
    job.add_shots(results, "lab", mitigation=ALL)
    np.testing.assert_allclose(job.estimate(mitigation=ALL), job.model(POINTS), atol=0.1)
    for bad, message in [
        ([{"01": 1}], "1 circuits, but there are 3"),
        ({0: {"01": 1}, 3: {"01": 1}}, "only 3"),
        ({0: {"011": 1}}, "no outcome"),
        ({0: {"01": 0.5}}, "integer"),
        ({0: [[0, 2]]}, "0 or 1"),
        ({0: [0, 1]}, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            job.add_shots(bad)
    assert len(job.bits(0, "imported")) == 8
    job.add_shots({0: {"01": 1}}, "part")
    with pytest.raises(ValueError, match="circuit 1 has no shots"):
        job.estimate()
