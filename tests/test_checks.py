import cirq
import networkx as nx
import pytest

import tfq_ginv as tg
from tfq_ginv.checks import as_qubits


@pytest.mark.parametrize(
    "use", [tg.groups.Automorphisms, tg.circuits.graph_encoding, tg.hamiltonians.ising]
)
def test_nodes_that_cannot_be_sorted_are_refused_with_a_remedy(use):
    with pytest.raises(TypeError, match="Relabel"):
        use(nx.path_graph([0, "a", 1]))


def test_qubits_keep_their_order():
    a, b = cirq.LineQubit.range(2)
    assert as_qubits(2) == (a, b)
    assert as_qubits(iter([b, a])) == (b, a)


@pytest.mark.parametrize(
    ("qubits", "cause"),
    [
        (True, "positive integer"),
        (2.5, "positive integer"),
        (10**9, "too large"),
        ("ab", "Cirq's qubits"),
        (cirq.q(0), "Cirq's qubits"),
        ([], "one or more"),
        ([cirq.q(0)] * 2, "distinct"),
        ([cirq.LineQid(0, dimension=3)], "distinct qubits"),
    ],
)
def test_what_is_no_register_is_refused(qubits, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        as_qubits(qubits)
