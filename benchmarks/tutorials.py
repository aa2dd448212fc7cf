"""The workloads of TensorFlow Quantum's tutorials, beside it: python -m benchmarks.tutorials

Both libraries run the same Keras code, on the same generated circuits and first weights, and their
outputs after training must agree. The first epoch includes building the model and tracing it. Later
epochs are a median. Each library is first warmed up on a small problem. "Keras alone" is the
first and a later epoch with a classical stand-in for the quantum layers, which no library can beat.
"""

import argparse
import dataclasses
import gc
import itertools
import os
import statistics
import time
from collections.abc import Callable

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TFQ's layers need it.

import cirq
import numpy as np
import sympy
import tensorflow as tf
import tensorflow_quantum as tfq

import tfq_ginv as tg

keras = tf.keras


def first_weights():
    return lambda shape, dtype: np.random.default_rng(0).uniform(0, 2, shape).astype("float32")


class Ours:
    convert = staticmethod(tg.datasets.to_tensor)

    def prepend(self, circuit):
        return tg.layers.AddCircuit(prepend=circuit)

    def pqc(self, circuit, readout):
        return tg.layers.PQC(circuit, readout, initializer=first_weights())

    noisy_pqc = pqc

    def controlled(self, circuit, readout, symbols):
        return tg.layers.PQC(circuit, readout, features=symbols)

    def on_numbers(self, circuit, readout, symbols):
        return tg.layers.PQC(circuit, readout, features=symbols)

    def expectation(self, readout, qubits, symbols=()):
        return tg.layers.PQC(cirq.Circuit(), readout, symbols, data_symbols=symbols, qubits=qubits)

    def sample(self, qubits, repetitions):
        return tg.layers.Sample(cirq.Circuit(), repetitions, qubits=qubits, seed=0)


class OursOnTheirTensors(Ours):
    convert = staticmethod(tfq.convert_to_tensor)


@dataclasses.dataclass
class Theirs:
    trajectories: int = 10  # as in the tutorial on noise
    convert = staticmethod(tfq.convert_to_tensor)

    def prepend(self, circuit):
        return lambda data: tfq.layers.AddCircuit()(data, prepend=circuit)

    def pqc(self, circuit, readout):
        return tfq.layers.PQC(circuit, readout, initializer=first_weights())

    def noisy_pqc(self, circuit, readout):
        options = {"repetitions": self.trajectories, "sample_based": False}
        return tfq.layers.NoisyPQC(circuit, readout, initializer=first_weights(), **options)

    def controlled(self, circuit, readout, symbols):
        return tfq.layers.ControlledPQC(circuit, readout)

    def on_numbers(self, circuit, readout, symbols):
        layer, empty = tfq.layers.ControlledPQC(circuit, readout), self.convert([cirq.Circuit()])
        return lambda values: layer([tf.repeat(empty, tf.shape(values)[0]), values])

    def expectation(self, readout, qubits, symbols=()):
        layer, operators = tfq.layers.Expectation(), self.convert([readout])

        def call(inputs):
            data, values = inputs if symbols else (inputs, tf.zeros([len(inputs), 0]))
            own = tf.tile(operators, [len(data), 1])
            return layer(data, operators=own, symbol_names=[*symbols], symbol_values=values)

        return call

    def sample(self, qubits, repetitions):
        layer = tfq.layers.Sample()
        return lambda data: layer(data, repetitions=repetitions).to_tensor()


class Classical:
    """Stand-ins with the layers' shapes."""

    convert = staticmethod(tg.datasets.to_tensor)

    def prepend(self, circuit):
        return lambda data: data

    def pqc(self, circuit, readout):
        dense = keras.layers.Dense(len(readout))
        return lambda data: dense(tf.cast(tf.strings.length(data), "float32")[:, None] / 1e6)

    noisy_pqc = pqc

    def controlled(self, circuit, readout, symbols):
        return lambda inputs: inputs[1][:, : len(readout)]

    def on_numbers(self, circuit, readout, symbols):
        return lambda values: values[:, : len(readout)]


@dataclasses.dataclass
class Workload:
    """`build` makes a library's model. With `labels` it is fitted, and without only called.

    Attributes:
        circuits: One list for all the epochs, or a new one for each.
        numbers: The model's input after the circuits, if it has one.
        is_noisy: Whether TFQ's outputs are random, so that only untrained models can be compared.
    """

    build: Callable
    circuits: list[list[cirq.Circuit]]
    numbers: np.ndarray | None = None
    labels: np.ndarray | None = None
    batch: int = 32
    epochs: int = 3
    distance: Callable = lambda ours, theirs: abs(ours - theirs).max()
    tolerance: float = 2e-3
    is_noisy: bool = False


def symbols_for(count):
    """Both libraries sort these alike."""
    return [sympy.Symbol(f"w{k:03}") for k in range(count)]


def circuit_input():
    return keras.Input((), dtype="string")


def dense(units, activation=None):
    seeded = keras.initializers.GlorotUniform(seed=units)
    return keras.layers.Dense(units, activation, kernel_initializer=seeded)


def turns(qubit, angles):
    return [gate(qubit) ** t for gate, t in zip((cirq.X, cirq.Y, cirq.Z), angles, strict=True)]


def calibration(rng):
    """A network learns the three angles that undo a qubit's unknown rotation."""
    qubit, angles = cirq.GridQubit(0, 0), symbols_for(3)
    drift = cirq.Circuit(turns(qubit, rng.uniform(0, 2, 3)))

    def build(library):
        data, command = circuit_input(), keras.Input((1,))
        layer = library.controlled(cirq.Circuit(turns(qubit, angles)), [cirq.Z(qubit)], angles)
        return keras.Model([data, command], layer([data, dense(3)(dense(10, "elu")(command))]))

    commands = np.array([[0.0], [1.0]])
    return Workload(build, [[drift, drift]], commands, 1 - 2 * commands, epochs=30)


def mnist(rng, size=256):
    """Images of 4 x 4 bits as basis states, and XX and ZZ from each pixel to a readout qubit."""
    pixels, out, weights = cirq.GridQubit.rect(4, 4), cirq.GridQubit(-1, -1), iter(symbols_for(32))
    images = rng.random((size, 16)) < 0.3
    circuits = [cirq.Circuit(cirq.X(pixels[k]) for k in np.flatnonzero(one)) for one in images]
    pairs = [gate(pixel, out) ** next(weights) for gate in (cirq.XX, cirq.ZZ) for pixel in pixels]
    circuit = cirq.Circuit(cirq.X(out), cirq.H(out), pairs, cirq.H(out))

    def build(library):
        data = circuit_input()
        return keras.Model(data, library.pqc(circuit, [cirq.Z(out)])(data))

    return Workload(build, [circuits], labels=1.0 - 2 * images[:, 5:6])


def convolution_and_pooling(qubits, weights):
    """A shared two-qubit unitary round the ring, and then the first half pooled into the second."""
    shared, pooled, half = weights[:15], weights[15:21], len(qubits) // 2
    ring = [*zip(qubits, [*qubits[1:], qubits[0]], strict=True)]
    for a, b in ring[::2] + ring[1::2] if half > 1 else ring[:1]:
        yield turns(a, shared[:3]), turns(b, shared[3:6])
        yield [
            gate(a, b) ** t
            for gate, t in zip((cirq.ZZ, cirq.YY, cirq.XX), shared[6:9], strict=True)
        ]
        yield turns(a, shared[9:12]), turns(b, shared[12:])
    for source, sink in zip(qubits[:half], qubits[half:], strict=True):
        yield turns(sink, pooled[:3]), turns(source, pooled[3:]), cirq.CNOT(source, sink)
        yield cirq.inverse(turns(sink, pooled[:3]))


def qcnn(rng, filters=0):
    """Cluster states with an excitation: a whole QCNN, or filters before a classical network."""
    qubits, weights = cirq.GridQubit.rect(1, 8), symbols_for(63)
    cluster = cirq.Circuit(cirq.H.on_each(qubits), map(cirq.CZ, qubits, [*qubits[1:], qubits[0]]))
    angles = rng.uniform(-np.pi, np.pi, 112)
    circuits = [cirq.Circuit(cirq.rx(angle)(qubits[k % 8])) for k, angle in enumerate(angles)]
    levels = [
        cirq.Circuit(convolution_and_pooling(qubits[first:], weights[21 * k :]))
        for k, first in enumerate((0, 4, 6))
    ]

    def build(library):
        data = circuit_input()
        excited = library.prepend(cluster)(data)
        if not filters:
            whole = library.pqc(levels[0] + levels[1] + levels[2], [cirq.Z(qubits[-1])])
            return keras.Model(data, whole(excited))
        readout = [*map(cirq.Z, qubits[4:])]
        found = [library.pqc(levels[0], readout)(excited) for _ in range(filters)]
        return keras.Model(data, dense(1)(dense(8)(keras.layers.concatenate(found))))

    labels = np.where(abs(angles) < np.pi / 2, 1.0, -1.0)[:, None]
    return Workload(build, [circuits], labels=labels, batch=16, epochs=5)


def random_layers(rng, qubits, depth, first_angle=None):
    """A rotation about a random axis on each qubit, and then a ladder of CZ."""
    moments = [cirq.Moment(cirq.ry(np.pi / 4).on_each(qubits))]
    ladder = [cirq.Moment(map(cirq.CZ, qubits[k::2], qubits[k + 1 :: 2])) for k in (0, 1)]
    for layer in range(depth):
        angles = rng.uniform(0, 2 * np.pi, len(qubits)).tolist()
        if first_angle is not None and not layer:
            angles[0] = first_angle
        axes = rng.choice([cirq.rx, cirq.ry, cirq.rz], len(qubits))
        rotations = (axis(t)(qubit) for axis, t, qubit in zip(axes, angles, qubits, strict=True))
        moments += [cirq.Moment(rotations), *ladder]
    return cirq.Circuit.from_moments(*moments)


def barren_plateaus(rng, n=10, depth=50, size=32):
    """The gradient for one symbol of each random circuit. Each epoch has new circuits."""
    qubits, theta = cirq.GridQubit.rect(1, n), sympy.Symbol("theta")
    epochs = [[random_layers(rng, qubits, depth, theta) for _ in range(size)] for _ in range(3)]

    def build(library):
        layer = library.expectation([cirq.Z(qubits[0]) * cirq.Z(qubits[1])], qubits, [theta])

        def gradient(inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs[1])
                values = layer(inputs)
            return tf.concat([values, tape.gradient(values, inputs[1])], axis=1)

        return gradient

    return Workload(build, epochs, rng.uniform(0, 2 * np.pi, (size, 1)))


def random_circuits(rng, shots=None):
    """32 circuits of 9 qubits and 500 gates, read out or sampled. Each epoch has new ones."""
    qubits = cirq.GridQubit.rect(1, 9)
    epochs = [[random_layers(rng, qubits, 29) for _ in range(32)] for _ in range(3)]

    def build(library):
        if not shots:
            return library.expectation([cirq.Z(qubits[4])], qubits)
        return library.sample(qubits, shots)

    if shots:
        return Workload(build, epochs, distance=lack_of_overlap, tolerance=0.03)
    return Workload(build, epochs)


def lack_of_overlap(ours, theirs):
    """How much less often our shots meet theirs than they meet each other: 0.5 if unrelated."""

    def meetings(*pair):
        numbers = (bits.astype(int) @ 2 ** np.arange(bits.shape[2]) for bits in pair)
        return np.mean([np.equal.outer(*one).mean() for one in zip(*numbers, strict=True)])

    first, second = np.split(ours, 2, axis=1)  # TFQ sorts its shots, so its halves differ.
    return abs(1 - meetings(ours, theirs) / meetings(first, second))


def projected_kernel(rng):
    """Each qubit's Bloch vector after Heisenberg steps whose times are the data. All are new."""
    qubits = cirq.GridQubit.rect(1, 11)
    wall = cirq.Circuit(turns(qubit, rng.uniform(-2, 2, 3)) for qubit in qubits)

    def circuit(times):
        bonds = zip(qubits, qubits[1:], times, strict=False)
        step = cirq.Circuit(g(a, b) ** t for a, b, t in bonds for g in (cirq.XX, cirq.YY, cirq.ZZ))
        return wall + step * 10

    def build(library):
        paulis = [pauli(qubit) for qubit in qubits for pauli in (cirq.X, cirq.Y, cirq.Z)]
        return library.expectation(paulis, qubits)

    return Workload(build, [[*map(circuit, one)] for one in rng.normal(0, 0.2, (3, 32, 10))])


def noise(rng):
    """A noisy model on noisy circuits of 4 qubits."""
    qubits, weights = cirq.GridQubit.rect(1, 4), iter(symbols_for(14))

    def noisy(angle):
        circuit = cirq.Circuit(cirq.H.on_each(qubits))
        for _ in range(2):
            circuit.append(cirq.ZZ(a, b) ** angle() for a, b in itertools.pairwise(qubits))
            circuit.append(cirq.X(qubit) ** angle() for qubit in qubits)
        return circuit.with_noise(cirq.depolarize(0.01))

    model = noisy(lambda: next(weights))

    def build(library):
        data = circuit_input()
        return keras.Model(data, library.noisy_pqc(model, [*map(cirq.Z, qubits)])(data))

    circuits = [noisy(rng.random) for _ in range(32)]
    labels = rng.uniform(-1, 1, (32, 4))
    return Workload(build, [circuits], None, labels, batch=16, tolerance=0.06, is_noisy=True)


def reinforcement(rng):
    """A Q-function of 4 qubits that uploads its input five times. No circuits are data."""
    qubits, angles = cirq.GridQubit.rect(1, 4), symbols_for(92)
    circuit, left = cirq.Circuit(), iter(angles)
    for layer in range(6):
        circuit += [gate(next(left))(q) for q in qubits for gate in (cirq.rx, cirq.ry, cirq.rz)]
        if layer < 5:
            circuit += map(cirq.CZ, qubits, [*qubits[1:], qubits[0]])
            circuit += [cirq.rx(next(left))(qubit) for qubit in qubits]
    readout = [cirq.Z(a) * cirq.Z(b) for a, b in (qubits[:2], qubits[2:])]

    def build(library):
        states = keras.Input((4,))
        return keras.Model(states, library.on_numbers(circuit, readout, angles)(dense(92)(states)))

    return Workload(build, [], rng.normal(size=(512, 4)), rng.uniform(-1, 1, (512, 2)), batch=16)


WORKLOADS = {
    "calibration": calibration,
    "MNIST": mnist,
    "QCNN": qcnn,
    "QCNN, three filters": lambda rng: qcnn(rng, filters=3),
    "barren plateaus": barren_plateaus,
    "random circuits": random_circuits,
    "sampling": lambda rng: random_circuits(rng, shots=1000),
    "projected kernel": projected_kernel,
    "noise": noise,
    "reinforcement learning": reinforcement,
}


def inputs_of(workload, tensor):
    numbers = None if workload.numbers is None else tf.constant(workload.numbers, "float32")
    given = [one for one in (tensor, numbers) if one is not None]
    return given if len(given) > 1 else given[0]


def run(workload, library, clock):
    """The seconds of conversion, of the first epoch and of a later one, and the last outputs."""
    gc.collect()
    start = clock()
    tensors = [library.convert(circuits) for circuits in workload.circuits]
    conversion = (clock() - start) / len(tensors) if tensors else None
    epochs = [inputs_of(workload, tensor) for tensor in tensors or [None]]
    gc.collect()
    ends = [clock()]
    model = workload.build(library)
    if workload.labels is None:
        for inputs in epochs:
            outputs = model(inputs)
            ends.append(clock())
    else:
        model.compile(keras.optimizers.SGD(0.01), "mse")
        timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(clock()))
        data = tf.data.Dataset.from_tensor_slices((_as_tuple(epochs[0]), workload.labels))
        model.fit(data.batch(workload.batch), epochs=workload.epochs, callbacks=[timer], verbose=0)
        outputs = model(tf.nest.map_structure(lambda one: one[:32], epochs[0]))
    first, *later = np.diff(ends)
    return (conversion, first, statistics.median(later)), np.asarray(outputs)


def _as_tuple(inputs):
    return tuple(inputs) if isinstance(inputs, list) else inputs


def untrained_outputs(workload, library):
    return np.asarray(workload.build(library)(library.convert(workload.circuits[0][:8])))


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{1 if seconds < 0.1 else 0}f}"


def compared(ours, theirs):
    if ours is None:
        return "-"
    return f"{milliseconds(ours)} / {milliseconds(theirs)} ({theirs / ours:,.1f}x)"


def row(name, workload, library, clock):
    ours, found = run(workload, library, clock)
    theirs, expected = run(workload, Theirs(), clock)
    if workload.is_noisy:
        found, expected = (untrained_outputs(workload, one) for one in (library, Theirs(4000)))
    if not (distance := workload.distance(found, expected)) <= workload.tolerance:
        raise SystemExit(f"The outputs of {name!r} differ by {distance}.")
    floors = () if workload.labels is None else run(workload, Classical(), clock)[0][1:]
    floor = ", ".join(map(milliseconds, floors)) or "-"
    cells = name, *map(compared, ours, theirs), floor, f"{distance:.0e}"
    return f"| {' | '.join(cells)} |"


def warm_up(library):
    """Loads the compiled code of both libraries, on other circuits than those that are timed."""
    rng = np.random.default_rng(1)
    for workload in calibration(rng), barren_plateaus(rng, n=3, depth=2, size=2):
        for one in library, Theirs():
            run(workload, one, time.perf_counter)
    wide = cirq.LineQubit.range(14)
    pair = [cirq.Circuit(cirq.H(qubit)) for qubit in wide[:2]]
    library.expectation([cirq.Z(wide[0])], wide)(library.convert(pair))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {[*WORKLOADS]}")
    parser.add_argument("--tfq-tensors", action="store_true", help="give our layers TFQ's tensors")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    library = OursOnTheirTensors() if options.tfq_tensors else Ours()
    clock = time.process_time if options.cpu else time.perf_counter
    warm_up(library)
    print("Milliseconds, as tfq_ginv / TFQ.\n")
    print(
        "| workload | conversion | first epoch | later epochs | Keras alone | outputs differ by |"
    )
    print("|---|---|---|---|---|---|")
    for name in options.names or WORKLOADS:
        rng = np.random.default_rng([*name.encode()])  # Equal circuits would be found in the cache.
        print(row(name, WORKLOADS[name](rng), library, clock), flush=True)


if __name__ == "__main__":
    main()
