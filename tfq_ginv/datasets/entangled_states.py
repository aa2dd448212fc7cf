"""States with exactly a chosen amount of entanglement (Larocca et al., Section IV.3)."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np
import scipy.optimize
import tensorflow as tf

from tfq_ginv.analysis import ensembles
from tfq_ginv.circuits.preparations import random_rotations
from tfq_ginv.datasets import streams
from tfq_ginv.observables import Entanglement, subsystems

Edges = Sequence[tuple[int, int]]

_ROUNDING = 1e-10


def entanglement(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    measure: str = "meyer_wallach",
    b: float | None = None,
    subset: Iterable[int] | None = None,
    form: str = "states",
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Pure states whose entanglement is `b`, label 1, and product states, label 0 (Eq. 29).

    Args:
        measure: As in `observables.Entanglement`, and so is `subset`.
        b: Up to the largest value found among graph states, which is the true maximum for every
            measure but "concentratable". For that one the default is 0.125, else 0.5.
        form: "states" or "density" give points on the way from a random product state to a
            randomly rotated graph state, for four evaluations of the measure each. "circuits"
            gives random local rotations of one graph state with weakened CZ gates.
    """
    streams.check_request(n, size, form)
    if n > streams.MAX_SAMPLE_QUBITS:
        raise ValueError(f"Tuning takes a simulation: n is at most {streams.MAX_SAMPLE_QUBITS}.")
    observable = Entanglement(measure, subset)
    observable.outputs(n)
    if b is None:
        b = 0.125 if measure == "concentratable" else 0.5
    if not 0 < b < 2:
        raise ValueError(f"Entanglement b={b} is unreachable: it must be above 0 and below 2.")
    edges = _graph_reaching(observable, b, n)
    if form == "circuits":
        return streams.stream_circuits(_circuit_sampler(observable, b, edges, n), n, size, seed)
    summit = _graph_state(edges, n)

    def sample(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        products = ensembles.product_states(ensembles.haar_qubits(rng, n, count))
        if label == 0:
            return products
        ends = ensembles.rotate_locally(rng, np.repeat(summit, count, axis=0))
        return _walk_until(observable, b, products, ends)

    return streams.stream_states(sample, n, size, seed, form, dtype)


def _graph_state(edges: Edges, n: int, strength: float = 1.0) -> np.ndarray:
    """CZ^strength on each edge of |+...+>, [1, 2^n]."""
    state = np.full((2,) * n, 2 ** (-n / 2), complex)
    for edge in edges:
        state[tuple(1 if j in edge else slice(None) for j in range(n))] *= 1j ** (2 * strength)
    return state.reshape(1, -1)


def _graph_value(observable: Entanglement, edges: Edges, n: int, strength: float = 1.0) -> float:
    return observable.value(_graph_state(edges, n, strength)).item()


def _star(nodes: Sequence[int]) -> Edges:
    return [(nodes[0], node) for node in nodes[1:]]


def _candidate_graphs(observable: Entanglement, n: int) -> Iterator[Edges]:
    """Graphs whose states are highly entangled, the easiest for hardware first."""
    inside = subsystems.resolve(observable.subset, n)
    outside = subsystems.complement(inside, n)
    yield list(itertools.pairwise(range(n)))
    yield list(zip(inside, outside, strict=False))
    yield _star(inside + outside[: len(inside) % 2])
    if observable.measure == "concentratable":
        rng = np.random.default_rng(0)
        for _ in range(2 ** int(np.clip(17 - n, 2, 10))):
            yield [edge for edge in itertools.combinations(range(n), 2) if rng.random() < 0.5]


def _graph_reaching(observable: Entanglement, b: float, n: int) -> Edges:
    best = 0.0
    for edges in _candidate_graphs(observable, n):
        best = max(best, _graph_value(observable, edges, n))
        if best > max(b - _ROUNDING, _ROUNDING):
            return edges
    raise ValueError(
        f"Entanglement b={b:g} is unreachable: the largest {observable.measure!r} value found for "
        f"{n} qubits is {round(best, 10):.10g}."
    )


def _circuit_sampler(
    observable: Entanglement, b: float, edges: Edges, n: int
) -> streams.CircuitSampler:
    def excess(strength: float) -> float:
        return _graph_value(observable, edges, n, strength) - b

    strength = scipy.optimize.brentq(excess, 0, 1) if excess(1) > 0 else 1.0
    qubits = cirq.LineQubit.range(n)
    bonds = [cirq.CZ(qubits[u], qubits[v]) ** strength for u, v in edges]
    starts = [cirq.Circuit(), cirq.Circuit(cirq.H.on_each(qubits), bonds)]
    return lambda rng, label: starts[label] + random_rotations(rng, n)


def _walk_until(
    observable: Entanglement, b: float, products: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """A state of value `b` on each great circle from a product state to an end of at least `b`."""
    overlaps = np.sum(products.conj() * ends, axis=1, keepdims=True)
    starts = products * np.exp(1j * np.angle(overlaps))
    normals = ends - abs(overlaps) * starts
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)

    def point(angle: np.ndarray | float) -> np.ndarray:
        return np.cos(angle) * starts + np.sin(angle) * normals

    # The measure is quartic in the state, so five of its values fix it on the whole circle.
    values = [observable.value(point(np.pi * k / 5)) for k in range(1, 5)]
    harmonics = np.fft.rfft(np.hstack([np.zeros_like(values[0]), *values])) * [0.2, 0.4, 0.4]
    angle, step = np.zeros_like(values[0]), np.arccos(abs(overlaps))
    for _ in range(50):
        step = step / 2
        value = np.sum(harmonics * np.exp(2j * (angle + step) * np.arange(3)), 1, keepdims=True)
        angle += step * (value.real < b)
    return point(angle)
