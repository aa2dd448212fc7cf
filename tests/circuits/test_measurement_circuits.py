import cirq
import numpy as np
import pytest

from tfq_ginv.circuits.measurements import hadamard_test, toffoli_swap_test


def swap_tests(n):
    ancilla, *data = cirq.LineQubit.range(2 * n + 1)
    first, second = data[:n], data[n:]
    return {
        "hadamard": hadamard_test(ancilla, zip(first, second, strict=True)),
        "toffoli": toffoli_swap_test(ancilla, first, second),
    }


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize("method", ["hadamard", "toffoli"])
def test_theorem_9_both_ancilla_circuits_measure_z_times_swap(method, n):
    unitary, d = swap_tests(n)[method].unitary(), 2**n
    z = np.diag([1, -1])
    swap = np.eye(d * d).reshape(d, d, -1).swapaxes(0, 1).reshape(d * d, -1)
    measured = unitary.conj().T @ np.kron(z, np.eye(d * d)) @ unitary
    np.testing.assert_allclose(measured, np.kron(z, swap), atol=1e-12)


@pytest.mark.parametrize(("method", "rank"), [("hadamard", 2), ("toffoli", 3)])
def test_schmidt_rank_across_the_ancilla(method, rank):
    blocks = swap_tests(1)[method].unitary().reshape(2, 4, 2, 4).swapaxes(1, 2).reshape(4, 16)
    assert np.linalg.matrix_rank(blocks, tol=1e-9) == rank


def test_toffoli_swap_test_takes_four_cnots_a_pair():
    gates = [op.gate for op in swap_tests(2)["toffoli"].all_operations() if len(op.qubits) > 1]
    assert gates == [cirq.CNOT] * 8
