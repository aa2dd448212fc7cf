import numpy as np
import pytest

import tfq_ginv as tg
from tfq_ginv.layers import QCNN, Chain, Encode, Invariant, Pool
from tfq_ginv.spaces import Image


def images(space):
    return np.random.default_rng(0).normal(size=(2, *space.shape))


@pytest.mark.parametrize(
    ("space", "keep", "order"),
    [
        (Image(8, 8), (0, 1, 3, 4, 6), 8),
        (Image(5, 5, mirrors=False, channels=2), (0, 1, 3, 4, 6, 7), 4),
        (Image(8, 4), (0, 1, 3, 5), 4),
        (Image(8, 8, shifts=True), (0, 1, 3, 4, 6), 8 * 16),
    ],
    ids=str,
)
def test_an_image_loses_its_finest_bits(space, keep, order):
    pool = Pool(space.group)
    assert (pool.keep, pool.surviving.order, pool.output_group.order) == (keep, order, order)


@pytest.mark.parametrize("space", [Image(8, 8), Image(6, 3), Image(4, 4, shifts=True)], ids=str)
def test_a_qcnn_of_images_is_invariant_and_a_plain_one_is_not(space):
    model = Chain([Encode(space), QCNN(space.group, seed=0)])
    tg.testing.assert_invariant(model, space, images(space), samples=2)
    assert np.ptp(model(images(space))) > 1e-3
    qubits = space.group.qubits
    plain = tg.layers.PQC(tg.circuits.qcnn(qubits), tg.hamiltonians.ising(len(qubits)).terms)
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(Chain([Encode(space), plain]), space, images(space), samples=2)


def test_every_turn_and_mirror_survives_two_poolings():
    space = Image(8, 8)
    first = Pool(space.group)
    second = Pool(first.output_group)
    middle = tg.layers.Equivariant(first.output_group, 1)
    model = Chain([Encode(space), first, middle, second, Invariant(second.output_group)])
    tg.testing.assert_invariant(model, space, images(space), samples=2)
    assert np.ptp(model(images(space))) > 1e-3
