"""States with exactly a chosen amount of entanglement (Larocca et al., Section IV.3)."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np
import scipy.optimize
import tensorflow as tf

from tfq_ginv import limits
from tfq_ginv.analysis import ensembles
from tfq_ginv.circuits.preparations import random_rotations
from tfq_ginv.datasets import streams
from tfq_ginv.observables import Entanglement, subsystems
from tfq_ginv.progress import pulse, task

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
    progress: bool = True,
) -> tf.data.Dataset:
    """Pure states whose entanglement is `b`, label 1, and product states, label 0 (Eq. 29).

    Args:
        measure: As in `observables.Entanglement`, and so is `subset`.
        b: Up to the largest value found among graph states, which is the true maximum for every
            measure but "concentratable". For that one the default is 0.125, else 0.5.
        form: "states" or "density" give points on the way from a random product state to a
            randomly rotated graph state, for two evaluations of the measure each. "circuits"
            gives random local rotations of one graph state with weakened CZ gates.
    """
    streams.check_request(n, size, form)
    limits.require_at_most(n, limits.SAMPLE_QUBITS, "qubits to simulate for tuning")
    observable = Entanglement(measure, subset)
    observable.outputs(n)
    if b is None:
        b = 0.125 if measure == "concentratable" else 0.5
    if not 0 < b < 2:
        raise ValueError(f"Entanglement b={b} is unreachable: it must be above 0 and below 2.")
    with task("Finding a graph state", None, progress):
        edges, height = _graph_reaching(observable, b, n)
        if form == "circuits":
            return streams.stream_circuits(_circuit_sampler(observable, b, edges, n), n, size, seed)
    precision = streams.complex_dtype(dtype).as_numpy_dtype
    summit = _graph_state(edges, n).astype(precision)

    def sample(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        products = ensembles.product_states(ensembles.haar_qubits(rng, n, count).astype(precision))
        if label == 0:
            return products
        ends = ensembles.rotate_locally(rng, np.broadcast_to(summit, products.shape))
        return _walk_until(observable, b, products, ends, height)

    return streams.stream_states(sample, n, size, seed, form, dtype)


def _graph_state(edges: Edges, n: int, strength: float = 1.0) -> np.ndarray:
    """CZ^strength on each edge of |+...+>, [1, 2^n]."""
    state = np.full((2,) * n, 2 ** (-n / 2), complex)
    for edge in edges:
        state[tuple(1 if j in edge else slice(None) for j in range(n))] *= 1j ** (2 * strength)
    return state.reshape(1, -1)


def _graph_value(observable: Entanglement, edges: Edges, n: int, strength: float = 1.0) -> float:
    pulse()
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


def _graph_reaching(observable: Entanglement, b: float, n: int) -> tuple[Edges, float]:
    best = 0.0
    for edges in _candidate_graphs(observable, n):
        best = max(best, _graph_value(observable, edges, n))
        if best > max(b - _ROUNDING, _ROUNDING):
            return edges, best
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
    observable: Entanglement, b: float, products: np.ndarray, ends: np.ndarray, height: float
) -> np.ndarray:
    """The first state of value `b` on each way from a product state to an end of value `height`.

    The way is psi = u product + end, as u falls from infinity to 0. The measure times |psi|^4 is a
    quartic in u. As it is least, 0, at a product state, the two highest powers are absent, and the
    lowest is `height`: so two values fix it.
    """
    overlaps = np.vecdot(products, ends).astype(complex)
    cosine, phase = abs(overlaps), np.exp(1j * np.angle(overlaps))

    def square_norm(u: np.ndarray | float) -> np.ndarray:
        return u**2 + 2 * u * cosine + 1

    def point(u: np.ndarray | float) -> np.ndarray:
        states = products * (u * phase).astype(ends.dtype)[:, None]
        states += ends
        states *= (square_norm(u) ** -0.5).astype(ends.real.dtype)[:, None]
        return states

    ahead, behind = (observable.value(point(u))[:, 0] * square_norm(u) ** 2 for u in (1, -1))
    linear, square = (ahead - behind) / 2, (ahead + behind) / 2 - height
    # The companion matrices of |psi|^4 (1 - measure / b).
    companions = np.tile(np.eye(4, k=-1), (len(ends), 1, 1))
    companions[:, 0, :3] = np.c_[
        -4 * cosine, square / b - 2 - 4 * cosine**2, linear / b - 4 * cosine
    ]
    companions[:, 0, 3] = height / b - 1
    roots = np.linalg.eigvals(companions)
    return point(roots.real.max(axis=1, initial=0, where=roots.imag == 0))
