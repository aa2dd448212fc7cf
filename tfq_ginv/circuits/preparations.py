"""Circuits that prepare data on `cirq.LineQubit.range(n)`."""

import itertools

import cirq
import networkx as nx
import numpy as np

from tfq_ginv.checks import sorted_nodes
from tfq_ginv.gates import evolve


def random_rotations(rng: np.random.Generator, n: int, real: bool = False) -> cirq.Moment:
    """A uniformly random one-qubit gate on each qubit, or a random rotation about Y if `real`."""
    gates = [
        cirq.ry(2 * np.pi * x)
        if real
        else cirq.PhasedXZGate(
            x_exponent=np.arccos(1 - 2 * x) / np.pi, z_exponent=2 * z, axis_phase_exponent=2 * axis
        )
        for x, z, axis in rng.random((n, 3)).tolist()
    ]
    return cirq.Moment(gate.on(cirq.LineQubit(j)) for j, gate in enumerate(gates))


def random_circuit(
    rng: np.random.Generator, n: int, depth: int | None = None, real: bool = False
) -> cirq.Circuit:
    """`depth` layers, n by default, of CZs along the line, each between `random_rotations`."""
    if depth is not None and depth < 0:
        raise ValueError(f"depth must not be negative, got {depth}.")
    bonds = [cirq.CZ(*pair) for pair in itertools.pairwise(cirq.LineQubit.range(n))]
    entanglers = [cirq.Moment(half) for half in (bonds[::2], bonds[1::2]) if half]
    moments = [random_rotations(rng, n, real)]
    for _ in range(n if depth is None else depth):
        moments += [*entanglers, random_rotations(rng, n, real)]
    return cirq.Circuit(moments)


def graph_encoding(graph: nx.Graph, time: float = 1.0) -> cirq.Circuit:
    """Prepares exp(-i time H) |+...+>, H = sum_edges w Z Z + sum_nodes X (Eq. 40-41), exactly.

    The sorted nodes are the qubits, as in `groups.Automorphisms`, and w is an edge's "weight", 1 by
    default.
    """
    if graph.is_directed() or graph.is_multigraph() or nx.number_of_selfloops(graph):
        raise ValueError("graph must be undirected, without self-loops or repeated edges.")
    if not graph:
        raise ValueError("graph must have at least one node.")
    qubits = dict(zip(sorted_nodes(graph), cirq.LineQubit.range(len(graph)), strict=True))
    fields: list[cirq.PauliString] = [cirq.PauliString(cirq.X(qubit)) for qubit in qubits.values()]
    couplings: list[cirq.PauliString] = [
        cirq.PauliString(weight, cirq.Z(qubits[u]), cirq.Z(qubits[v]))
        for u, v, weight in graph.edges(data="weight", default=1)
    ]
    hamiltonian = cirq.PauliSum.from_pauli_strings(fields + couplings)
    return cirq.Circuit(cirq.H.on_each(qubits.values()), evolve(hamiltonian, time))
