"""Long runs, Ctrl-C, threads, scaling and limits. TFQ_GINV_QUICK=1 shortens the long ones."""

import gc
import json
import os
import re
import signal
import subprocess
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cirq
import networkx as nx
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


def random_graphs(size):
    return [nx.gnm_random_graph(8, 12, seed=k) for k in range(size)]


def read_all(dataset):
    for _ in dataset.batch(32):
        pass


def networkx_graphs(size, folder):
    graphs = random_graphs(size)
    return lambda: read_all(tg.datasets.from_networkx(graphs, len))


def graph6_file(size, folder):
    (folder / "all.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, random_graphs(size))))
    return lambda: read_all(tg.datasets.from_graph6(folder / "all.g6", len))


def tu_folder(size, folder):
    edges = [8 * k + 1 + np.array(g.to_directed().edges) for k, g in enumerate(random_graphs(size))]
    tables = {
        "A": np.concatenate(edges),
        "graph_indicator": np.arange(8 * size) // 8 + 1,
        "graph_labels": np.arange(size) % 2,
        "node_labels": np.arange(8 * size) % 3,
    }
    for name, table in tables.items():
        np.savetxt(folder / f"SET_{name}.txt", table, "%d", ", ")
    return lambda: read_all(tg.datasets.from_tu(folder))


def own_circuits(size, folder):
    a, b = cirq.LineQubit.range(2)
    circuits = [cirq.Circuit(cirq.ry(k / size).on(a), cirq.CNOT(a, b)) for k in range(size)]
    return lambda: read_all(tg.datasets.from_circuits(circuits, np.arange(size) % 2))


def own_arrays(size, folder):
    states = np.full((size, 256), 1 / 16, np.complex64)
    return lambda: read_all(tg.datasets.from_arrays(states, np.arange(size) % 2))


def generated(name, n):
    def work(size, folder):
        return lambda: read_all(getattr(tg.datasets, name)(n, size=size))

    return pytest.param(work, id=name)


def fit(size, folder):
    model, data = graph_model(8), tg.datasets.from_networkx(random_graphs(size), nx.density)
    return lambda: model.fit(data.batch(32), shuffle=False, verbose=0)


def predict(size, folder):
    model, data = graph_model(8), tg.datasets.from_networkx(random_graphs(size))
    return lambda: model.predict(data.batch(32), verbose=0)


def predict_in_one_batch(size, folder):
    layer, states = tg.layers.Equivariant(tg.groups.Symmetric(8), 2), np.full((size, 256), 1j / 16)
    return lambda: layer(states)


@pytest.mark.parametrize(
    "prepare",
    [
        *(networkx_graphs, graph6_file, tu_folder, own_circuits, own_arrays),
        *(generated(name, 4) for name in ("purity", "entanglement", "phases", "symmetric_states")),
        *(generated(f"time_reversal_{name}", 4) for name in ("states", "dynamics")),
        *(fit, predict, predict_in_one_batch),
    ],
)
def test_ten_times_the_data_take_at_most_ten_times_the_time(prepare, tmp_path):
    usual = 96 if QUICK else 1024

    def seconds(size):
        # The best run is one that compiles nothing.
        work = prepare(size, tmp_path)
        return min(timeit.repeat(work, timer=time.process_time, repeat=4, number=1))

    # Linear work gives exactly ten, so the clock's noise needs room. Quadratic work gives 100.
    assert seconds(10 * usual) / seconds(usual) < 10 * 1.5


# For each page of the manual: a request just past each of its limits, and what the error must say.
PAST_THE_LIMITS = """
# layers
engine.Program(cirq.Circuit(cirq.H.on_each(line(40)))).run() -> memory
layers.QGCNN(2)(1 - np.eye(40)[None]) -> memory
engine.Program(cirq.Circuit(OnlyMatrix().on(*line(13)))).run() -> 12
engine.Program(cirq.Circuit(gates.evolve(chain(10), 1e7))).run() -> above 1,000,000
# gates
cirq.unitary(gates.evolve(sum(map(X, range(14))))) -> 13
# groups
groups.Unitary(13).sample(0) -> 12
groups.commutant(groups.Unitary(2), copies=9) -> 8
groups.commutant(groups.LocalUnitary(2), copies=9) -> 8
groups.commutant(groups.Orthogonal(2), copies=8) -> 7
groups.commutant(groups.Generated([cirq.CNOT(*line(2))], qubits=line(11))).dimension -> 10
groups.commutant(groups.Cyclic(40), locality=4)[-1] -> 300,000
groups.commutant(groups.Symmetric(50))[5000].pauli_sum() -> 300,000
groups.commutant(groups.Symmetric(13))[1].matrix() -> 12
groups.twirl(cirq.PauliString(dict.fromkeys(line(6), "X")), groups.Symmetric(50)) -> 300,000
groups.twirl(np.eye(2**11), groups.SU2(11)) -> 10
groups.lie_closure([*map(X, range(12)), *map(Z, range(12)), *(Z(k) * Z(k + 1) for k in range(11))]) -> 100,000
groups.Symmetric(100_001) -> 100,000
groups.commutant(groups.SU2(1), copies=9, locality=1)[-1] -> 2,500
groups.lie_closure([sum(map(Z, range(24))), chain(24)]) -> 3,000,000
# invariant-models
layers.Invariant(groups.Symmetric(60), copies=2, locality=3) -> Pauli
layers.Invariant(groups.Cyclic(14)) -> locality
layers.Invariant(groups.LocalUnitary(15), copies=2) -> 20,000
layers.Equivariant(groups.SU2(20), 1, copies=2) -> memory
# multi-copy
layers.LearnedEntanglement(copies=7) -> 6
layers.LearnedEntanglement(copies=4, locality=3, qubits=5) -> 20,?000
layers.SubsystemPurities()(zero(16)) -> 30
layers.Entanglement("concentratable", range(14))(zero(17)) -> 30
layers.MultiCopy(cirq.Circuit(), Z(0), register=line(40)) -> memory
# separation
analysis.shots_needed("bell", [25]) -> 24
# symmetric-states
layers.Entanglement("n_tangle")({"dicke": np.eye(1, 41) + 0j}) -> memory
# kernels
kernels.FidelityKernel(groups.Symmetric(9)) -> 50,000
kernels.FidelityKernel(groups.PauliSymmetry([*map(X, range(11))])) -> 2,000
kernels.FidelityKernel(groups.Generated([cirq.CNOT(*line(2))], qubits=line(13))) -> 12
kernels.FidelityKernel()(np.tile([1, 0j], (10**6, 1))) -> memory
# graph-data, quantum-data
datasets.atlas(8) -> 7
datasets.purity(14, 1) -> 13
datasets.time_reversal_dynamics(14, 1) -> 13
datasets.time_reversal_states(27, 1) -> 26
# feature-maps, ground-states
maps.Rotation(29).states([1.0]) -> 268,435,456
maps.Amplitude(17).circuit_at(np.ones(2**17)) -> 16
maps.GroundState(ising(25)).states([1.0]) -> 24
maps.ImaginaryTime(ising(25)).states([1.0]) -> 24
maps.FastForward(ising(12)).unitary(1.0) -> 11
maps.FastForward(ising(8)).pauli_decomposition(1.0) -> 7
datasets.phases(24, 100) -> 134,217,728
# spectra
analysis.gap_spectrum(maps.Adiabatic(ising(4), 100, 200)).counts -> log_counts
analysis.gap_spectrum(maps.Adiabatic(ising(4), 100, 1500)).frequencies -> limit
analysis.mode_spectrum(encoding(cirq.rx(x * math.log(k + 2)).on(q) for k, q in enumerate(line(60)))) -> the limit is 4,194,304
analysis.mode_spectrum(encoding([cirq.rx(x * math.log(p)).on(q), cirq.H(q)] for p in sympy.primerange(200) for q in line(1))).frequencies -> 8,388,608
analysis.mode_spectrum(encoding(gates.evolve(chain(12), x))) -> 11
analysis.fourier_series(maps.Adiabatic(ising(4), 100, 1700), Z(0)) -> limit
analysis.fourier_series(encoding(cirq.rx(x * math.log(p)).on(q) for p, q in zip(sympy.primerange(20), line(8))), Z(0)) -> 2,?001
analysis.fourier_series(maps.Adiabatic(ising(12), 100, 400), Z(0)) -> limit
# noise
layers.PQC(cirq.Circuit(cirq.depolarize(0.1, 6).on(*line(6))), Z(0))(zero(6)) -> 5
layers.State(cirq.Circuit(cirq.H.on_each(line(20))), noise=cirq.depolarize(0.1))(zero(20)) -> memory
# backends
layers.PQC(cirq.Circuit(gates.evolve(chain(8), 1e3 * x)), Z(0), [x], sampler, 1)(np.ones((1, 1))) -> 1,?024
backends.to_tfq_measurements(observables.SwapTest(), 9) -> 16|TensorFlow Quantum
layers.Entanglement("meyer_wallach", qubits=2, backend=cirq.Simulator(), repetitions=1)(datasets.to_tensor([cirq.Circuit(cirq.H.on_each(line(21)))], line(2))) -> too many qubits
# hardware
hardware.export(layers.SwapTest(), zero(11)) -> 10
hardware.export(layers.SwapTest(), np.eye(64, dtype=complex)[None] / 64) -> 10
hardware.export(layers.BellDynamics(), np.eye(64, dtype=complex)[None]) -> 5
hardware.export(layers.PQC(cirq.Circuit(), Z(0), qubits=60), {"dicke": np.ones((1, 61), complex) / 61**0.5}) -> 2,500
devices.compile_circuit(cirq.Circuit(gates.evolve(chain(6)), cirq.measure(line(6)))) -> tolerance
devices.compile_circuit(cirq.Circuit(cirq.H.on_each(line(24)), cirq.measure(line(24)))) -> 23
hardware.export(layers.SwapTest(), zero(2), devices.Processor("rainbow", limits=devices.Limits(moments=2))) -> moments
hardware.export(layers.SwapTest(), zero(2), devices.Processor("rainbow", limits=devices.Limits(program_bytes=9))) -> bytes
"""  # noqa: E501

REFUSE_ALL = """
import json, math, resource, sys, time
import cirq, numpy as np, psutil, sympy, tensorflow as tf
from tfq_ginv import *

maps, ising, line, x = feature_maps, hamiltonians.ising, cirq.LineQubit.range, sympy.Symbol("x")
X, Z = (lambda k: cirq.X(cirq.q(k))), (lambda k: cirq.Z(cirq.q(k)))
chain = lambda n: sum(X(k) + Z(k) * Z(k + 1) for k in range(n - 1))
zero = lambda n: np.eye(1, 2**n, dtype="complex64")
encoding = lambda gates: maps.CircuitMap(cirq.Circuit(gates), [x])

class OnlyMatrix(cirq.Gate):
    _num_qubits_ = lambda self: 13
    _has_unitary_ = lambda self: True
    _unitary_ = lambda self: np.eye(2**13)

sampler = cirq.ZerosSampler()
# Compiling is no part of a refusal.
for dtype in "float32", "float64":
    layers.QGCNN(1, dtype=dtype)(np.zeros((1, 2, 2)))
groups.lie_closure([X(0), Z(0)])
cap = psutil.Process().memory_info().data + 2**30
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for request in sys.argv[1:]:
    start, message = time.process_time(), None
    try:
        eval(request)
    except (ValueError, MemoryError, ImportError, tf.errors.OpError) as error:
        message = str(error)
    print(json.dumps([message, time.process_time() - start]), flush=True)
"""


@on_linux
def test_each_limit_refuses_quickly_under_a_memory_cap():
    reasons = dict(re.findall(r"(.+) -> (.+)", PAST_THE_LIMITS))
    command = [sys.executable, "-c", REFUSE_ALL, *reasons]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    faults = []
    for (request, reason), line in zip(reasons.items(), done.stdout.splitlines(), strict=True):
        message, seconds = json.loads(line)
        # NumPy says "Unable to allocate" when the cap is what stopped a request.
        if not re.search(reason, message or "") or "allocat" in message or seconds > 10:
            faults.append(f"{request}: {message} ({seconds:.0f} s)")
    assert not faults, "\n".join(faults)
