"""A model round every layer. As a program, it trains those that are saved in a folder."""

import itertools
import sys
from pathlib import Path

import cirq
import numpy as np
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras, layers = tf.keras, tg.layers

Q = cirq.LineQubit.range(2)
W, V, X = sympy.symbols("w v x")
ANSATZ = cirq.Circuit(cirq.ry(W).on(Q[0]), cirq.CNOT(*Q), cirq.rx(V).on(Q[1]))
ENCODE = cirq.Circuit(cirq.rx(W * X).on_each(Q), cirq.CZ(*Q))
READOUT = [cirq.Y(Q[1]), cirq.Z(Q[0]) * cirq.Y(Q[1]) + cirq.Z(Q[1])]

RNG = np.random.default_rng(0)
FEATURES = RNG.uniform(-0.9, 0.9, (4, 1)).astype(np.float32)
UNITARIES = np.complex64([cirq.testing.random_unitary(2, random_state=k) for k in range(4)])
STATES = np.complex64([cirq.testing.random_superposition(4, random_state=k) for k in range(4)])
DENSITIES = np.complex64([cirq.testing.random_density_matrix(4, random_state=k) for k in range(4)])
UPPER = np.triu(RNG.random((4, 3, 3)) < 0.7, 1)
GRAPHS = np.float32(UPPER | UPPER.swapaxes(1, 2))
MOLECULES = {
    "adjacency": np.stack([GRAPHS, GRAPHS[::-1]], -1),
    "nodes": RNG.random((4, 3, 2), np.float32),
    "mask": np.arange(3) < np.array([[3], [2], [1], [3]]),
}
TARGETS = RNG.random((4, 1), np.float32)


def pqc(**options):
    return layers.PQC(ANSATZ, READOUT, **options)


def encode(**options):
    return layers.State(ENCODE, [X], **options)


def stack(inputs, *steps):
    for step in steps:
        inputs = step(inputs)
    return inputs


def side_by_side(inputs, *branches):
    return keras.layers.Concatenate()([branch(inputs) for branch in branches])


def measures(x):
    states = stack(x, keras.layers.Dense(1), encode())
    group = tg.groups.Symmetric(2)
    return side_by_side(
        states,
        layers.SwapTest([0]),
        layers.Moment(3, [1]),
        layers.SubsystemPurities(),
        layers.Entanglement("meyer_wallach"),
        layers.LearnedEntanglement(),
        layers.BellMeasurement(),
        layers.TimeReversal(1),
        lambda x: stack(x, layers.Equivariant(group, 1), layers.Invariant(group, units=2)),
        lambda x: layers.Overlap()([x, tg.groups.SU2(2).sample(0).act(x)]),
    )


def copies(states):
    line = cirq.LineQubit.range(5)
    joint = cirq.Circuit(cirq.XX(a, b) ** W for a, b in itertools.pairwise(line))
    return side_by_side(
        states, layers.AncillaTest(joint), layers.MultiCopy(joint, cirq.Z(line[1]), ancillas=1)
    )


def chain(x):
    middle = layers.State(ANSATZ)
    feature_map = layers.FeatureMap(tg.feature_maps.Rotation(2))
    return layers.Chain([feature_map, middle, encode(), middle, pqc()])(keras.layers.Dense(2)(x))


def noise(inputs):
    options = {"noise": cirq.depolarize(0.05), "regularizer": "l2"}
    return layers.PQC(ENCODE + ANSATZ, READOUT, [X], **options)(inputs)


def shots(x):
    options = {"repetitions": 50, "differentiator": "parameter_shift", "seed": 1}
    return layers.PQC(ENCODE + ANSATZ, READOUT, [X], **options)(x)


def graphs(inputs):
    untied = layers.QGCNN(1, ["XX", "Z"], tied=False, pooling="sum")
    edges = layers.QGCNN(1, pooling="edges", node_embedding=1, edge_embedding=1)
    return side_by_side(inputs, layers.QGCNN(2), untied, lambda x: keras.layers.Flatten()(edges(x)))


def pooling(x):
    ring = tg.groups.Cyclic(4)
    states = layers.FeatureMap(tg.feature_maps.Rotation(4))(x)
    network = layers.QCNN(ring, keep=[[0, 2]])
    return side_by_side(states, network, lambda x: stack(x, layers.Pool(ring), pqc()))


def forces(points):
    field = layers.Forces(layers.InvariantNetwork(tg.spaces.Points(2), depth=1))(points)
    return keras.layers.Flatten()(field["forces"] / 8)


def images(pixels):
    space = tg.spaces.Image(2, 2)
    plain = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1, "tanh")])
    return side_by_side(
        pixels,
        layers.GroupAverage(plain, space),
        layers.Chain([layers.Encode(space), layers.Invariant(space.group, locality=1)]),
    )


CASES = {
    "measures": (measures, FEATURES),
    "copies": (copies, STATES),
    "dynamics": (
        lambda x: side_by_side(x, layers.Dynamics(ANSATZ, READOUT), layers.BellDynamics()),
        UNITARIES,
    ),
    "unitary": (lambda x: layers.BellDynamics()(layers.Unitary(ENCODE + ANSATZ, [X])(x)), FEATURES),
    "chain": (chain, FEATURES),
    "natural": (chain, FEATURES),
    "noise": (noise, (DENSITIES, FEATURES)),
    "shots": (shots, FEATURES),
    "pooling": (pooling, FEATURES),
    "forces": (forces, RNG.random((4, 2, 3), np.float32)),
    "images": (images, RNG.random((4, 2, 2), np.float32)),
    "graphs": (graphs, MOLECULES),
}


def build(case):
    body, data = CASES[case]
    inputs = tf.nest.map_structure(lambda a: keras.Input(a.shape[1:], dtype=a.dtype.name), data)
    return keras.Model(inputs, keras.layers.Dense(1)(body(inputs)))


def train(model, case):
    # Adam would turn the rounding errors of a gradient that is zero into whole steps.
    optimizer = keras.optimizers.SGD(0.05, momentum=0.5)
    if case == "natural":
        optimizer = tg.optimizers.NaturalGradient(0.05, damping=0.1)
    model.compile(optimizer, "mse")
    batches = tf.data.Dataset.from_tensors((CASES[case][1], TARGETS))
    model.fit(batches.repeat(4), shuffle=False, verbose=0)
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, (_, data) in CASES.items():
        model = train(tg.load_model(folder / f"{name}.keras"), name)
        model.save(folder / f"trained_{name}.keras")
        np.save(folder / f"{name}.npy", model(data))
