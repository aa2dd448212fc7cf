"""Long runs, interruptions, threads and limits. TFQ_GINV_QUICK=1 shortens the long ones."""

import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cirq
import numpy as np
import psutil
import pytest
import tensorflow as tf

import tfq_ginv as tg

pytestmark = pytest.mark.slow

keras = tf.keras
ROOT = Path(__file__).parents[2]
QUICK = os.environ.get("TFQ_GINV_QUICK") == "1"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def graph_model(nodes):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((nodes, nodes)), tg.layers.QGCNN(2), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model


def test_interrupted_training_resumes_to_the_same_weights(tmp_path):
    data = tg.datasets.atlas(5).batch(8)
    whole = graph_model(5)
    whole.fit(data, epochs=6, shuffle=False, verbose=0)

    def interrupt(batch, logs):
        if int(broken.optimizer.iterations) == 3 * len(data) + 2:
            raise KeyboardInterrupt

    broken, path = graph_model(5), str(tmp_path / "checkpoint.keras")
    stop = keras.callbacks.LambdaCallback(on_train_batch_end=interrupt)
    callbacks = [keras.callbacks.ModelCheckpoint(path), stop]
    with pytest.raises(KeyboardInterrupt):
        broken.fit(data, epochs=6, callbacks=callbacks, shuffle=False, verbose=0)

    resumed = tg.load_model(path)
    assert not np.allclose(resumed.get_weights()[0], whole.get_weights()[0])
    resumed.fit(data, initial_epoch=3, epochs=6, shuffle=False, verbose=0)
    for ours, theirs in zip(resumed.get_weights(), whole.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


ENDLESS = """
import signal
import cirq, numpy as np, tensorflow as tf, tfq_ginv as tg
signal.signal(signal.SIGINT, signal.default_int_handler)
layer = tg.layers.PQC(tg.circuits.hardware_efficient(16, 8), cirq.Z(cirq.q(0)), features=[{name!r}])
model = tf.keras.Sequential([tf.keras.Input((1,)), layer])
model.compile("sgd", "mse")
model.train_on_batch(np.ones((16, 1)), np.ones((16, 1)))
data = tf.data.Dataset.from_tensors((np.ones(({batch}, 1), "float32"),) * 2)
ready = tf.keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: print(flush=True))
try:
    model.fit(data.repeat(10**9), callbacks=[ready], shuffle=False, verbose=0)
except KeyboardInterrupt:
    raise SystemExit(130)
"""


@on_linux
@pytest.mark.parametrize("batch", [16, 50_000], ids=["between_steps", "within_a_step"])
def test_ctrl_c_ends_training_within_seconds(batch):
    name = min(cirq.parameter_names(tg.circuits.hardware_efficient(16, 8)))
    command = [sys.executable, "-c", ENDLESS.format(name=name, batch=batch)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            # Tracing takes less than this, so the signal arrives while circuits run.
            child = psutil.Process(process.pid)
            start = child.cpu_times().user
            while child.cpu_times().user < start + 4 and process.poll() is None:
                time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=15) == 130
        finally:
            process.kill()


def test_memory_does_not_grow_over_100_000_steps():
    steps = 200 if QUICK else 10_000
    batch = next(iter(tg.datasets.atlas(4).batch(8)))
    sizes = []

    def record(epoch, logs):
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)

    data = tf.data.Dataset.from_tensors(batch).repeat(steps)
    callback = keras.callbacks.LambdaCallback(on_epoch_end=record)
    graph_model(4).fit(data, epochs=11, callbacks=[callback], shuffle=False, verbose=0)
    assert sizes[-1] - sizes[0] < 10 * 2**20  # 100 bytes a step


def test_threads_predict_what_one_thread_does():
    group = tg.groups.Cyclic(8)
    layers = [tg.layers.Equivariant(group, 2), tg.layers.Invariant(group, units=2, locality=2)]
    states = keras.Sequential([keras.Input((256,), dtype="complex64"), *layers])
    graphs = keras.Sequential([keras.Input((None, None)), tg.layers.QGCNN(2)])
    jobs = []
    for k in range(8):
        data = tg.datasets.time_reversal_states(8, 5 + k, seed=k), tg.datasets.atlas(3 + k % 4)
        for model, dataset in zip((states, graphs), data, strict=True):
            jobs.append((model, next(iter(dataset.batch(3 + k)))[0]))
    rounds = 3 if QUICK else 100

    # The threads go first, so that they also compile at the same time.
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda job: job[0].predict_on_batch(job[1]), jobs * rounds))
    expected = [model(inputs) for model, inputs in jobs]
    for result, alone in zip(results, expected * rounds, strict=True):
        np.testing.assert_allclose(result, alone, atol=1e-6)


PAST_THE_LIMITS = """
tg.engine.Program(cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(40)))).run()
tg.layers.QGCNN(2)(np.triu(np.ones((1, 40, 40)), 1) + np.tril(np.ones((1, 40, 40)), -1))
tg.layers.Invariant(tg.groups.Cyclic(14))
tg.layers.LearnedEntanglement(copies=7)(np.eye(1, 16, dtype="complex64"))
tg.layers.SubsystemPurities()(np.eye(1, 2**16, dtype="complex64"))
tg.groups.Unitary(13).sample(0)
tg.groups.commutant(tg.groups.Unitary(2), copies=9)
tg.groups.commutant(tg.groups.Orthogonal(2), copies=8)
tg.groups.twirl(cirq.PauliString({cirq.q(k): "X" for k in range(6)}), tg.groups.Symmetric(50))
tg.kernels.FidelityKernel(tg.groups.Symmetric(20))
tg.kernels.FidelityKernel()(np.tile([1, 0j], (10**6, 1)))
tg.datasets.purity(14, 1)
tg.datasets.time_reversal_states(27, 1)
tg.datasets.phases(24, 100)
tg.feature_maps.GroundState(tg.hamiltonians.ising(25)).states([1.0])
tg.feature_maps.Rotation(29).states([1.0])
tg.feature_maps.FastForward(tg.hamiltonians.ising(12)).unitary(1.0)
tg.analysis.gap_spectrum(tg.feature_maps.Adiabatic(tg.hamiltonians.ising(4), 100, 5000)).counts
tg.analysis.shots_needed("bell", [25])
"""

REFUSE_ALL = """
import resource, sys, time
import cirq, numpy as np, psutil, tensorflow as tf, tfq_ginv as tg
tg.layers.QGCNN(1)(np.zeros((1, 2, 2))), tg.datasets.atlas(2), tg.analysis.shots_needed
cap = psutil.Process().memory_info().data + 2**30
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for request in sys.argv[1:]:
    start = time.process_time()
    try:
        eval(request)
        print("accepted:", request)
    except (ValueError, MemoryError, tf.errors.OpError) as error:
        if not str(error) or "allocat" in str(error).lower():
            print("ran out of memory:", request)
    if time.process_time() - start > 10:
        print("slow:", request)
"""


@on_linux
def test_each_limit_refuses_quickly_under_a_memory_cap():
    command = [sys.executable, "-c", REFUSE_ALL, *PAST_THE_LIMITS.strip().splitlines()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""
