"""One of the workers that TF_CONFIG names. It writes what each model learnt, as JSON."""

import json
import sys
from pathlib import Path

import cirq
import numpy as np
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras
BATCH, SIZE = 8, 16


def symmetric_states():
    return tg.datasets.symmetric_states(12, SIZE, families=["ghz", "coherent"]), [
        tg.layers.Equivariant(tg.groups.Symmetric(12), 1, seed=1),
        tg.layers.Invariant(tg.groups.Symmetric(12), locality=2, units=2, seed=2),
    ]


def graphs():
    return tg.datasets.atlas([3, 4, 5]).take(SIZE), [tg.layers.QGCNN(1, seed=1)]


def circuits():
    qubits = cirq.LineQubit.range(2)
    layer = tg.layers.PQC(tg.circuits.real(2, 1), cirq.Z(qubits[0]), qubits=qubits, seed=1)
    return tg.datasets.time_reversal_states(2, SIZE, form="circuits"), [layer]


def features():
    q, (w, x) = cirq.LineQubit(0), sympy.symbols("w x")
    inputs = np.linspace(-1, 1, SIZE, dtype=np.float32)[:, None]
    layer = tg.layers.PQC(cirq.Circuit(cirq.ry(w + x)(q)), cirq.Z(q), features=[x], seed=1)
    return tf.data.Dataset.from_tensor_slices((inputs, (inputs[:, 0] > 0) * 1)), [layer]


def train(task, strategy):
    with strategy.scope():
        dataset, layers = task()
        inputs = outputs = tf.nest.map_structure(
            lambda spec: keras.Input(spec.shape, dtype=spec.dtype.name), dataset.element_spec[0]
        )
        dense = keras.layers.Dense(1, kernel_initializer=keras.initializers.GlorotUniform(3))
        for layer in [*layers, dense]:
            outputs = layer(outputs)
        model = keras.Model(inputs, outputs)
        # Plain SGD, since Adam would hide a gradient that is wrong by a factor.
        model.compile(keras.optimizers.SGD(0.1), keras.losses.BinaryCrossentropy(from_logits=True))
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    batches = dataset.shuffle(SIZE, seed=0, reshuffle_each_iteration=False)
    batches = batches.batch(BATCH, drop_remainder=True).with_options(options)
    before = flat(model)
    losses = model.fit(batches, epochs=2, verbose=0).history["loss"]
    shard = next(iter(strategy.experimental_distribute_dataset(batches)))[1]
    return {
        "before": before,
        "after": flat(model),
        "losses": [*losses, model.evaluate(batches, verbose=0)],
        "shard": len(strategy.experimental_local_results(shard)[0]),
    }


def flat(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()]).tolist()


if __name__ == "__main__":
    together = tg.distribute.MultiWorkerStrategy()
    tasks = [globals()[name] for name in sys.argv[2:]]
    results = {"together": [train(task, together) for task in tasks]}
    if together.cluster_resolver.task_id == 0:
        results["alone"] = [train(task, tf.distribute.get_strategy()) for task in tasks]
    # No worker may leave while another still needs it.
    together.reduce("SUM", together.run(lambda: tf.constant(1.0)), axis=None)
    Path(sys.argv[1]).write_text(json.dumps(results))
