"""The factors of a product formula, chosen to keep a Hamiltonian's symmetries."""

from collections.abc import Sequence

import networkx as nx

from tfq_ginv import paulis
from tfq_ginv.groups import Automorphisms
from tfq_ginv.paulis.strings import Spelled, words_commute


def commuting_groups(
    operators: Sequence[Spelled], *, keep_symmetry: bool = True
) -> list[list[str]]:
    """Splits the words of `operators` into groups that keep each permutation and Pauli symmetry.

    Words with the same letters (all XX, all ZXZ) stay together. If they do not commute, only those
    do that a symmetry exchanges, and their group is the one kind whose words need not commute.
    Without `keep_symmetry` those are split too.
    """
    kinds: dict[str, list[str]] = {}
    for word in dict.fromkeys(word for terms in operators for word, _ in terms):
        kinds.setdefault("".join(sorted(word.replace("I", ""))), []).append(word)
    pieces = []
    for words in kinds.values():
        if words_commute(tuple(words)):
            pieces.append(words)
        else:
            pieces += _orbits(words, operators) if keep_symmetry else [[word] for word in words]
    parts = paulis.commuting_parts([[*map(paulis.masks, piece)] for piece in pieces])
    return [[word for index in part for word in pieces[index]] for part in parts]


def _orbits(words: Sequence[str], operators: Sequence[Spelled]) -> list[list[str]]:
    """Sorts `words` by what the permutations of qubits that keep all `operators` make of them."""
    graph = nx.DiGraph()
    colours: dict[tuple[int, str], int] = {}
    for owner, terms in enumerate(operators):
        for word, weight in terms:
            colour = colours.setdefault((owner, f"{weight:.12e}"), len(colours) + 1)
            graph.add_edge(("term", word, owner), ("word", word), weight=colour)
            for j, letter in enumerate(word):
                if letter != "I":
                    graph.add_edge(("word", word), ("qubit", j), weight=ord(letter))
    nodes, linked = sorted(graph), nx.utils.UnionFind()
    for element in Automorphisms(graph).unitaries:
        for node, source in zip(nodes, element.sources, strict=True):
            linked.union(node, nodes[source])
    orbits: dict[object, list[str]] = {}
    for word in words:
        orbits.setdefault(linked["word", word], []).append(word)
    return list(orbits.values())
