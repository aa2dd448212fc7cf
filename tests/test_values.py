"""Objects neither keep nor hand out anything through which they could be changed."""

import contextlib
import copy
import pickle

import cirq
import numpy as np
import pytest
import sympy

import tfq_ginv as tg
from tfq_ginv import feature_maps, groups

a, b = cirq.LineQubit.range(2)
x, w = sympy.symbols("x w")


def arguments():
    matrix = cirq.unitary(cirq.H).copy()
    return {
        "sum": cirq.X(a) + cirq.X(b),
        "field": -cirq.X(a) - cirq.X(b),
        "start": np.full(4, 0.5),
        "list": [0.0, 1.0],
        "matrix": matrix,
        "circuit": cirq.Circuit(cirq.MatrixGate(matrix).on_each(a, b)),
        "ansatz": cirq.Circuit(cirq.ry(w).on_each(a, b)),
        "weights": {w: 0.5},
    }


def spoil(value):
    """Changes the value in place, if it can be."""
    with contextlib.suppress(ValueError):
        if isinstance(value, cirq.PauliSum):
            value += cirq.Z(a)
        elif isinstance(value, np.ndarray):
            value *= 0
        elif isinstance(value, cirq.Circuit):
            value.append(cirq.X(a))
        elif isinstance(value, list | tuple):
            for item in value:
                spoil(item)
        if isinstance(value, list | dict):
            value.clear()


def family(given):
    return tg.hamiltonians.Family(cirq.Z(a) * cirq.Z(b), given["sum"])


MAKERS = [
    family,
    lambda g: feature_maps.Adiabatic(family(g), 1, 2, driver=g["field"], start=g["circuit"]),
    lambda g: feature_maps.Adiabatic(family(g), 1, 2, schedule=g["list"], trainable=g["list"]),
    lambda g: feature_maps.GroundState(family(g), start=g["start"]),
    lambda g: feature_maps.Variational(family(g), g["ansatz"], start=g["start"]),
    lambda g: feature_maps.Rotation(2, scale=g["list"]),
    lambda g: feature_maps.CircuitMap(
        g["circuit"] + g["ansatz"] + cirq.rx(x)(a), [x], g["weights"]
    ),
    lambda g: groups.Generated([g["matrix"]]),
    lambda g: groups.Generated([g["circuit"]], [g["sum"]]),
    lambda g: groups.Automorphisms(g["matrix"].real),
    lambda g: tg.gates.CompositeGate(g["circuit"], [2, 2]),
    lambda g: tg.gates.ProductFormula([[("X", 1)]], [[0]], g["start"].reshape(2, 1, 2), g["list"]),
    lambda g: tg.gates.evolve(g["sum"]).gate,
]


@pytest.mark.parametrize("make", MAKERS)
def test_nothing_shared_can_change_an_object(make):
    given = arguments()
    value = make(given)
    before = tg.serialization.encode(value)
    spoil(list(given.values()))
    assert tg.serialization.encode(value) == before
    spoil([getattr(value, name, None) for name in dir(value) if not name.startswith("_")])
    assert tg.serialization.encode(value) == before
    assert tg.serialization.encode(pickle.loads(pickle.dumps(copy.deepcopy(value)))) == before


def test_results_can_be_pickled():
    group, rotation = groups.Symmetric(3), feature_maps.Rotation(2)
    for value in [
        group.sample(0),
        groups.commutant(group),
        groups.commutant(group)[1],
        groups.commutant(groups.Cyclic(3), locality=2),
        groups.commutant(groups.Unitary(2), 2),
        groups.commutant(groups.SU2(3)),
        groups.lie_closure([cirq.X(a), cirq.Z(a)]),
        tg.analysis.mode_spectrum(rotation),
    ]:
        for twin in (copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
            assert repr(twin) == repr(value)
    assert (
        copy.deepcopy(groups.commutant(group))[1].pauli_sum()
        == (cirq.X(a) + cirq.X(b) + cirq.X(b + 1)) / 3
    )


def test_programs_kernels_and_settings_can_be_pickled():
    circuit, points = cirq.Circuit(cirq.ry(sympy.sin(x)).on_each(a, b)), np.array([[0.3], [1.0]])
    noise = cirq.depolarize(0.1)
    for value, use in [
        (tg.engine.Program(circuit, cirq.Z(a), features=[x]), lambda one: one.run(features=points)),
        (
            tg.engine.NoisyProgram(circuit, cirq.Z(a), features=[x], noise=noise),
            lambda one: one.run(features=points),
        ),
        (
            tg.kernels.FidelityKernel(groups.Symmetric(2), feature_maps.Rotation(2)),
            lambda one: one(points, points),
        ),
        (tg.observables.SwapTest().measurement(1)[0], lambda one: one.outcomes(np.tri(2) > 0)),
    ]:
        expected = use(value)
        np.testing.assert_allclose(use(pickle.loads(pickle.dumps(value))), expected)


def test_a_copy_of_a_light_cone_is_not_the_whole_program():
    cone = tg.engine.Program(cirq.Circuit(cirq.X(a), cirq.H(b))).light_cone([a])
    assert copy.deepcopy(cone).qubits == (a,)
