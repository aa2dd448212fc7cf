"""Entangled states from trained circuits, in the manner of the NTangled dataset."""

import functools
import math
from collections.abc import Sequence

import cirq
import numpy as np
import scipy.optimize
import sympy
import tensorflow as tf

from tfq_ginv.analysis.ensembles import haar_qubits, product_states
from tfq_ginv.circuits.ansatzes import hardware_efficient
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.datasets import streams
from tfq_ginv.engine import Program
from tfq_ginv.observables import Entanglement
from tfq_ginv.progress import mapped, pulse, task

_MEASURE = Entanglement("concentratable")
_TRAINING_INPUTS = 48
_LEAST_ACCEPTANCE = 0.1


def train_entangler(
    n: int,
    target: float,
    depth: int = 3,
    seed: int | None = 0,
    *,
    iterations: int = 100,
    progress: bool = True,
) -> cirq.Circuit:
    """A circuit that gives random product states a concentratable entanglement near `target`.

    It is `circuits.hardware_efficient(n, depth)` with a power of CZ for each CNOT, so that it can
    also entangle weakly, trained on the squared error by at most `iterations` of L-BFGS. The
    values still spread with the input: `ntangled` keeps the close ones.
    """
    _check_target(n, target)
    strengths = sympy.numbered_symbols("strength")
    ansatz = hardware_efficient(n, depth).map_operations(
        lambda op: cirq.CZ(*op.qubits) ** next(strengths) if op.gate == cirq.CNOT else op
    )
    names = sorted(parameter_names(ansatz))
    program = Program(ansatz, weights=names)
    rng = np.random.default_rng(seed)
    inputs = product_states(haar_qubits(rng, n, _TRAINING_INPUTS))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pulse()
        states, kept = program.forward(weights, states=inputs)
        errors = _MEASURE.value(states) - target
        upstream = _MEASURE.gradient(states, 2 * errors)
        return np.sum(errors**2), program.gradient(
            upstream, weights, None, inputs, kept=kept
        ).weights

    start = rng.normal(scale=0.5, size=len(names))
    with task("Training", iterations, progress) as advance:
        best = scipy.optimize.minimize(
            loss,
            start,
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: advance(1),
            options={"maxiter": iterations, "ftol": 1e-4},
        )
    return resolve_parameters(ansatz, dict(zip(names, best.x.tolist(), strict=True)))


def ntangled(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    targets: Sequence[float] = (0.05, 0.25),
    tolerance: float = 0.05,
    depth: int = 3,
    form: str = "states",
    dtype: str = "complex64",
    progress: bool = True,
) -> tf.data.Dataset:
    """States whose concentratable entanglement is within `tolerance` of targets[label].

    Each class is a `train_entangler` circuit applied to random product states, and outputs that
    miss the target are dropped. The circuits do not depend on `seed`, so two seeds give a training
    set and a test set from the same distribution.

    Args:
        form: "states", "density" or "circuits".
    """
    streams.check_request(n, size, form)
    if len(targets) == 0 or not tolerance > 0:
        raise ValueError(f"Give some targets and a positive tolerance, not {targets}, {tolerance}.")
    for target in targets:
        _check_target(n, target)
    sources = mapped(
        lambda t: _Source(n, float(t), tolerance, depth), targets, "Training", progress
    )
    if form == "circuits":
        return streams.stream_circuits(
            lambda rng, label: sources[label].circuit(rng), n, size, seed, len(sources)
        )
    return streams.stream_states(
        lambda rng, label, count: sources[label].sample(rng, count)[1],
        n,
        size,
        seed,
        form,
        dtype,
        len(sources),
    )


def _check_target(n: int, target: float) -> None:
    streams.check_request(n, 1, "states")
    _MEASURE.outputs(n)
    # No subsystem is less pure than the maximally mixed state of the smaller side of its cut.
    bound = 1 - sum(math.comb(n, m) / 2 ** (n + min(m, n - m)) for m in range(n + 1))
    if not 0 <= target <= bound:
        raise ValueError(
            f"The target {target} is unreachable: the concentratable entanglement of {n} qubits "
            f"lies between 0 and {bound:.4g}."
        )


_trained = functools.lru_cache(maxsize=64)(train_entangler)


class _Source:
    """The states of one class."""

    def __init__(self, n: int, target: float, tolerance: float, depth: int) -> None:
        self._n, self._target, self._tolerance = n, target, tolerance
        self._entangler = _trained(n, target, depth)
        self._program = Program(self._entangler)
        accepted = len(self._attempt(np.random.default_rng(1), 100)[0]) / 100
        if accepted < _LEAST_ACCEPTANCE:
            raise ValueError(
                f"The target {target} is unreachable at depth {depth}: only {accepted:.0%} of the "
                f"trained circuit's outputs lie within {tolerance}. Raise depth or tolerance."
            )

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The input qubits [count, n, 2] and the states [count, 2^n] of accepted attempts."""
        attempts: list[tuple[np.ndarray, np.ndarray]] = []
        while missing := count - sum(len(states) for _, states in attempts):
            attempts.append(self._attempt(rng, missing))
        qubits, states = map(np.concatenate, zip(*attempts, strict=True))
        return qubits, states

    def circuit(self, rng: np.random.Generator) -> cirq.Circuit:
        a, b = self.sample(rng, 1)[0][0].T
        qubits = cirq.LineQubit.range(self._n)
        angles = {cirq.ry: 2 * np.arctan2(abs(b), abs(a)), cirq.rz: np.angle(b * a.conj())}
        inputs = cirq.Circuit(
            cirq.Moment(rotation(float(t)).on(q) for t, q in zip(column, qubits, strict=True))
            for rotation, column in angles.items()
        )
        return inputs + self._entangler

    def _attempt(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        qubits = haar_qubits(rng, self._n, count)
        states = self._program.run(states=product_states(qubits))
        close = abs(_MEASURE.value(states)[:, 0] - self._target) <= self._tolerance
        return qubits[close], states[close]
