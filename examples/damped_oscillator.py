"""Solves u'' + 2 g u' + w^2 u = 0 from the equation alone, with a ground-state feature map.

python examples/damped_oscillator.py --out damped_oscillator.png
"""

import argparse
import itertools
from pathlib import Path

import cirq
import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize
import tensorflow as tf
from tqdm.auto import tqdm

import tfq_ginv as tg

keras = tf.keras

DAMPING, FREQUENCY = 1.5, 3 * np.pi  # g and w, for times from 0 to 1


def exact(t: np.ndarray) -> np.ndarray:
    """The solution with u(0) = 1 and u'(0) = 0."""
    ringing = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(ringing * t) + DAMPING / ringing * np.sin(ringing * t))


def chain(n: int) -> tg.hamiltonians.Family:
    """An Ising chain in a graded field. As x goes from -1 to 1, its spins turn one by one."""
    qubits = cirq.LineQubit.range(n)
    turning_points = np.linspace(-1, 1, n).tolist()
    graded = sum(point * cirq.Z(q) for point, q in zip(turning_points, qubits, strict=True))
    bonds = sum(cirq.Z(a) * cirq.Z(b) for a, b in itertools.pairwise(qubits))
    fixed = graded - 0.1 * bonds - 0.7 * sum(map(cirq.X, qubits))
    return tg.hamiltonians.Family(fixed, -sum(map(cirq.Z, qubits)), qubits)


def build(n: int, depth: int, seed: int) -> keras.Model:
    """The time sets the chain's field, and a trained circuit reads its annealed ground state."""
    keras.utils.set_random_seed(seed)
    anneal = tg.feature_maps.Adiabatic(chain(n), time=10, steps=40, order=2)
    readouts = [pauli(qubit) for qubit in anneal.qubits for pauli in (cirq.X, cirq.Z)]
    quantum = [
        tg.layers.FeatureMap(anneal, dtype="float64"),
        tg.layers.PQC(tg.circuits.real(anneal.qubits, depth), readouts, dtype="float64"),
    ]
    return keras.Sequential(
        [
            keras.Input([1], dtype="float64"),
            keras.layers.Rescaling(2.0, offset=-1.0, dtype="float64"),
            tg.layers.Chain(quantum),
            keras.layers.Dense(1, dtype="float64"),
        ]
    )


def residuals(model: keras.Model, t: tf.Tensor) -> tf.Tensor:
    """How far the model is from the equation at each time, and from the start at the first."""
    with tf.GradientTape() as outer:
        outer.watch(t)
        with tf.GradientTape() as inner:
            inner.watch(t)
            u = model(t)
        velocity = inner.gradient(u, t)
    acceleration = outer.gradient(velocity, t)
    equation = (acceleration + 2 * DAMPING * velocity) / FREQUENCY**2 + u
    return tf.concat([equation, u[:1] - 1, velocity[:1] / FREQUENCY], axis=0)


def train(model: keras.Model, points: int, steps: int) -> None:
    """BFGS on the squared residuals, whose gradient is a third derivative of the circuit."""
    t = tf.constant((1 - np.cos(np.linspace(0, np.pi, points)))[:, None] / 2)
    variables = model.trainable_weights
    bounds = np.cumsum([np.prod(variable.shape) for variable in variables])[:-1]

    @tf.function
    def loss_and_gradient() -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(residuals(model, t) ** 2)
        parts = tape.gradient(loss, variables)
        return loss, tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)

    def at(weights: np.ndarray) -> list[np.ndarray]:
        for variable, part in zip(variables, np.split(weights, bounds), strict=True):
            variable.assign(part.reshape(variable.shape))
        return [one.numpy() for one in loss_and_gradient()]

    start = np.concatenate([variable.numpy().ravel() for variable in variables])
    with tqdm(total=steps, desc="BFGS", leave=False, disable=None) as bar:
        result = scipy.optimize.minimize(
            at,
            start,
            jac=True,
            method="BFGS",
            callback=lambda _: bar.update(),
            options={"maxiter": steps, "gtol": 1e-7},
        )
    at(result.x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=5)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument(
        "--points", type=int, default=24, help="times at which the equation is asked"
    )
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("damped_oscillator.png"))
    options = parser.parse_args()

    model = build(options.qubits, options.depth, options.seed)
    train(model, options.points, options.steps)
    t = np.linspace(0, 1, 201)
    found = model(t[:, None]).numpy()[:, 0]
    error = abs(found - exact(t)).max()
    print(f"{model.count_params()} weights. The largest error at {len(t)} times is {error:.1e}.")

    top, bottom = plt.subplots(2, sharex=True, layout="constrained")[1]
    top.plot(t, exact(t), color="gray", linewidth=4, alpha=0.4, label="exact")
    top.plot(t, found, label="model")
    top.set(ylabel="u")
    top.legend()
    bottom.plot(t, found - exact(t))
    bottom.set(xlabel="time", ylabel="error")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(options.out, dpi=120)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
