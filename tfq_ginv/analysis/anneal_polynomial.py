"""An anneal's state as a polynomial in exp(-i unit x), carried through the steps."""

import cirq
import numpy as np
import scipy.fft

from tfq_ginv import limits
from tfq_ginv.analysis.convolution import common_unit
from tfq_ginv.feature_maps import Adiabatic
from tfq_ginv.feature_maps.preparation import start_state
from tfq_ginv.hamiltonians.subspace import Subspace
from tfq_ginv.jit import jit
from tfq_ginv.paulis import word_matrix
from tfq_ginv.paulis.strings import spelled_out
from tfq_ginv.progress import task

_MAX_CARRIED_QUBITS = 10
_MAX_CARRIED_DIMENSION = 128


def sample_period(
    anneal: Adiabatic, readout: list, values: dict[str, float], x: str, progress: bool
) -> tuple[np.ndarray, float, int] | None:
    """(readouts at even steps over one period, unit, degree of the state's polynomial).

    None where the symmetry sector is too large for this to beat running the circuit at each x.
    """
    qubits, formula = anneal.qubits, anneal.formula
    if len(qubits) > _MAX_CARRIED_QUBITS:
        return None
    sector = Subspace(formula.generators, start_state(anneal.start_circuit, qubits))
    if sector.dimension > _MAX_CARRIED_DIMENSION:
        return None
    fixed, at_one = (cirq.resolve_parameters(formula, values | {x: at}).parameters for at in (0, 1))
    angles, slopes = formula.schedule @ fixed, formula.schedule @ np.subtract(at_one, fixed)
    generators = np.array([matrix.toarray() for matrix in sector.matrices()])
    eigensystems = [np.linalg.eigh(generator) for generator in generators]

    # Each mixer leads into the eigenbasis of a generator of x, where that only shifts each row.
    mixers, offsets = [], []
    pending = np.eye(sector.dimension, dtype=complex)
    for step in range(anneal.steps):
        for factor in map(list, formula.factors):
            energies, basis = np.linalg.eigh(
                np.tensordot(angles[step, factor], generators[factor], 1)
            )
            pending = (basis * np.exp(-1j * energies)) @ basis.conj().T @ pending
            for g in np.compress(slopes[step, factor] != 0, factor):
                energies, basis = eigensystems[g]
                mixers.append(basis.conj().T @ pending)
                offsets.append(slopes[step, g] * energies - (slopes[step, g] * energies).min())
                pending = basis.astype(complex)
    if not mixers or not (unit := common_unit(np.ravel(offsets))):
        return None
    shifts = np.rint(np.divide(offsets, unit)).astype(np.int64)
    highest = int(shifts.max(axis=1).sum())
    limits.require_at_most(
        sector.dimension * highest, limits.STATE_COEFFICIENTS, "Fourier coefficients"
    )

    # Shifting a row only moves its origin, which reaches 0 with the last step.
    rows, origins, used = np.zeros((sector.dimension, highest + 1), complex), shifts.sum(axis=0), 1
    rows[np.arange(sector.dimension), origins] = sector.start
    with task("Carrying", len(mixers), progress) as advance:
        for mixer, shift in zip(mixers, shifts, strict=True):
            _mix_in_place(rows, origins, used, mixer)
            origins, used = origins - shift, used + shift.max()
            advance(1)

    states = scipy.fft.fft(rows, scipy.fft.next_fast_len(2 * highest + 1, real=True))
    del rows
    frame = sector.expand(pending.T).T
    samples = np.zeros((states.shape[1], len(readout)))
    for k, observable in enumerate(readout):
        terms = spelled_out(observable, qubits, "model")
        moved = sum((c * (word_matrix(word) @ frame) for word, c in terms), 0 * frame)
        for state, row in zip(states, frame.conj().T @ moved, strict=True):
            samples[:, k] += (state.conj() * (row @ states)).real
    return samples, unit, highest


@jit(fastmath=True)
def _mix_in_place(rows: np.ndarray, origins: np.ndarray, used: int, mixer: np.ndarray) -> None:
    """Multiplies the vector at each power by `mixer`. Row r has power k at origins[r] + k."""
    block = 256
    real, imag = np.empty((len(rows), block)), np.empty((len(rows), block))
    new_real, new_imag = np.empty(block), np.empty(block)
    for first in range(0, used, block):
        size = min(block, used - first)
        for r in range(len(rows)):
            source = rows[r, origins[r] + first :]
            for k in range(size):
                # Subnormal numbers are slow, and the far tails would fill with them.
                kept = abs(source[k].real) + abs(source[k].imag) > 1e-100
                real[r, k] = source[k].real if kept else 0.0
                imag[r, k] = source[k].imag if kept else 0.0
        for r in range(len(rows)):
            new_real[:], new_imag[:] = 0.0, 0.0
            for c in range(len(rows)):
                a, b = mixer[r, c].real, mixer[r, c].imag
                for k in range(size):
                    new_real[k] += a * real[c, k] - b * imag[c, k]
                    new_imag[k] += a * imag[c, k] + b * real[c, k]
            target = rows[r, origins[r] + first :]
            for k in range(size):
                target[k] = complex(new_real[k], new_imag[k])
