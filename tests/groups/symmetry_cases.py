"""One small example of every kind of group, and plain dense references to test against."""

import functools

import cirq
import networkx as nx
import numpy as np
import scipy.linalg

from tfq_ginv import groups

a, b, c = cirq.LineQubit.range(3)
GRID = cirq.GridQubit.rect(1, 2)

GROUPS = {
    "unitary": groups.Unitary(2),
    "orthogonal": groups.Orthogonal(2),
    "local": groups.LocalUnitary(2),
    "symmetric": groups.Symmetric(3),
    "cyclic": groups.Cyclic(3),
    "dihedral": groups.Dihedral(4),
    "path": groups.Automorphisms(nx.path_graph(3)),
    "su2": groups.SU2(3),
    "number": groups.ParticleNumber(3),
    "parity": groups.Parity(3),
    "paulis": groups.PauliSymmetry(["XXI", "IZZ", "XYZ"]),
    "product": groups.Product(groups.ParticleNumber(4), groups.Cyclic(4)),
    "signed": groups.Product(groups.Parity(3, "X"), groups.Symmetric(3)),
    "direct": groups.DirectProduct(groups.Symmetric(2), groups.SU2(1)),
    "clifford": groups.Generated([cirq.Circuit(cirq.CNOT(*GRID), cirq.S(GRID[0]))]),
    "t_gates": groups.Generated([cirq.Circuit(cirq.T(a), cirq.T(b)), [1, 0]]),
    "matrix": groups.Generated([cirq.testing.random_unitary(4, random_state=1)]),
    "lie": groups.Generated(lie_generators=[cirq.X(a) + cirq.X(b), cirq.Z(a) * cirq.Z(b)]),
    "mixed": groups.Generated([[1, 2, 0]], [cirq.Z(a) * cirq.Z(b) + cirq.Z(a) * cirq.X(c)]),
    "trivial": groups.Generated(qubits=2),
}


def power(matrix, copies):
    return functools.reduce(np.kron, [matrix] * copies)


def null_space(group, copies=1):
    """Orthonormal columns that span the flattened commutant, from Cirq's matrices."""
    identity = np.eye(2 ** (group.n * copies))
    line = cirq.LineQubit.range(group.n)
    matrices = [element.circuit().unitary(line) for element in group.unitaries]
    matrices += [scipy.linalg.expm(0.37j * h.matrix(group.qubits)) for h in group.lie_generators]
    gram = np.zeros((identity.size,) * 2, complex)
    for matrix in matrices:
        v = power(matrix, copies)
        constraint = np.kron(v, identity) - np.kron(identity, v.T)
        gram += constraint.conj().T @ constraint
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values < 1e-10]


def rank(matrices):
    return np.linalg.matrix_rank(np.reshape(matrices, (len(matrices), -1)), tol=1e-8)


def random_pauli_sum(qubits, terms, rng):
    words = ("".join(rng.choice(list("IXYZ"), len(qubits))) for _ in range(terms))
    strings = [rng.normal() * cirq.DensePauliString(word).on(*qubits) for word in words]
    return cirq.PauliSum.from_pauli_strings(strings)
