import cirq
import numpy as np
import pytest

from tfq_ginv import groups
from tfq_ginv.kernels import FidelityKernel

a, b, c = cirq.LineQubit.range(3)
rounded = pytest.mark.parametrize(
    "rounding",
    [lambda matrix: matrix.astype(np.complex64), lambda matrix: matrix.round(7)],
    ids=["complex64", "seven decimals"],
)


def in_random_basis(matrix, seed):
    basis = cirq.testing.random_unitary(len(matrix), random_state=seed)
    return basis @ matrix @ basis.conj().T


@rounded
@pytest.mark.parametrize("order", [2, 3, 6, 8])
@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_rounded_generator_has_its_order_and_an_invariant_kernel(order, size, rounding):
    states = cirq.testing.random_unitary(size, random_state=0)
    for seed in range(8):
        exact = in_random_basis(np.diag(np.exp(2j * np.pi * np.arange(size) / order)), seed)
        group = groups.Generated([rounding(exact)])
        assert group.order == order
        np.testing.assert_allclose(group.generators[0].matrix(), exact, atol=1e-6)
        kernel = FidelityKernel(group)
        np.testing.assert_allclose(kernel(states @ exact.T, states), kernel(states), atol=1e-6)


@rounded
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("exact", "order"),
    [
        (groups.Symmetric(3), 6),
        (groups.Generated([cirq.H(a), cirq.S(a)]), 24),
        (groups.Generated([cirq.ry(2 * np.pi / 5)(a), cirq.Z(a), cirq.X(b)]), 20),
    ],
    ids=["permutations", "Clifford", "dihedral"],
)
def test_relations_between_rounded_generators_hold(exact, order, seed, rounding):
    group = groups.Generated([rounding(in_random_basis(v.matrix(), seed)) for v in exact.unitaries])
    assert group.order == order
    assert len(groups.commutant(group, 2)) == len(groups.commutant(exact, 2))


def test_rounded_gates_and_angles_stay_on_their_qubits():
    third = cirq.MatrixGate(cirq.unitary(cirq.rx(2 * np.pi / 3)).astype(np.complex64))
    for gate in third, cirq.rz(2.0943951), cirq.Z**0.6666667:
        group = groups.Generated([cirq.Circuit(gate.on_each(a, b, c)), [1, 2, 0]])
        assert group.order == 9
        assert group.on_site


@pytest.mark.parametrize("angle", [1.0, 1e-7, 2 * np.pi / 3 + 2e-6])
def test_an_infinite_group_gets_no_finite_order(angle):
    with pytest.raises(ValueError, match="too many"):
        groups.Generated([cirq.rz(angle)]).elements()


def test_a_lie_generator_in_single_precision_gains_no_directions():
    spin = groups.SU2(3).lie_generators
    field = 0.1 * spin[0] + 0.7 * spin[2]
    coupling = 0.3 * (cirq.Z(a) * cirq.Z(b) + cirq.Z(b) * cirq.Z(c) + cirq.Z(a) * cirq.Z(c))
    sums = [field + coupling, spin[1]]
    single = [one.matrix().astype(np.complex64) for one in sums]
    assert len(groups.lie_closure(single)) == len(groups.lie_closure(sums))
