"""Lie closure beside PennyLane's, the commutant of S_30, and a twirl over S_50.

    python -m benchmarks.symmetry [--pennylane PYTHON] [--limit SECONDS] [--tiny]

PennyLane runs in a process of its own, so it may live in another environment. Both sides get
their generators ready-made and are warmed up on a small algebra. PennyLane is timed on its
fastest input, Pauli sentences with `pauli=True`; a run past the limit counts as a lower bound.
"""

import argparse
import itertools
import json
import subprocess
import sys
from collections.abc import Callable

import cirq
import networkx as nx

import tfq_ginv as tg
from benchmarks.timing import median_seconds

Generators = list[list[str]]

PENNYLANE = """
import json, signal, sys, time
import pennylane as qml
from pennylane.pauli import PauliSentence, PauliWord

def closure(generators):
    sums = [
        PauliSentence({PauliWord({i: p for i, p in enumerate(w) if p != "I"}): 1.0 for w in words})
        for words in generators
    ]
    start = time.perf_counter()
    return len(qml.lie_closure(sums, pauli=True)), time.perf_counter() - start

generators, limit = json.load(sys.stdin)
closure([["XI", "IX"], ["ZZ"]])
signal.signal(signal.SIGALRM, lambda *_: sys.exit(print(json.dumps([None, limit]))))
signal.alarm(limit)
print(json.dumps(closure(generators)))
"""


def along(pattern: str, n: int) -> list[str]:
    return [("I" * start + pattern).ljust(n, "I") for start in range(n - len(pattern) + 1)]


def ising_words(n: int) -> Generators:
    return [[word] for word in along("X", n) + along("ZZ", n)]


def ising_sums(n: int) -> Generators:
    return [along("X", n), along("ZZ", n)]


def heisenberg(n: int) -> Generators:
    return [list(bond) for bond in zip(*(along(2 * p, n) for p in "XYZ"), strict=True)]


def all_to_all(n: int) -> Generators:
    pairs = itertools.combinations(range(n), 2)
    return [along("X", n), along("Y", n), ["".join("IZ"[i in p] for i in range(n)) for p in pairs]]


def compare(model: Callable[[int], Generators], n: int, python: str, limit: int) -> None:
    generators = model(n)
    sums = [sum(cirq.DensePauliString(word).sparse() for word in words) for words in generators]
    dimension = len(tg.groups.lie_closure(sums))
    ours = median_seconds(lambda: tg.groups.lie_closure(sums), 0.2)
    listed = median_seconds(lambda: list(tg.groups.lie_closure(sums)), 0.2)
    line = f"{model.__name__:12} {n:3} {dimension:9} {ours:9.4f} {listed:9.4f}"
    request = json.dumps([generators, limit])
    peer = subprocess.run([python, "-c", PENNYLANE], input=request, capture_output=True, text=True)
    if peer.returncode:
        print(f"{line}  PennyLane did not run: {peer.stderr.strip().splitlines()[-1:]}")
        return
    theirs, seconds = json.loads(peer.stdout)
    bound = ">" if theirs is None else " "
    note = "" if theirs in (None, dimension) else f"  PennyLane found dimension {theirs}"
    ratios = f"{bound}{seconds / ours:7.0f}x {bound}{seconds / listed:7.0f}x"
    print(f"{line} {bound}{seconds:9.3f} {ratios}{note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pennylane", default=sys.executable, help="a Python that has PennyLane")
    parser.add_argument("--limit", type=int, default=10, help="seconds for one PennyLane run")
    parser.add_argument("--tiny", action="store_true", help="only check that it runs")
    options = parser.parse_args()

    group = tg.groups.Symmetric(4 if options.tiny else 30)
    size = len(tg.groups.commutant(group))
    seconds = median_seconds(lambda: [element.label for element in tg.groups.commutant(group)], 0.2)
    print(f"commutant of {group}: counted and indexed all {size} elements in {seconds:.3f} s")
    group = tg.groups.Symmetric(4 if options.tiny else 50)
    term = cirq.X(group.qubits[0]) * cirq.Z(group.qubits[1])
    seconds = median_seconds(lambda: tg.groups.twirl(term, group), 0.2)
    print(f"twirl of XZ over {group}: {len(tg.groups.twirl(term, group))} terms in {seconds:.3f} s")
    graph = nx.complete_graph(4 if options.tiny else 50)
    graph.edges[0, 1]["weight"] = 2
    seconds = median_seconds(lambda: tg.groups.Automorphisms(graph).order, 0.2)
    print(f"automorphisms of a {graph} with one heavier edge: {seconds:.3f} s")

    print("\nLie closure, in seconds. 'listed' also turns the whole basis into Cirq Pauli sums.")
    print("generators     n dimension      ours    listed  PennyLane     ratio    listed")
    sizes = {ising_words: (8, 15, 22), ising_sums: (10, 31), heisenberg: (6, 7), all_to_all: (7,)}
    for model, ns in sizes.items():
        for n in (3,) if options.tiny else ns:
            compare(model, n, options.pennylane, options.limit)


if __name__ == "__main__":
    main()
