"""The circuit of a quantum graph neural network, with the graph as symbols."""

import itertools
import re
from collections.abc import Sequence

import cirq
import sympy

from tfq_ginv import gates


def parse_words(text: str, argument: str) -> list[str]:
    """The words of a sum such as "ZZ+X": one letter for a node term, two for an edge term."""
    words = text.replace(" ", "").split("+") if isinstance(text, str) else [""]
    if not all(re.fullmatch("[XYZ]{1,2}", word) for word in words):
        raise ValueError(
            f"`{argument}` holds {text!r}. Expected one Pauli letter for a node term or two for an "
            "edge term, such as 'X' or 'ZZ'."
        )
    return words


def _placements(word: str, nodes: Sequence[int], n: int) -> list[str]:
    """`word` on `nodes` of n qubits, and also reversed, since an edge has no direction."""
    letters = (dict(zip(nodes, way, strict=True)) for way in sorted({word, word[::-1]}))
    return ["".join(placed.get(qubit, "I") for qubit in range(n)) for placed in letters]


def graph_network(
    n: int, depth: int, generators: Sequence[str], edge_types: int, node_features: int, tied: bool
) -> tuple[cirq.Circuit, tuple[str, ...]]:
    """Eq. 76-78 of Larocca et al. on `cirq.LineQubit.range(n)`, and the names of its features.

    Node v starts in Ry(sum_f encode_f x_vf) |+>. Then each of `depth` layers applies, for each
    generator in turn, exp(-i H / 2) with

        H = sum_{j<k} sum_t w_t A_jkt P_j Q_k + sum_v (w + sum_f w_f x_vf) R_v,

    summed over the generator's edge words PQ and node words R. The evolution is exact, so it is
    equivariant even where the terms do not commute. Untied, each pair and node has its own w.
    """
    qubits, pairs = cirq.LineQubit.range(n), list(itertools.combinations(range(n), 2))
    edges = {pair: _symbols(f"a_{pair[0]}_{pair[1]}", edge_types) for pair in pairs}
    nodes = {(v,): _symbols(f"x_{v}", node_features) for v in range(n)}

    def mixed(
        weight: str, site: tuple[int, ...], inputs: list[sympy.Symbol], tag: str
    ) -> sympy.Expr:
        name = weight if tied else "_".join([weight, *map(str, site)])
        weights = _symbols(f"{name}_{tag}", len(inputs))
        if tag == "type" and len(inputs) == 1:
            weights = [sympy.Symbol(name)]
        total = sympy.Add(*(w * x for w, x in zip(weights, inputs, strict=True)))
        return total + sympy.Symbol(name) if tag == "feature" else total

    operations = list(cirq.ry(sympy.pi / 2).on_each(qubits))
    if node_features:
        words = [word for site in nodes for word in _placements("Y", site, n)]
        angles = [mixed("encode", site, inputs, "input") for site, inputs in nodes.items()]
        operations.append(gates.PauliEvolution(words, angles, 0.5).on(*qubits))
    for layer, (q, generator) in itertools.product(range(depth), enumerate(generators)):
        terms = [
            (placed, mixed(f"w_{layer}_{q}_{word}", site, inputs, tag))
            for word in parse_words(generator, "generators")
            for sites, tag in [(edges, "type") if len(word) == 2 else (nodes, "feature")]
            for site, inputs in sites.items()  # type: ignore[attr-defined]
            for placed in _placements(word, site, n)
        ]
        if terms:
            words, angles = map(list, zip(*terms, strict=True))
            operations.append(gates.PauliEvolution(words, angles, 0.5).on(*qubits))
    features = itertools.chain(*edges.values(), *nodes.values())
    return cirq.Circuit(operations), tuple(map(str, features))


def _symbols(stem: str, count: int) -> list[sympy.Symbol]:
    return [sympy.Symbol(f"{stem}{'' if stem[-1].isalpha() else '_'}{k}") for k in range(count)]
