import cirq
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import tfq_ginv as tg
from tfq_ginv.layers.frameworks import keras
from tfq_ginv.optimizers import NaturalGradient, minimize

A, B = cirq.LineQubit.range(2)
X, U, V, W = sympy.symbols("x u v w")
FIRST = cirq.Circuit(cirq.ry(X * W)(A), cirq.rx(U)(B), cirq.CNOT(B, A))
SECOND = cirq.Circuit(cirq.ry(V)(A), cirq.I(B))
POINTS, TARGETS = np.array([[0.3], [1.2], [-0.7]]), np.array([[0.5], [-0.2], [0.1]])
DOUBLE = {"dtype": "float64", "seed": 1}


def quantum_layers():
    return [tg.layers.State(FIRST, [X], **DOUBLE), tg.layers.PQC(SECOND, cirq.Z(A), **DOUBLE)]


def model_of(*layers):
    head = keras.layers.Dense(1, kernel_initializer="ones", dtype="float64")
    return keras.Sequential([keras.Input([1], dtype="float64"), *layers, head])


def one_step(model, optimizer, **options):
    """How far each weight moves."""
    before = model.get_weights()
    model.compile(optimizer, "mse", **options)
    model.fit(POINTS, TARGETS, validation_data=(5 * POINTS, TARGETS), verbose=0)
    moves = [new - old for new, old in zip(model.get_weights(), before, strict=True)]
    model.set_weights(before)
    return moves


@pytest.mark.parametrize("eagerly", [False, True])
def test_a_step_of_fit_is_the_gradient_over_the_batchs_metric(eagerly):
    chain = tg.layers.Chain(quantum_layers())
    model = model_of(chain)
    (u, w), (v,), *head = one_step(model, keras.optimizers.SGD(0.1))
    found = one_step(model, NaturalGradient(0.1, damping=0.02), run_eagerly=eagerly)
    metric = tg.diagnostics.fisher_information(chain, POINTS).mean(axis=0) / 4
    u, v, w = np.linalg.solve(metric + 0.02 * np.eye(3), [u, v, w])
    for own, expected in zip(found, [[u, w], [v], *head], strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-6)


def test_stacked_layers_have_their_own_metrics_and_frozen_ones_none():
    first, second = quantum_layers()
    model = model_of(first, second)
    plain = one_step(model, keras.optimizers.SGD(0.1))
    found = one_step(model, NaturalGradient(0.1))
    for k, (layer, inputs) in enumerate([(first, POINTS), (second, first(POINTS))]):
        metric = tg.diagnostics.fisher_information(layer, inputs).mean(axis=0) / 4
        np.testing.assert_allclose(metric @ found[k] + 0.01 * found[k], plain[k], atol=1e-7)
    first.trainable = False
    joined = one_step(model_of(tg.layers.Chain([first, second])), NaturalGradient(0.1))
    np.testing.assert_allclose(
        np.concatenate(joined[:2])[np.concatenate(joined[:2]) != 0], found[1], atol=1e-7
    )


def test_a_saved_model_goes_on_with_natural_steps(tmp_path):
    model = model_of(tg.layers.Chain(quantum_layers()))
    model.compile(NaturalGradient(0.05, damping=0.1, momentum=0.5), "mse")
    losses = model.fit(POINTS, TARGETS, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "model.keras")
    loaded = tg.load_model(tmp_path / "model.keras")
    for one in (model, loaded):
        one.fit(POINTS, TARGETS, shuffle=False, verbose=0)
    for own, other in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(own, other, atol=1e-6)


@pytest.mark.parametrize("method", ["lbfgs", "natural"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-7)])
def test_minimize_finds_the_lowest_eigenvalue(method, dtype, tolerance):
    energy = cirq.Z(A) * cirq.Z(B) + 0.6 * cirq.X(A) - 0.3 * cirq.Y(B) + 0.2 * cirq.Z(B)
    layer = tg.layers.PQC(tg.circuits.hardware_efficient(2, 2), energy, dtype=dtype, seed=0)
    start = float(layer()[0, 0])
    found = minimize(layer, method)
    assert found.value == pytest.approx(np.linalg.eigvalsh(energy.matrix())[0], abs=tolerance)
    assert found.converged
    assert (np.diff(found.history) <= 0).all()
    assert (found.history[0], found.value) == pytest.approx((start, float(layer()[0, 0])))


@pytest.mark.parametrize("method", ["lbfgs", "natural"])
def test_minimize_stops_at_its_limit(method):
    layer = tg.layers.PQC(tg.circuits.hardware_efficient(2, 2), cirq.X(A) + cirq.Y(B), seed=0)
    found = minimize(layer, method, steps=2)
    assert not found.converged
    assert len(found.plot().lines[0].get_ydata()) == 3
    plt.close()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: tg.layers.PQC(SECOND, [cirq.X(A), cirq.Z(A)]), "one readout"),
        (lambda: tg.layers.State(SECOND), "one readout"),
        (lambda: tg.layers.PQC(SECOND, cirq.Z(A), repetitions=10), "sampled"),
        (lambda: tg.layers.PQC(SECOND, cirq.Z(A), trainable=False), "no trainable weights"),
        (lambda: tg.layers.PQC(FIRST, cirq.Z(A), [X]), r"shape \[batch, 1\]"),
    ],
)
def test_minimize_refuses(layer, message):
    with pytest.raises(ValueError, match=message):
        minimize(layer())
