import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.diagnostics import gradient_variance, learning_curve

keras = tf.keras


def product_of_cosines(n):
    qubits = cirq.LineQubit.range(n)
    circuit = cirq.Circuit(cirq.rx(sympy.Symbol(f"w{q.x}")).on(q) for q in qubits)
    return tg.layers.PQC(circuit, cirq.PauliString(dict.fromkeys(qubits, cirq.Z)), seed=0)


def test_a_global_readout_has_the_variance_two_to_the_minus_n():
    result = gradient_variance(product_of_cosines, [1, 3, 5], samples=200)
    assert (abs(result.variance - 0.5**result.sizes) < 4 * result.standard_error).all()
    assert result.decay == pytest.approx(2, abs=0.2)
    ax = result.plot(label="global")
    assert ax.get_yscale() == "log"
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.variance)
    assert result._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(MemoryError, match="60 qubits"):
        gradient_variance(product_of_cosines, [60])


@pytest.mark.parametrize("shown", [True, False])
def test_a_long_study_shows_progress_unless_told_not_to(shown, monkeypatch, capsys):
    monkeypatch.setattr("tfq_ginv.progress.DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    gradient_variance(product_of_cosines, [1, 2], samples=3, progress=shown)
    assert ("0/6" in capsys.readouterr().err) == shown


def test_nested_layers_are_found_and_their_weights_restored():
    layer = product_of_cosines(2)
    before = layer.symbol_values()
    model = keras.Sequential([keras.Input((4,), dtype="complex64"), tg.layers.Chain([layer])])
    nested = gradient_variance(lambda n: model, [2], samples=5)
    assert layer.symbol_values() == before
    assert nested.variance == pytest.approx(
        gradient_variance(lambda n: layer, [2], samples=5).variance
    )
    with pytest.raises(ValueError, match="no quantum layer"):
        gradient_variance(lambda n: keras.layers.Dense(1), [2], lambda n: np.ones((1, n)))


def test_a_linear_model_generalises_once_it_has_as_many_examples_as_weights():
    x = np.random.default_rng(0).normal(size=(80, 6)).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((x, x.sum(axis=1, keepdims=True)))

    def build(seed):
        model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, None, False, "zeros")])
        model.compile(keras.optimizers.SGD(0.05), "mse")
        return model

    curve = learning_curve(build, data.take(40), data.skip(40), [30, 2], repeats=1, steps=150)
    assert curve.measure == "loss"
    assert curve.train_error.max() < 1e-3
    assert curve.test_error[1, 0] < 1e-3 < 0.5 < curve.test_error[0, 0]
    np.testing.assert_array_equal(curve.plot().lines[0].get_xdata(), [2, 30])
    with pytest.raises(ValueError, match="80 examples"):
        learning_curve(build, data, data, [81])
    with pytest.raises(ValueError, match="finite"):
        learning_curve(build, data.repeat(), data, [8])
