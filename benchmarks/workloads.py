"""The circuits that every simulator is timed on, in a form that none of them owns.

Each starts from |0...0> and reads out the mean of Z. The loss is its mean over the batch.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np


class Gate(NamedTuple):
    """A rotation exp(-i angle P / 2), a "hop" exp(-i angle (XX + YY) / 4), X, CZ or CNOT.

    The angle is `scale` times its `source`.
    """

    name: str
    qubits: tuple[int, ...]
    source: tuple[str, int] | None = None  # ("w", weight) or ("x", feature)
    scale: Any = 1.0

    def angle(self, x, w):
        if self.source is None:
            return self.scale
        return self.scale * {"x": x, "w": w}[self.source[0]][self.source[1]]


@dataclasses.dataclass(eq=False)
class Workload:
    n: int
    batch: int
    gates: list[Gate]
    steps: int = 0  # of an anneal
    spacing: int = 1  # of the qubits that are read out
    real: str = "float32"

    @property
    def readout(self) -> range:
        return range(0, self.n, self.spacing)

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The features [batch, f] and the weights."""
        sources = {gate.source for gate in self.gates} - {None}
        features, weights = (sum(kind == key for kind, _ in sources) for key in "xw")
        rng = np.random.default_rng(0)
        x, w = rng.uniform(0, 3, (self.batch, features)), rng.uniform(-1, 1, weights)
        return x.astype(self.real), w.astype(self.real)


DEPTH = 4
FIELD, TIME_STEP = 0.2, 0.1


def _encoding(n):
    return [Gate("ry", (q,), ("x", q)) for q in range(n)]


def cubic_graph(n):
    """A ring with a chord from each node to the opposite one."""
    return [(q, (q + 1) % n) for q in range(n)] + [(q, q + n // 2) for q in range(n // 2)]


def qgcnn(n, batch):
    gates = _encoding(n)
    for layer in range(DEPTH):
        gates += [Gate("rzz", edge, ("w", 2 * layer)) for edge in cubic_graph(n)]
        gates += [Gate("rx", (q,), ("w", 2 * layer + 1)) for q in range(n)]
    return Workload(n, batch, gates)


def hea(n, batch):
    gates = _encoding(n)
    for layer in range(DEPTH):
        gates += [Gate("cz", (q, q + 1)) for q in range(n - 1)]
        for k, name in enumerate(["ry", "rz"]):
            gates += [Gate(name, (q,), ("w", (2 * layer + k) * n + q)) for q in range(n)]
    return Workload(n, batch, gates)


def anneal_angles(steps):
    """For each step, the angle of the X rotations and that of the ZZ and Z rotations."""
    s = np.arange(1, steps + 1) / steps
    return 2 * TIME_STEP * np.stack([FIELD * s - (1 - s), s], axis=1)


def gsp(n, batch):
    steps = 1000 if n <= 4 else 200
    gates = [Gate("ry", (q,), scale=np.pi / 2) for q in range(n)]
    for mixing, coupling in anneal_angles(steps).tolist():
        gates += [Gate("rx", (q,), scale=mixing) for q in range(n)]
        gates += [Gate("rzz", (q, (q + 1) % n), scale=coupling) for q in range(n)]
        gates += [Gate("rz", (q,), ("x", 0), coupling) for q in range(n)]
    return Workload(n, batch, gates, steps)


def random(n, batch):
    """Eight layers of a random rotation on each qubit and a random gate on random pairs."""
    rng, gates, weights = np.random.default_rng(n), _encoding(n), 0
    for _ in range(8):
        sites = [(q,) for q in range(n)]
        sites += map(tuple, rng.permutation(n)[: n // 2 * 2].reshape(-1, 2).tolist())
        for site in sites:
            name = str(
                rng.choice(["rx", "ry", "rz"] if len(site) == 1 else ["rxx", "rzz", "cz", "cnot"])
            )
            gates.append(Gate(name, site, ("w", weights) if name[0] == "r" else None))
            weights += name[0] == "r"
    return Workload(n, batch, gates)


HOP_SIZES = {20: (10, 6), 40: (4, 6), 60: (2, 20)}  # sites: particles and depth
SET_DEPTH = 10


def hop(n, batch):
    """Interacting particles on a ring, with a weight for each gate. It keeps the number of ones."""
    particles, depth = HOP_SIZES.get(n, (2, 6))
    start = [Gate("x", (k * n // particles,)) for k in range(particles)]
    bonds = [(q, (q + 1) % n) for q in (*range(0, n, 2), *range(1, n, 2))]
    layer = [(name, bond) for bond in bonds for name in ("hop", "rzz")]
    return Workload(n, batch, start + _untied(layer * depth), spacing=3, real="float64")


def ising(n, batch):
    """Free fermions: n / 2 layers of XX on the bonds of a chain and Z on its sites."""
    layer = [("rxx", (q, q + 1)) for q in range(n - 1)] + [("rz", (q,)) for q in range(n)]
    return Workload(n, batch, _untied(layer * (n // 2)), real="float64")


def _untied(places):
    return [Gate(name, qubits, ("w", k)) for k, (name, qubits) in enumerate(places)]


def point_set(n, batch):
    """A different feature on each qubit, and then gates that treat all qubits alike."""
    gates = _encoding(n)
    for first in range(0, 3 * SET_DEPTH, 3):
        gates += [Gate("rx", (q,), ("w", first)) for q in range(n)]
        gates += [Gate("ry", (q,), ("w", first + 1)) for q in range(n)]
        pairs = ((a, b) for a in range(n) for b in range(a))
        gates += [Gate("rzz", pair, ("w", first + 2), 1 / n) for pair in pairs]
    return Workload(n, batch, gates)


FAMILIES = {"qgcnn": qgcnn, "hea": hea, "gsp": gsp, "random": random}
FAMILIES |= {"hop": hop, "ising": ising, "set": point_set}


def workload(case: str) -> Workload:
    """A case is "family-qubits", or "family-qubits-batch"."""
    family, *sizes = case.split("-")
    n = int(sizes[0])
    usual = 64 if case == "gsp-4" else 32 if n < 20 else 4 if n < 24 else 1
    usual = {"hop": 1, "ising": 1, "set": 32}.get(family, usual)
    batch = int(sizes[1]) if sizes[1:] else usual
    return FAMILIES[family](n, batch)
