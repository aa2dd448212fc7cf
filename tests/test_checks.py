import networkx as nx
import pytest

import tfq_ginv as tg


@pytest.mark.parametrize(
    "use", [tg.groups.Automorphisms, tg.circuits.graph_encoding, tg.hamiltonians.ising]
)
def test_nodes_that_cannot_be_sorted_are_refused_with_a_remedy(use):
    with pytest.raises(TypeError, match="Relabel"):
        use(nx.path_graph([0, "a", 1]))
