import cirq
import cirq_google
import duet
import numpy as np
import pytest
import sympy
import tensorflow as tf
from matplotlib import pyplot

import tfq_ginv as tg
from tfq_ginv import progress
from tfq_ginv.measurement import estimates

A, B = cirq.LineQubit.range(2)
POINTS = np.array([[0.4], [1.0], [2.0]], np.float32)


class Counting(cirq.Sampler):
    """Loses its connection after `limit` sweeps, and flips read bits with the given chances."""

    def __init__(self, limit=np.inf, rise=0.0, fall=0.0):
        self.limit, self.flips, self.requests = limit, np.array([rise, fall]), []
        self.simulator, self.rng = cirq.Simulator(seed=0), np.random.default_rng(0)

    def run_sweep(self, program, params, repetitions=1):
        if len(self.requests) >= self.limit:
            raise ConnectionError("lost")
        results = self.simulator.run_sweep(program, params, repetitions)
        bits = np.array([result.measurements["m"] for result in results])
        self.requests.append(len(bits) * repetitions)
        bits = bits ^ (self.rng.random(bits.shape) < self.flips[bits])
        return [cirq.ResultDict(measurements={"m": own}) for own in bits]


def make_model():
    """3 <Z_A> + <Z_B>, where both bits are equal: 4 cos(x), with a variance of 16 sin(x)^2."""
    x = sympy.Symbol("x")
    circuit = cirq.Circuit(cirq.ry(x)(A), cirq.CNOT(A, B))
    quantum = tg.layers.PQC(circuit, [cirq.Z(A), cirq.Z(B)], [x])
    model = tf.keras.Sequential([tf.keras.Input((1,)), quantum, tf.keras.layers.Dense(1)])
    model.set_weights([np.array([[3.0], [1.0]]), np.zeros(1)])
    return model


@pytest.fixture
def job():
    return tg.hardware.export(make_model(), POINTS)


def limited(repetitions):
    processor = tg.devices.Processor("rainbow", limits=tg.devices.Limits(repetitions=repetitions))
    return tg.hardware.export(make_model(), POINTS, processor)


def test_standard_errors_pass_through_classical_layers_with_their_correlations(job):
    values, errors = job.run(Counting(), return_errors=True)
    np.testing.assert_allclose(errors, 4 * np.sin(POINTS) / 100, rtol=0.15)
    assert (abs(values - 4 * np.cos(POINTS)) < 4 * errors).all()


def test_readout_correction_removes_the_bias(job):
    sampler = Counting(rise=0.03, fall=0.15)
    values, errors = job.run(sampler, correct_readout=True, return_errors=True)
    assert (abs(values - 4 * np.cos(POINTS)) < 4 * errors).all()
    assert abs(job.estimate() - 4 * np.cos(POINTS)).max() > 10 * errors.max()
    assert sum(sampler.requests) == job.report(correct_readout=True).shots == 50_000


@pytest.mark.parametrize("width", [3, 24])
def test_corrected_estimates_and_errors_hold_at_any_width(width):
    rng = np.random.default_rng(0)
    rises, falls = rng.uniform(0, 0.02, width), rng.uniform(0.02, 0.05, width)

    def read(truth):
        flips = rng.random((2000, width)) < np.where(truth, falls, rises)
        return (truth ^ flips).astype(np.uint8)

    truth, runs = np.arange(width) % 2, []
    for _ in range(40):
        inverse = estimates.inverse_confusion(read(0 * truth), read(0 * truth + 1), 30, rng)
        score = lambda bits: (bits == truth).all(axis=1, keepdims=True)  # noqa: E731
        runs.append(estimates.mean_scores(score, read(truth), inverse, 30, rng)[:, 0])
    values, errors = np.array(runs)[:, 0], np.std(runs, axis=1)
    assert abs(values.mean() - 1) < 4 * values.std() / np.sqrt(40)
    assert errors.mean() == pytest.approx(values.std(), rel=0.35)


def test_a_failed_run_resumes_and_a_complete_one_starts_afresh():
    job = limited(1000)
    with pytest.raises(ConnectionError):
        job.run(Counting(limit=2), 1000)
    with pytest.raises(ValueError, match="no complete run"):
        job.estimate()
    values = job.run(sampler := Counting(), 1000)
    assert sampler.requests == [1000]
    np.testing.assert_allclose(values, 4 * np.cos(POINTS), atol=0.5)
    job.run(sampler := Counting(), 1000)
    assert sampler.requests == [1000] * 3


def test_a_checkpoint_serves_a_new_job_with_the_same_circuits(tmp_path):
    job = limited(100)
    with pytest.raises(ConnectionError):
        job.run(Counting(limit=1), 100)
    with pytest.raises(ConnectionError):
        job.run(Counting(limit=1), 100, checkpoint=tmp_path)
    tg.hardware.export(make_model(), POINTS).run(sampler := Counting(), 150, checkpoint=tmp_path)
    assert sampler.requests == [100, 100, 50]
    with pytest.raises(ValueError, match="other circuits"):
        tg.hardware.export(make_model(), POINTS + 1).run(Counting(limit=0), checkpoint=tmp_path)


def test_requests_stay_inside_the_limits():
    job, sampler = limited(100), Counting()
    job.run(sampler, 40, batch_size=8)
    job.run(sampler, 150, batch_size=8)
    assert sampler.requests == [80, 40, *[100, 50] * 3]
    (sweep,) = job.sweeps
    assert [*sweep.requests([5] * 3, 100, 24 * len(sweep.names))] == [([0, 1], 5), ([2], 5)]


def test_one_failure_keeps_the_requests_beside_it():
    class Slow(Counting):
        async def run_sweep_async(self, program, params, repetitions=1):
            started.append(params)
            if len(started) == 3:
                raise ConnectionError("lost")
            await duet.sleep(0.01)
            return self.run_sweep(program, params, repetitions)

    job, started = limited(100), []
    with pytest.raises(ConnectionError):
        job.run(Slow(), 100, batch_size=20)
    assert [len(job.bits(index)) for index in range(3)] == [100, 100, 0]


def test_googles_own_check_of_the_limits_passes(job):
    engine = cirq_google.engine.create_noiseless_virtual_engine_from_latest_templates()
    values = job.run(engine.get_sampler("rainbow"), 2000, batch_size=8)
    np.testing.assert_allclose(values, 4 * np.cos(POINTS), atol=0.6)


def test_mistakes_are_refused_before_any_shot():
    model = make_model()
    job, sampler = tg.hardware.export(model, POINTS), Counting(limit=0)
    with pytest.raises(ValueError, match="repetitions"):
        job.run(sampler, 0)
    with pytest.raises(TypeError, match="Sampler"):
        job.run("rainbow")
    model.set_weights([2 * weight for weight in model.get_weights()])
    with pytest.raises(ValueError, match="weights have changed"):
        job.run(sampler)


def test_report_and_files(job, tmp_path):
    assert job.report(500) == tg.hardware.Report(str(job.processor), 3, 2, 6, 2, 1500)
    job.to_json(tmp_path / "job.json")
    assert cirq.read_json(tmp_path / "job.json") == job.circuits
    texts = job.to_qasm(tmp_path)
    assert (tmp_path / "circuit_2.qasm").read_text() == texts[2]
    assert "OPENQASM 2.0;" in texts[2]
    assert texts[2].count("measure q") == 2


def test_only_long_work_shows_progress(capsys, monkeypatch):
    def shown(**options):
        tg.hardware.export(make_model(), POINTS, **options).run(Counting(), 10, **options)
        text = capsys.readouterr().err
        return [step for step in ("Tracing", "Compiling", "Shots", "Estimating") if step in text]

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(progress, "DELAY", 1000)
    assert not shown()
    monkeypatch.setattr(progress, "DELAY", 0)
    assert len(shown()) == 4
    assert not shown(progress=False)


def test_display_in_a_notebook():
    job, figures = limited(1000), pyplot.get_fignums()
    assert "none yet" in job._repr_html_()
    with pytest.raises(ConnectionError):
        job.run(Counting(limit=2), 1000)
    assert "2,000, in a run that did not finish" in job._repr_html_()
    assert ">1,500<" in job.report(500)._repr_html_()
    assert repr(job) == "<Job of 3 circuits for rainbow (23 qubits, ISWAP**0.5)>"
    page = job.processor._repr_html_()
    assert ">23<" in page
    assert "image/png" in page
    alone = tg.devices.Processor(job.processor.device, qubits=job.processor.qubits[:1])
    assert "unknown" in alone._repr_html_()
    assert pyplot.get_fignums() == figures
