"""The circuits that every simulator is timed on, in a form that none of them owns.

Each starts from |0...0> and reads out the mean of Z. The loss is its mean over the batch.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np


class Gate(NamedTuple):
    """A rotation exp(-i angle P / 2), CZ, or a matrix. The angle is `scale` times its `source`."""

    name: str
    qubits: tuple[int, ...]
    source: tuple[str, int] | None = None  # ("w", weight) or ("x", feature)
    scale: Any = 1.0

    def angle(self, x, w):
        if self.source is None:
            return self.scale
        return self.scale * {"x": x, "w": w}[self.source[0]][self.source[1]]


@dataclasses.dataclass
class Workload:
    n: int
    batch: int
    gates: list[Gate]
    steps: int = 0  # of an anneal

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The features [batch, f] and the weights."""
        sources = {gate.source for gate in self.gates} - {None}
        features, weights = (sum(kind == key for kind, _ in sources) for key in "xw")
        rng = np.random.default_rng(0)
        x, w = rng.uniform(0, 3, (self.batch, features)), rng.uniform(-1, 1, weights)
        return x.astype(np.float32), w.astype(np.float32)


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


def workload(case: str) -> Workload:
    """A case is "family-qubits", or "family-qubits-batch"."""
    family, *sizes = case.split("-")
    n = int(sizes[0])
    usual = 64 if case == "gsp-4" else 32 if n < 20 else 4 if n < 24 else 1
    batch = int(sizes[1]) if sizes[1:] else usual
    return {"qgcnn": qgcnn, "hea": hea, "gsp": gsp, "random": random}[family](n, batch)
