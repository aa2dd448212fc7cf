"""The quantum Fisher information of a blueprint's final state, as a stage."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfq_ginv import limits
from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.exact import up_to_circuit
from tfq_ginv.backends.native.sources import Encoding
from tfq_ginv.backends.options import noisy
from tfq_ginv.backends.stages import Pipeline, PullBack, Signal, Stage
from tfq_ginv.engine import Program
from tfq_ginv.engine.cpu.threads import in_threads, one_blas_thread
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import Dense, Densities, Dicke, States, Vectors, Zero, of
from tfq_ginv.states.arrays import dagger

_AMPLITUDES_AT_ONCE = 1 << 22
_PRODUCTS_FOR_A_THREAD = 10**7
_SMALLEST_SYMMETRIC = 11  # qubits; fewer cost less to run than to test for symmetry
_EMPTY_LEVEL = 1e-11  # Smaller eigenvalues of a density matrix cannot be told from rounding.


def fisher_stage(blueprint: Blueprint, context: Context) -> Stage:
    """Its values are the matrices [batch, weights, weights]. It has no gradient."""
    if hidden := sorted(set(blueprint.data_symbols).intersection(blueprint.weights)):
        raise ValueError(
            f"The Fisher information covers the weights of a layer's own circuit, but the data's "
            f"circuits read {hidden}."
        )
    unread = noisy(dataclasses.replace(blueprint, readout=None), context)
    if blueprint.measures:
        blueprint = unread
    kept = [*map(blueprint.qubits.index, blueprint.kept or ())]
    stage = _Fisher(Circuit.of(unread, context, None).program, kept)
    whole = up_to_circuit(blueprint, context, stage, widens=bool(kept))
    return Pipeline(Encoding(blueprint.encoder), whole) if blueprint.encoder else whole


class _Fisher(Circuit):
    """Of the state of the qubits `kept`, or of all if there are none."""

    def __init__(self, program: Program, kept: Sequence[int]) -> None:
        super().__init__(program, gives_states=True)
        self._kept = kept

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        program, start, count = self.program, self._start(signal.states[0]), len(signal.weights)
        is_mixed = program.is_noisy or start.is_mixed or isinstance(start, Densities)
        size = 4**start.n if is_mixed else start.array[:1].size or 2**start.n
        size = max(size, 4 ** len(self._kept))
        what = f"The derivatives of a state of {start.n} qubits in {count} weights"
        limits.require_memory(16 * size * count, what)
        matrices = np.zeros((len(start), count, count))
        for rows in limits.chunks(len(start), size * count, budget=_AMPLITUDES_AT_ONCE):
            states, slopes, chain = program.state_slopes(
                signal.weights, signal.features[rows], start[rows]
            )
            if self._kept:
                states, slopes = _reduced(states, slopes, self._kept)
            own = _of_mixed(states, slopes) if is_mixed or self._kept else _of_pure(states, slopes)
            with one_blas_thread():
                matrices[rows] = chain.swapaxes(1, 2) @ own @ chain
        return Signal(values=matrices), lambda gradient: Signal()

    def _start(self, given: States) -> States:
        """Pure states stay as compact as they can: their coordinates are orthonormal."""
        program = self.program
        if isinstance(given, Zero):  # The register may also hold the records of measurements.
            given = Zero(len(given), len(program.qubits), given.array.dtype)
        if given.is_mixed or (program.is_noisy and not isinstance(given, Zero)):
            return given.to(Dense)[0]
        is_large = given.n >= _SMALLEST_SYMMETRIC and not self._kept and not program.is_noisy
        if isinstance(given, Zero) and is_large and program.is_symmetric:
            return Dicke(np.eye(1, given.n + 1, dtype=complex).repeat(len(given), axis=0))
        if isinstance(given, Zero | Dense) or program.keeps(type(given)):
            return given
        return given.to(Vectors)[0]


def _reduced(
    states: np.ndarray, slopes: np.ndarray, kept: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The density matrices of the qubits `kept`, and their derivatives."""
    whole, changes = of(states), of(np.concatenate(slopes))
    if isinstance(whole, Densities):
        found = changes.reduced(kept)[0].array
    else:
        half = changes.split(kept) @ dagger(whole.split(kept)).repeat(slopes.shape[1], axis=0)
        found = half + dagger(half)
    return whole.reduced(kept)[0].array, found.reshape(*slopes.shape[:2], *found.shape[1:])


def _of_pure(states: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """4 Re(<d_i psi|d_j psi> - <d_i psi|psi><psi|d_j psi>)."""
    with one_blas_thread():
        along = slopes @ states.conj()[..., None]
    return 4 * (_gram(slopes) - _gram(along))


def _of_mixed(states: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """2 Re sum <k|d_i rho|l><l|d_j rho|k> / (p_k + p_l), over the eigenvectors of rho."""
    levels, basis = np.linalg.eigh(states)
    sums = levels[:, :, None] + levels[:, None]
    scales = np.sqrt(2 / np.where(sums > _EMPTY_LEVEL, sums, np.inf))
    turned = basis.conj().swapaxes(1, 2)[:, None] @ slopes @ basis[:, None]
    return _gram((turned * scales[:, None]).reshape(*slopes.shape[:2], -1))


def _gram(vectors: np.ndarray) -> np.ndarray:
    """The real parts of each sample's inner products. NumPy halves the work only for one matrix."""
    reals = vectors.view(float)
    threads = min(limits.THREADS, 1 + reals.size * reals.shape[1] // _PRODUCTS_FOR_A_THREAD)
    columns = np.array_split(reals, threads, axis=2)
    parts = np.empty((threads, len(reals), reals.shape[1], reals.shape[1]))

    def multiply(thread: int) -> None:
        for rows, part in zip(columns[thread], parts[thread], strict=True):
            np.matmul(rows, rows.T, out=part)

    with one_blas_thread():
        in_threads(multiply, threads)
    return parts.sum(axis=0)
