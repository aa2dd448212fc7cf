"""Submitting and collecting, with failing jobs, new calibrations and processes that are killed."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import cirq
import cirq_google
import numpy as np
import pytest
import sympy
from mock_engine import MockProcessor

import tfq_ginv as tg
from tfq_ginv.hardware import journal

A, B = cirq.LineQubit.range(2)
X = sympy.Symbol("x")
POINTS = np.array([[0.4], [1.0], [2.0]], np.float32)
EXPECTED = np.hstack([np.cos(POINTS), np.sin(POINTS)])
LAYER = tg.layers.PQC(
    cirq.Circuit(cirq.ry(X)(A), cirq.CNOT(A, B)), [cirq.Z(B), cirq.X(A) * cirq.X(B)], [X]
)
SHOTS = 200


class Killed(BaseException):
    pass


def exported(server):
    return tg.hardware.export(LAYER, POINTS, server.get_sampler())


def script(server, path, mitigation=None, job=None):
    """What a user runs until it ends."""
    job = job or exported(server)
    job.save(path)
    job.submit(server.get_sampler(), SHOTS, mitigation=mitigation)
    return job.collect(server.get_sampler())


def until_done(server, path):
    try:
        return script(server, path)
    except RuntimeError:
        return script(server, path)


def assert_nothing_lost_or_doubled(server, path):
    kept = [one for key, one in journal.read(path).items() if key.startswith("shots/")]
    assert server.shots() == sum(one.arrays["bits"][..., 0].size for one in kept) == 6 * SHOTS
    assert len(server.jobs()) == len(kept) + len(server.failing)


def test_submit_exit_and_collect(tmp_path):
    server, path = MockProcessor(tmp_path / "engine", waiting=[1]), tmp_path / "run.job"
    job, sampler = exported(server), server.get_sampler()
    job.save(path)
    assert job.submit(sampler, SHOTS, mitigation="readout") == job.report(SHOTS, True).sweeps
    job = tg.hardware.load(path)
    assert job.submit(sampler) == 0
    assert job.collect(sampler, wait=False) is None
    assert 0 < sum(len(one.bits) for one in tg.hardware.load(path).shots) < server.shots()
    values, errors = job.collect(sampler, return_errors=True)
    assert (abs(values - EXPECTED) < 4 * errors).all()
    np.testing.assert_array_equal(tg.hardware.load(path).run(sampler, SHOTS), job.estimate())
    assert server.shots() == job.report(SHOTS, True).shots
    assert {one.origin for one in job.shots} == {"project/mock"}
    assert {one.request for one in job.shots} == {one.stem for one in server.folder.iterdir()}


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_process_killed_at_any_step_resumes_on_another_day(stride, tmp_path, monkeypatch):
    left, write = np.inf, journal.write

    def step():
        nonlocal left
        if (left := left - 1) < 0:
            raise Killed

    def interrupted_write(*arguments, **options):
        step()
        write(*arguments, **options)
        step()

    monkeypatch.setattr(journal, "write", interrupted_write)
    days = [exported(MockProcessor(tmp_path, day=day)).circuits for day in (0, 1)]
    assert days[0][0].all_qubits() != days[1][0].all_qubits()
    for steps in itertools.count(0, stride):
        folder, path, left = tmp_path / f"engine {steps}", tmp_path / f"{steps}.job", steps
        try:
            until_done(MockProcessor(folder, step, failing=[1]), path)
            break
        except Killed:
            left = np.inf
        server = MockProcessor(folder, failing=[1], day=1)
        np.testing.assert_allclose(until_done(server, path), EXPECTED, atol=0.3)
        assert_nothing_lost_or_doubled(server, path)
    assert steps > 30


@pytest.mark.slow
def test_real_processes_that_are_killed_in_turn(tmp_path):
    code = (
        "import itertools, os, signal, sys; from test_queue import *; steps = itertools.count()\n"
        "def step(): next(steps) == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)\n"
        "until_done(MockProcessor('engine', step, failing=[1], day=int(sys.argv[1])), 'run.job')"
    )
    places = [Path(__file__).parent, Path(tg.__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, places))}
    for steps, status in (1, -signal.SIGKILL), (4, -signal.SIGKILL), (5, -signal.SIGKILL), (99, 0):
        command = [sys.executable, "-c", code, str(steps)]
        assert subprocess.run(command, cwd=tmp_path, env=environment).returncode == status
    assert_nothing_lost_or_doubled(
        MockProcessor(tmp_path / "engine", failing=[1]), tmp_path / "run.job"
    )


def test_a_failed_job_costs_only_its_own_shots(tmp_path):
    server = MockProcessor(tmp_path, failing=[0])
    job = exported(server)
    with pytest.raises(RuntimeError, match="fridge is warm"):
        job.run(server.get_sampler(), SHOTS, batch_size=20)
    assert sum(len(one.bits) for one in job.shots) == server.shots() == 3 * SHOTS
    job.run(server.get_sampler(), SHOTS)
    assert server.shots() == 6 * SHOTS


def test_a_lost_connection_sends_nothing_again(tmp_path):
    steps = itertools.count()

    def step():
        if next(steps) == 3:
            raise ConnectionError

    server = MockProcessor(tmp_path, step)
    job = exported(server)
    with pytest.raises(ConnectionError):
        job.run(server.get_sampler(), SHOTS)
    job.run(server.get_sampler(), SHOTS)
    assert (len(server.jobs()), server.shots()) == (2, 6 * SHOTS)


def test_missing_shots_move_when_a_qubit_is_gone(tmp_path):
    server, path = MockProcessor(tmp_path / "engine", failing=[2]), tmp_path / "run.job"
    with pytest.raises(RuntimeError, match="600 shots are missing"):
        script(server, path, "readout")
    gone = min(exported(server).circuits[0].all_qubits())
    server = MockProcessor(server.folder, day=1, without=[gone])
    job = tg.hardware.load(path, processor=server.get_sampler())
    assert gone not in job.processor.qubits
    job.submit(server.get_sampler())
    np.testing.assert_allclose(job.collect(server.get_sampler()), EXPECTED, atol=0.3)
    assert [len(job.bits(index)) for index in range(6)] == [SHOTS] * 6
    assert tg.hardware.load(path).circuits == job.circuits


def test_two_processes_share_one_file(tmp_path):
    server, path = MockProcessor(tmp_path / "engine"), tmp_path / "run.job"
    exported(server).save(path)
    jobs, sampler = [tg.hardware.load(path) for _ in range(2)], server.get_sampler()
    assert [job.submit(sampler, SHOTS) for job in jobs] == [2, 0]
    np.testing.assert_array_equal(*(job.collect(sampler) for job in jobs))
    assert_nothing_lost_or_doubled(server, path)


def test_googles_virtual_engine_has_a_queue_too():
    engine = cirq_google.engine.create_noiseless_virtual_engine_from_latest_templates()
    sampler = engine.get_sampler("rainbow")
    job = tg.hardware.export(LAYER, POINTS, sampler)
    with pytest.raises(ValueError, match="Nothing was submitted"):
        job.collect(sampler)
    assert (job.submit(sampler, SHOTS), job.submit(sampler, SHOTS)) == (2, 0)
    np.testing.assert_allclose(job.collect(sampler, wait=False), EXPECTED, atol=0.3)
    assert len(engine.list_jobs()) == 2
    with pytest.raises(TypeError, match="no queue"):
        job.submit(cirq.Simulator())
