"""Group averaging, augmentation, molecules and forces."""

import copy

import ase
import numpy as np
import pytest
import tensorflow as tf
from ase.calculators.lj import LennardJones
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms

import tfq_ginv as tg
from tfq_ginv.datasets import augment, from_atoms
from tfq_ginv.layers import Forces, GroupAverage, InvariantNetwork
from tfq_ginv.spaces import Image, Points, Set
from tfq_ginv.testing import assert_equivariant, assert_invariant

keras = tf.keras
IMAGES = np.random.default_rng(0).normal(size=(6, 3, 3)).astype(np.float32)


def dense(units):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(units, "tanh")])


def clusters(count, seed=0):
    rng = np.random.default_rng(seed)
    corners = 0.85 * np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
    return [
        ase.Atoms("CHHO"[:n], corners[:n] + rng.normal(0, 0.04, (n, 3)), calculator=LennardJones())
        for n in 2 + np.arange(count) % 3
    ]


def test_the_average_is_the_mean_over_the_orbit_and_trains_and_saves(tmp_path):
    inner = dense(2)
    model = keras.Sequential([keras.Input((3, 3)), GroupAverage(inner, Image(3, 3))])
    orbit = [np.rot90(x, k, (1, 2)) for x in (IMAGES, IMAGES[:, ::-1]) for k in range(4)]
    np.testing.assert_allclose(model(IMAGES), np.mean([inner(x) for x in orbit], 0), atol=1e-6)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(inner, Image(3, 3), IMAGES)
    model.compile(keras.optimizers.Adam(0.05), "mse")
    losses = [model.train_on_batch(IMAGES, np.ones((6, 2))) for _ in range(5)]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    for twin in tg.load_model(tmp_path / "model.keras"), copy.deepcopy(model.layers[0]):
        np.testing.assert_allclose(twin(IMAGES), model(IMAGES), atol=1e-6)


def test_the_average_takes_equivariant_outputs_dicts_and_groups():
    assert_equivariant(GroupAverage(dense(3), Set(3, 3), output_kind="each"), Set(3, 3), IMAGES)
    first = keras.layers.Lambda(
        lambda data: {"sum": data["elements"][:, 0, 0] * data["mask"][:, 0]}
    )
    data = {"elements": IMAGES, "mask": np.float32([[1, 0, 1]] * 6)}
    found = GroupAverage(first, Set(3, 3))(data)["sum"]
    np.testing.assert_allclose(found, IMAGES[:, [0, 2], 0].sum(axis=1) / 3, atol=1e-6)
    ring = tg.groups.Cyclic(3)
    assert_invariant(GroupAverage(dense(1), ring, kind="graphs"), ring, IMAGES, kind="graphs")


def test_the_average_refuses_what_it_cannot_list():
    for symmetry, message in (Points(2), "continuous"), (Set(30), "too large"):
        with pytest.raises(ValueError, match=message):
            GroupAverage(dense(1), symmetry)
    with pytest.raises(TypeError, match="Keras model"):
        GroupAverage(np.sum, Set(2))


def test_augmentation_draws_anew_for_each_sample_and_epoch_and_repeats_with_its_seed():
    copies = tf.data.Dataset.from_tensors((IMAGES[0], 7, 0.5)).repeat(60)
    augmented = augment(copies, Image(3, 3), seed=0)
    assert augmented.element_spec == copies.element_spec
    assert len(augmented) == 60
    epochs = augmented.batch(60)
    (first, labels, weights), (second, _, _) = (next(iter(epochs)) for _ in range(2))
    orbit = {np.rot90(x, k).tobytes() for x in (IMAGES[0], IMAGES[0].T) for k in range(4)}
    assert {image.tobytes() for image in first.numpy()} == orbit
    assert np.all(labels == 7)
    assert np.all(weights == 0.5)
    assert not np.array_equal(first, second)
    again = augment(copies, Image(3, 3), seed=0).batch(60)
    np.testing.assert_array_equal(next(iter(again))[0], first)
    with pytest.raises(ValueError, match="unbatched"):
        augment(copies.batch(4), Image(3, 3))


def test_augmentation_takes_a_group():
    one = tf.data.Dataset.from_tensors(np.complex64([0, 1, 0, 0])).repeat(20)
    found = {abs(state.numpy()).argmax() for state in augment(one, tg.groups.Symmetric(2), seed=0)}
    assert found == {1, 2}


def test_augmented_forces_are_those_of_the_moved_molecule():
    molecules = from_atoms(clusters(3), dtype="float64")
    space = Points(4, species=[1, 6, 8])
    moved = augment(molecules, space, label_kind={"forces": "vectors"}, seed=0)
    for (data, labels), (before, _) in zip(moved.as_numpy_iterator(), molecules, strict=True):
        mask = data["mask"]
        atoms = ase.Atoms(data["kinds"][mask], data["points"][mask], calculator=LennardJones())
        np.testing.assert_allclose(labels["forces"][mask], atoms.get_forces(), atol=1e-10)
        assert labels["energy"] == pytest.approx(atoms.get_potential_energy())
        assert not np.allclose(data["points"], before["points"])


def test_molecules_are_padded_and_keep_the_forces_on_fixed_atoms():
    molecules = clusters(2)
    forces = molecules[0].get_forces()
    molecules[0].set_constraint(FixAtoms([0]))
    data, labels = next(from_atoms(molecules, 5).batch(2).as_numpy_iterator())
    assert data["kinds"].tolist() == [[6, 1, 0, 0, 0], [6, 1, 1, 0, 0]]
    np.testing.assert_array_equal(data["mask"], data["kinds"] > 0)
    np.testing.assert_allclose(data["points"][1, :3], molecules[1].positions, rtol=1e-6)
    np.testing.assert_allclose(labels["forces"][0], np.pad(forces, [(0, 3), (0, 0)]), rtol=1e-6)
    assert set(from_atoms([ase.Atoms("H")], labels=()).element_spec) == set(data)


def test_bad_molecules_are_named():
    only_energy = ase.Atoms("H")
    only_energy.calc = SinglePointCalculator(only_energy, energy=1.0)
    assert next(iter(from_atoms([only_energy], labels="energy")))[1]["energy"] == 1
    for molecules, n, message in [
        (clusters(3), 3, "Molecule 2 has 4 atoms"),
        ([ase.Atoms("H", cell=np.eye(3), pbc=True)], 1, "periodic"),
        ([ase.Atoms("H")], 1, "no calculator"),
        ([only_energy], 1, "lacks a label"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_atoms(molecules, n)
    with pytest.raises(TypeError, match="list of Atoms"):
        from_atoms(only_energy)


def test_a_loss_on_forces_alone_has_the_right_gradient_and_trains():
    space = Points(4, species=[1, 6, 8])
    dataset = from_atoms(clusters(6), labels="forces", dtype="float64").batch(6)
    data, labels = next(dataset.as_numpy_iterator())
    data["points"] = data["points"][:, [0, 0, 2, 3]]  # Coincident points are smooth too.
    network = InvariantNetwork(space, depth=2, hidden=8, dtype="float64", seed=0)
    field, symbols = Forces(network), network.symbol_weights

    def loss():
        return tf.reduce_mean((field(data)["forces"] - labels["forces"]) ** 2)

    with tf.GradientTape() as tape:
        before = loss()
    gradient = tape.gradient(before, symbols)
    symbols.assign_add(1e-6 * np.ones(2))
    assert float(loss() - before) == pytest.approx(1e-6 * np.sum(gradient), rel=1e-3)

    inputs = {key: keras.Input(x.shape[1:], dtype=x.dtype.name) for key, x in data.items()}
    model = keras.Model(inputs, {"forces": field(inputs)["forces"]})
    model.compile(keras.optimizers.Adam(0.03), "mse")
    untrained = model.evaluate(dataset, verbose=0)
    model.fit(dataset.repeat(60), shuffle=False, verbose=0)
    assert model.evaluate(dataset, verbose=0) < 0.3 * untrained


def test_forces_are_minus_the_gradient_and_turn_with_the_points(tmp_path):
    space = Points(4, species=[1, 6, 8])
    dataset = from_atoms(clusters(3), dtype="float64").batch(3)
    data, _ = next(dataset.as_numpy_iterator())
    field = Forces(InvariantNetwork(space, depth=2, hidden=8, dtype="float64", seed=0))
    step = 1e-6 * np.random.default_rng(0).normal(size=(3, 4, 3))
    low, high = (field(data | {"points": data["points"] + s})["energy"] for s in (-step, step))
    forces = field(data)["forces"].numpy()
    np.testing.assert_allclose((forces * step).sum((1, 2)), (low - high) / 2, rtol=1e-5)
    assert not forces[~data["mask"]].any()
    assert_equivariant(field, space, data, output_kind={"forces": "vectors"}, samples=1)

    inputs = {key: keras.Input(x.shape[1:], dtype=x.dtype.name) for key, x in data.items()}
    keras.Model(inputs, field(inputs)).save(tmp_path / "field.keras")
    loaded = tg.load_model(tmp_path / "field.keras").predict(dataset, verbose=0)
    np.testing.assert_allclose(loaded["forces"], forces, atol=1e-12)
    with pytest.raises(ValueError, match="one energy a sample"):
        Forces(dense(2))(IMAGES)
