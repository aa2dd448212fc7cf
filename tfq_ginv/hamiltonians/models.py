"""Spin models on rings, open chains and graphs.

`n` is a number of qubits, on a ring or with `periodic=False` on an open chain, or a networkx
graph. A graph's sorted nodes become `cirq.LineQubit`s, as in `groups.Automorphisms`, and an edge's
`weight` scales its coupling. A ring of two sites has its one bond twice, as the sum over j has.
"""

import math

import cirq
import networkx as nx
import numpy as np

from tfq_ginv.checks import integer, sorted_nodes
from tfq_ginv.hamiltonians.family import Family


def ising(n: int | nx.Graph, h: float = 0.2, *, periodic: bool = True) -> Family:
    """H(x) = sum ZZ + x sum Z + h sum X, Eq. 7 of Umeano and Kyriienko (arXiv:2404.07174).

    For small h, the ring turns from antiferromagnetic to polarised near |x| = 2.
    """
    lattice = _Lattice(n, periodic)
    fixed = lattice.coupling(cirq.Z) + h * lattice.field(cirq.X)
    return Family(fixed, lattice.field(cirq.Z), lattice.qubits)


def transverse_ising(n: int | nx.Graph, *, periodic: bool = True) -> Family:
    """H(x) = -sum ZZ - x sum X. A chain is ferromagnetic for |x| < 1, paramagnetic beyond."""
    lattice = _Lattice(n, periodic)
    return Family(-lattice.coupling(cirq.Z), -lattice.field(cirq.X), lattice.qubits)


def xxz(n: int | nx.Graph, *, periodic: bool = True) -> Family:
    """H(x) = sum (XX + YY + x ZZ). A chain is gapless for |x| < 1, antiferromagnetic above."""
    lattice = _Lattice(n, periodic)
    fixed = lattice.coupling(cirq.X) + lattice.coupling(cirq.Y)
    return Family(fixed, lattice.coupling(cirq.Z), lattice.qubits)


def alternating_heisenberg(n: int, *, periodic: bool = True) -> Family:
    """H(x) = sum_{j even} S_j . S_j+1 + x sum_{j odd} S_j . S_j+1, with S = (X, Y, Z) / 2.

    At x = 0 the ground state is `circuits.singlets(n)`. The singlets move to the other bonds at
    x = 1, where a long chain turns from the trivial into the topological phase. n is even.
    """
    if integer(n, "n", least=4) % 2:
        raise ValueError(f"Bonds alternate only on an even number of qubits, but n is {n}.")
    qubits = cirq.LineQubit.range(n)
    bonds = [
        sum(pauli(qubits[j]) * pauli(qubits[(j + 1) % n]) / 4 for pauli in (cirq.X, cirq.Y, cirq.Z))
        for j in range(n if periodic else n - 1)
    ]
    return Family(sum(bonds[::2]), sum(bonds[1::2]), qubits)


def cluster(n: int | nx.Graph, *, periodic: bool = True) -> Family:
    """H(x) = -sum ZXZ - x_0 sum X - x_1 sum XX, with two features.

    ZXZ is X on a site and Z on all its neighbours, so the ground state at x = 0 is the graph
    state. At x_1 = 0 a chain is in the cluster phase for |x_0| < 1.
    """
    lattice = _Lattice(n, periodic)
    stabilizers = cirq.PauliSum.from_pauli_strings(
        [
            math.prod(
                (cirq.Z(other) for _, other in lattice.graph.edges(qubit)),
                start=cirq.PauliString(cirq.X(qubit)),
            )
            for qubit in lattice.qubits
        ]
    )
    return Family(-stabilizers, [-lattice.field(cirq.X), -lattice.coupling(cirq.X)], lattice.qubits)


class _Lattice:
    def __init__(self, n: int | nx.Graph, periodic: bool) -> None:
        graph = n
        if isinstance(n, int | np.integer) and n >= 2:
            graph = nx.MultiGraph([(j, (j + 1) % n) for j in range(n if periodic else n - 1)])
        if not isinstance(graph, nx.Graph):
            raise ValueError(f"n must be an integer of 2 or more, or a graph, not {n!r}.")
        if graph.is_directed() or nx.number_of_selfloops(graph):
            raise ValueError("The graph must be undirected and have no self-loops.")
        self.qubits = cirq.LineQubit.range(len(graph))
        self.graph = nx.relabel_nodes(
            graph, dict(zip(sorted_nodes(graph), self.qubits, strict=True))
        )

    def field(self, pauli: cirq.Pauli) -> cirq.PauliSum:
        return cirq.PauliSum.from_pauli_strings([pauli(qubit) for qubit in self.qubits])

    def coupling(self, pauli: cirq.Pauli) -> cirq.PauliSum:
        edges = self.graph.edges(data="weight", default=1.0)
        return cirq.PauliSum.from_pauli_strings(
            [float(weight) * pauli(a) * pauli(b) for a, b, weight in edges]
        )
