import json

import cirq
import numpy as np
import pytest

import tfq_ginv as tg
from tfq_ginv import groups, serialization
from tfq_ginv.layers import Equivariant
from tfq_ginv.observables import Entanglement, SubsystemPurities, SwapTest
from tfq_ginv.observables.collective import CollectiveMoments

Q = cirq.LineQubit.range(4)


def states(n):
    return np.array([cirq.testing.random_superposition(2**n, random_state=s) for s in range(3)])


@pytest.mark.parametrize(
    ("group", "readout"),
    [
        (groups.Cyclic(4), SwapTest([0])),
        (groups.Symmetric(4), [SwapTest([0, 1]), sum(map(cirq.Z, Q))]),
        (groups.Cyclic(4), [SwapTest([0]), SwapTest([1])]),
        (groups.Generated([cirq.CNOT(*Q[:2])]), Entanglement("meyer_wallach")),
        (groups.ParticleNumber(2), tg.observables.BellProjector()),
        (groups.Cyclic(14), SwapTest(range(6))),
        (groups.Cyclic(30), SwapTest([0])),
    ],
    ids=str,
)
def test_an_observable_that_breaks_the_symmetry_is_refused(group, readout):
    with pytest.raises(ValueError, match="breaks the symmetry"):
        Equivariant(group, 1, readout)
    if group.n <= 4:
        layer = Equivariant(group, 1, readout, strict=False)
        with pytest.raises(AssertionError, match="not invariant"):
            tg.testing.assert_invariant(layer, group, states(group.n))


@pytest.mark.parametrize(
    ("group", "readout"),
    [
        (groups.SU2(4), SwapTest([0])),
        (groups.Symmetric(4), Entanglement("meyer_wallach")),
        (groups.Cyclic(4), [SwapTest([j]) for j in range(4)]),
        (groups.Cyclic(4), SubsystemPurities()),
        (groups.SU2(3), CollectiveMoments(1)),
        (groups.Cyclic(30), Entanglement("meyer_wallach")),
    ],
    ids=str,
)
def test_observables_that_the_group_maps_to_each_other_are_taken(group, readout):
    assert Equivariant(group, 1, readout).symbol_values()


def test_a_readout_that_is_invariant_only_on_pure_states_refuses_mixed_ones():
    group, pure = groups.Generated([[3, 2, 1, 0]]), states(4)
    tg.testing.assert_invariant(Equivariant(group, 1, SwapTest([0, 1])), group, pure)
    with pytest.raises(ValueError, match="breaks the symmetry"):
        Equivariant(group, 1, SwapTest([0, 1]))(np.eye(16, dtype=complex)[None] / 16)
    with pytest.raises(ValueError, match="breaks the symmetry"):
        Equivariant(group, 1, SwapTest([0, 1]), noise=cirq.depolarize(0.1))


@pytest.mark.parametrize(
    "group",
    [
        groups.Product(groups.SU2(4), groups.Symmetric(4)),
        groups.Product(groups.SU2(12), groups.Symmetric(12)),
        groups.Product(groups.ParticleNumber(10), groups.Symmetric(10)),
        groups.Product(groups.SU2(3), groups.Cyclic(3)),
        groups.Unitary(1).on_copies(2),
        groups.Parity(1),
    ],
    ids=repr,
)
def test_weights_that_can_change_no_invariant_are_refused(group):
    with pytest.raises(ValueError, match="change no invariant"):
        Equivariant(group, 2)
    if group.n <= 4:
        layer, invariants = Equivariant(group, 2, strict=False), tg.layers.Invariant(group)
        inputs = states(group.n)
        np.testing.assert_allclose(invariants(layer(inputs)), invariants(inputs), atol=1e-5)


def test_generators_that_commute_with_the_readout_are_refused():
    group = groups.ParticleNumber(4)
    with pytest.raises(ValueError, match="change no output"):
        Equivariant(group, 1, sum(map(cirq.Z, Q)))
    # These commute with each other, but not with hopping.
    assert len(Equivariant(group, 1, locality=1).symbol_values()) == 4


def test_a_layer_that_was_saved_without_these_checks_still_loads():
    layer = Equivariant(groups.Cyclic(3), 1, cirq.Z(Q[0]), strict=False)
    config = layer.get_config()
    arguments = serialization.decode(json.loads(config["arguments"]))
    del arguments["strict"]
    config["arguments"] = json.dumps(serialization.encode(arguments))
    assert Equivariant.from_config(config).circuit == layer.circuit
