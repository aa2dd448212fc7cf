"""Sample, Unitary and Expectation against Cirq and TensorFlow Quantum."""

import cirq
import numpy as np
import pytest
import scipy.stats
import sympy
import tensorflow as tf
from cirq.contrib.noise_models import ReadoutNoiseModel
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv import layers

keras = tf.keras
Q = a, b, c = cirq.GridQubit.rect(1, 3)
w, x = sympy.symbols("w x")
CIRCUIT = cirq.Circuit(
    cirq.ry(x)(a), cirq.H(b), cirq.CNOT(a, c) ** w, cirq.ISWAP(b, c) ** 0.4, cirq.rx(w)(b)
)
X = np.array([[0.9], [-2.0], [0.2]])
STATES = np.array([cirq.testing.random_superposition(8, random_state=k) for k in range(3)])
DATA = [cirq.Circuit(cirq.rx(k + 1.0).on_each(Q), cirq.CZ(a, b)) for k in range(3)]
SUMS = [
    [cirq.Z(a) + 0.5, cirq.X(a) * cirq.Y(b) - 2 * cirq.Y(c)],
    [cirq.Y(a) * cirq.Y(b) * cirq.Y(c), cirq.PauliSum()],
    [cirq.Z(a) + 0.5, cirq.X(a) * cirq.Y(b) - 2 * cirq.Y(c)],
]
OPERATORS = tg.datasets.to_tensor(SUMS)


def made(kind, *args, **options):
    layer = kind(CIRCUIT, *args, features=[x], **{"dtype": "float64", **options})
    layer.set_symbol_values({w: 0.7})
    return layer


def resolved(feature):
    return cirq.resolve_parameters(CIRCUIT, {w: 0.7, x: feature})


def final(feature, start=0, noise=None):
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128, noise=noise)
    return simulator.simulate(resolved(feature), initial_state=start).final_density_matrix


def assert_drawn_from(bits, states):
    """By Pearson's test, for all shots and for their first tenth, in case they are sorted."""
    assert bits.shape[::2] == (len(states), 3)
    for shots, rho in zip(np.asarray(bits), states, strict=True):
        shares = rho.diagonal().real
        for some in (shots, shots[: len(shots) // 10]):
            counts = np.bincount(some @ [4, 2, 1], minlength=8)
            misfit = ((counts - len(some) * shares) ** 2 / (len(some) * shares + 1)).sum()
            assert scipy.stats.chi2.sf(misfit, 7) > 1e-4


def test_sample_takes_features_and_every_kind_of_data():
    layer = made(layers.Sample, 3000, seed=0)
    assert (layer(X).shape, layer(X).dtype, layer.repetitions) == ((3, 3000, 3), tf.int8, 3000)
    assert_drawn_from(layer(X), [final(one) for (one,) in X])
    vectors = np.array([circuit.final_state_vector() for circuit in DATA])
    wanted = [final(one, start) for (one,), start in zip(X, vectors, strict=True)]
    matrices = vectors[:, :, None] * vectors[:, None].conj()
    for data in (vectors, matrices, tg.datasets.to_tensor(DATA)):
        assert_drawn_from(layer([data, X]), wanted)
    assert layer(X[:0]).shape == (0, 3000, 3)


def test_a_seed_repeats_the_shots_and_each_call_draws_anew():
    first, second = (made(layers.Sample, 50, seed=3) for _ in range(2))
    traced = tf.function(second)
    calls = [(first(X).numpy(), traced(X).numpy()) for _ in range(2)]
    assert all((one == other).all() for one, other in calls)
    assert (calls[0][0] != calls[1][0]).any()


@pytest.mark.parametrize("repetitions", [3000, 5], ids=["density matrices", "trajectories"])
def test_noisy_shots(repetitions):
    noise = cirq.amplitude_damp(0.15)
    layer = made(layers.Sample, repetitions, noise=noise, seed=0)
    bits = layer([STATES[:2].repeat(3000 // repetitions, 0), X[:2].repeat(3000 // repetitions, 0)])
    wanted = [final(X[k, 0], STATES[k], noise) for k in range(2)]
    assert_drawn_from(bits.numpy().reshape(2, 3000, 3), wanted)


def test_shots_have_readout_errors_and_follow_measurements():
    circuit = cirq.Circuit(
        cirq.H(a), cirq.measure(a, key="m"), cirq.X(b).with_classical_controls("m")
    )
    (bits,) = layers.Sample(circuit + cirq.measure(a, b), 500, seed=0)().numpy()
    assert (bits[:, 0] == bits[:, 1]).all()
    assert 200 < bits[:, 0].sum() < 300
    noisy = layers.Sample(cirq.Circuit(cirq.X(a)), 4000, noise=ReadoutNoiseModel(0.2), seed=0)
    assert np.mean(noisy()) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    "backend", ["native", "tfq", cirq.Simulator(seed=0)], ids=["native", "tfq", "sampler"]
)
def test_sample_on_each_backend_alone_and_in_a_chain(backend):
    if backend == "tfq":
        pytest.importorskip("tensorflow_quantum")
    wanted = [final(one) for (one,) in X]
    assert_drawn_from(made(layers.Sample, 2000, backend=backend, seed=0)(X), wanted)
    last = layers.Sample(cirq.Circuit(), 2000, qubits=Q)
    chain = layers.Chain([made(layers.State), last], backend=backend, seed=0)
    with tf.GradientTape() as tape:
        bits = chain(X)
        mean = tf.reduce_mean(tf.cast(bits, tf.float32))
    assert_drawn_from(bits, wanted)
    assert tape.gradient(mean, chain.trainable_weights) == [None]


def test_sample_is_exported():
    model = keras.Sequential([keras.Input((1,)), made(layers.Sample, 2000)])
    job, sampler = tg.hardware.export(model, X, progress=False), cirq.Simulator(seed=0)
    assert_drawn_from(job.run(sampler, 3000), [final(one) for (one,) in X])
    for cause, options in {
        "2000 shots": {"repetitions": 5},
        "single": {"mitigation": "readout"},
    }.items():
        with pytest.raises(ValueError, match=cause):
            job.run(sampler, **options)


def test_sample_in_a_saved_model(tmp_path):
    model = keras.Sequential([keras.Input((1,)), made(layers.Sample, 2000, seed=0)])
    assert model.output_shape == (None, 2000, 3)
    layers.set_backend(model, noise=cirq.bit_flip(0.1))
    model.save(tmp_path / "model.keras")
    bits = tg.load_model(tmp_path / "model.keras").predict(X, verbose=0)
    assert_drawn_from(bits, [final(one, noise=cirq.bit_flip(0.1)) for (one,) in X])


def test_unitary_is_cirqs_with_its_phase():
    layer, own = made(layers.Unitary), np.array([cirq.unitary(resolved(one)) for (one,) in X])
    np.testing.assert_allclose(layer(X), own, atol=1e-12)
    before = np.array([*map(cirq.unitary, DATA)])
    for data in (before, tg.datasets.to_tensor(DATA)):
        np.testing.assert_allclose(layer([data, X]), own @ before, atol=1e-12)
    assert layer(X[:0]).shape == (0, 8, 8)


@pytest.mark.parametrize("with_data", [False, True])
def test_unitary_has_two_derivatives(with_data):
    first, second, mix = made(layers.Unitary), made(layers.Unitary), STATES.T @ STATES

    def loss(point):
        matrices = second([first(point), point]) if with_data else first(point)
        return tf.reduce_sum(tf.math.real(matrices * mix) ** 2)

    point = tf.constant(X[:1])
    with tf.GradientTape() as outer:
        outer.watch(point)
        with tf.GradientTape() as inner:
            inner.watch(point)
            value = loss(point)
        slope = inner.gradient(value, point)
    low, high = loss(point - 1e-4), loss(point + 1e-4)
    np.testing.assert_allclose(slope, (high - low) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(
        outer.gradient(slope, point), (high + low - 2 * value) / 1e-8, atol=1e-5
    )


def test_a_unitary_is_exported_as_dynamics():
    model = keras.Sequential([keras.Input((1,)), made(layers.Unitary), layers.BellDynamics()])
    job = tg.hardware.export(model, X[:1], progress=False)
    np.testing.assert_allclose(job.run(cirq.Simulator(seed=0), 4000), model(X[:1]), atol=0.04)


def traces(sums, states):
    return [
        [np.trace(cirq.PauliSum.wrap(total).matrix(Q) @ rho).real for total in row]
        for row, rho in zip(sums, states, strict=True)
    ]


TERMS = st.lists(st.tuples(st.text("IXYZ", min_size=3, max_size=3), st.floats(-2, 2)), max_size=4)
EXACT = made(layers.Expectation)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TERMS, TERMS), min_size=3, max_size=3))
def test_each_sample_has_its_own_operators(rows):
    def total(terms):
        strings = [weight * cirq.DensePauliString(word).on(*Q) for word, weight in terms]
        return cirq.PauliSum.from_pauli_strings(strings)

    sums = [[*map(total, row)] for row in rows]
    wanted = traces(sums, map(final, X[:, 0], STATES))
    for data in (STATES, STATES[:, :, None] * STATES[:, None].conj()):
        found = EXACT([data, X, tg.datasets.to_tensor(sums)])
        np.testing.assert_allclose(found, wanted, atol=1e-9)


def derivatives(function, weights):
    """The values, then gradients for the states, features and weights, and a second derivative."""
    inputs = [tf.constant(STATES), tf.constant(X)]
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            values = function(*inputs)
            loss = tf.reduce_sum(values * np.arange(1, 7).reshape(3, 2))
        slopes = inner.gradient(loss, [*inputs, *weights])
    return values, *slopes, *outer.gradient(slopes[1], weights)


@pytest.mark.parametrize(
    "options", [{}, {"noise": cirq.amplitude_damp(0.1)}, {"repetitions": 10**12}], ids=str
)
def test_operators_have_the_derivatives_of_fixed_readouts(options):
    layer = made(layers.Expectation, **options)
    fixed = made(layers.PQC, [*SUMS[0], *SUMS[1]], noise=options.get("noise"))
    picks = [[0, 1], [2, 3], [0, 1]]
    found = derivatives(lambda *data: layer([*data, OPERATORS]), layer.weights)
    wanted = derivatives(
        lambda *data: tf.gather(fixed([*data]), picks, batch_dims=1), fixed.weights
    )
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4 if "repetitions" in options else 1e-8)


def test_operators_in_a_chain_on_a_sampler_and_exported():
    wanted, sampler = traces(SUMS, map(final, X[:, 0])), cirq.Simulator(seed=0)
    line = cirq.LineQubit.range(3)
    first = layers.State(CIRCUIT.transform_qubits(dict(zip(Q, line, strict=True))), [x])
    first.set_symbol_values({w: 0.7})
    chain = layers.Chain([first, layers.Expectation(cirq.Circuit(), qubits=Q)])
    np.testing.assert_allclose(chain([X, OPERATORS]), wanted, atol=1e-5)
    inputs = [keras.Input((1,)), keras.Input((2,), dtype="string")]
    stack = keras.Model(inputs, chain.layers[1]([first(inputs[0]), inputs[1]]))
    for model in (chain, stack):
        job = tg.hardware.export(model, [tf.constant(X), OPERATORS], progress=False)
        np.testing.assert_allclose(job.run(sampler, 4000), wanted, atol=0.12)
    layers.set_backend(chain, sampler, 4000)
    np.testing.assert_allclose(chain([X, OPERATORS]), wanted, atol=0.12)
    assert EXACT([X[:0], OPERATORS[:0]]).shape == chain([X[:0], OPERATORS[:0]]).shape == (0, 2)


def test_operators_on_a_wide_register_get_light_cones():
    line = cirq.LineQubit.range(50)
    layer = layers.Expectation(cirq.Circuit(cirq.ry(x).on_each(line)), [x])
    inputs = [X[:2], tg.datasets.to_tensor([[cirq.Z(line[0])], [cirq.X(line[40])]])]
    np.testing.assert_allclose(layer(inputs)[:, 0], [np.cos(0.9), np.sin(-2)], atol=1e-6)
    assert layer.cost(inputs).method == "light cones"


def test_each_takes_circuits_with_symbols_as_data():
    circuits = [CIRCUIT, CIRCUIT + DATA[0], cirq.Circuit(cirq.X(a) ** x, cirq.Z(c) ** w)]
    bound = [cirq.resolve_parameters(one, {x: v, w: 0.7}) for one, (v,) in zip(circuits, X)]  # noqa: B905
    matrices = np.array([one.unitary(Q) for one in bound])
    states = matrices[:, :, :1] * matrices[:, None, :, 0].conj()
    inputs = [tg.datasets.to_tensor(circuits), np.hstack([X, np.full((3, 1), 0.7)])]
    options = {"features": [x, w], "data_symbols": [x, w], "qubits": Q, "seed": 0}
    found = layers.Unitary(cirq.Circuit(), **options)(inputs)
    np.testing.assert_allclose(found, matrices, atol=1e-6)
    found = layers.Expectation(cirq.Circuit(), **options)([*inputs, OPERATORS])
    np.testing.assert_allclose(found, traces(SUMS, states), atol=1e-5)
    for noise in (None, cirq.depolarize(0)):
        layer = layers.Sample(cirq.Circuit(cirq.I(a)), 2000, noise=noise, **options)
        assert_drawn_from(layer(inputs), states)


def test_agrees_with_tfqs_layers():
    tfq = pytest.importorskip("tensorflow_quantum")
    programs, operators = tfq.convert_to_tensor([CIRCUIT] * 3), tfq.convert_to_tensor(SUMS)
    arguments = programs, ["x", "w"], np.hstack([X, np.full((3, 1), 0.7)]).astype("f4")
    theirs = tfq.get_expectation_op()(*arguments, operators)
    np.testing.assert_allclose(EXACT([X, operators]), theirs, atol=1e-5)
    theirs = tfq.get_unitary_op()(*arguments).to_tensor()
    np.testing.assert_allclose(made(layers.Unitary)(X), theirs, atol=1e-5)
    theirs, ours = tfq.get_sampling_op()(*arguments, [20_000]), made(layers.Sample, 20_000)(X)
    assert theirs.dtype == ours.dtype
    np.testing.assert_allclose(np.mean(ours, 1), np.mean(theirs.to_tensor(), 1), atol=0.03)


BAD = {
    "`repetitions` must be": lambda: made(layers.Sample, 0),
    "shape of 5 shots": lambda: layers.set_backend(made(layers.Sample, 5), repetitions=4),
    "single shots": lambda: made(layers.Sample, 5, mitigation="readout"),
    "leave out `trajectories`": lambda: made(layers.Sample, 5, trajectories=3),
    "must end the Chain": lambda: layers.Chain([made(layers.Sample, 5), made(layers.State)]),
    "bits needs .* memory": lambda: made(layers.Sample, 10**13)(X),
    "qubits that Sample reads": lambda: layers.Sample(cirq.Circuit(), 5, qubits=40),
    "has no unitary": lambda: made(layers.Unitary, noise=cirq.depolarize(0.1)),
    "cannot give a state or a unitary": lambda: made(layers.Unitary, repetitions=5),
    "or gives them": lambda: layers.Chain([made(layers.Unitary), layers.BellDynamics()]),
    "must be unitaries": lambda: made(layers.Unitary)([STATES, X]),
    "unitaries of 24 qubits needs": lambda: layers.Unitary(cirq.Circuit(), qubits=24)(),
    "must be each sample's operators": lambda: EXACT([X, OPERATORS[:, 0]]),
    "as strings": lambda: EXACT([X, X]),
    r"takes \[features, operators\]": lambda: EXACT(OPERATORS),
    "different batch sizes": lambda: EXACT([X, OPERATORS[:2]]),
    "Expected a Pauli sum": lambda: EXACT([X, tg.datasets.to_tensor(DATA)[:, None]]),
    "newer format": lambda: EXACT([X, tf.strings.regex_replace(OPERATORS, "tor 1", "tor 2")]),
    "as `qubits=`": lambda: EXACT([X[:1], tg.datasets.to_tensor([[cirq.Z(cirq.q(9))]])]),
    "as many operators": lambda: tg.datasets.to_tensor([SUMS[0], SUMS[0][:1]]),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        BAD[cause]()
