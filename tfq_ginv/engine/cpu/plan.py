"""The arrays that describe a compiled circuit: all that kernels ever see.

A state is a list of vectors. The low bits of a lane's number stand for `lane_bits` qubits, and the
rest for samples; the bits of a vector's number stand for the other qubits. A *mask* names qubits
by where they sit: lane bits in its lowest `LANE_FIELD` bits, and vector bits above.

A *segment* is a run of operations that move amplitudes only along some vector bits. It runs one
*tile* at a time: the vectors that differ in just those bits, few enough to stay in the cache.
Within a segment, masks count the tile's bits first and then the bits of the tile's number.
"""

from typing import NamedTuple

import numpy as np

LANE_FIELD = 4
LANE_MASK = (1 << LANE_FIELD) - 1
BLOCK_BITS = 4
BLOCK = 1 << BLOCK_BITS  # Sums of Pauli words are evaluated on this many vectors at once,
WIDE_BLOCK = BLOCK**2  # or on this many.

ROTATE, TURN, TURN_LANES_X, TURN_LANES_Y, PHASE, EVOLVE, MATRIX, FUSED, SWAP = range(9)

# Columns of `Plan.operations`.
KIND = 0
SPAN = 1  # How many of the tile's vectors can be nonzero.
FIRST, LAST = 2, 3  # A range of terms; of operations for FUSED; of `matrices` for MATRIX.
TARGETS = 4  # The vector bits acted on.
OFFSETS = 5  # Where in `offsets` a matrix's rows are listed.
CONTROLS, CONTROL_VALUES = 6, 7
VARIES = 8  # Whether an angle varies (FUSED), or the terms' ratios do (EVOLVE).
OPERATION_COLUMNS = 9

# Columns of `Plan.terms` and `Plan.words`. A row is the Pauli word
# (P psi)[i] = (-1)^(NEGATE + popcount(Z & i)) (-i)^(popcount(X & Z) % 2) psi[i ^ X].
X, Z, SLOT, NEGATE = range(4)
# In a sum, the size of the word's group if that is large, and else 0: see `pauli_sums.py`.
ALIKE = 4
TERM_COLUMNS = 5

# Columns of `Plan.segments`.
START, STOP, TILE_MASK, TILES, SLOT_SHIFT = range(5)


class Plan(NamedTuple):
    lane_bits: int
    vector_bits: int
    used_vectors: int  # Fewer than 2^vector_bits when a small register is padded to one block.
    tile_vectors: int  # The largest tile that has to be gathered.
    scratch_vectors: int
    segments: np.ndarray
    operations: np.ndarray
    terms: np.ndarray
    offsets: np.ndarray
    matrices: np.ndarray  # Each matrix and then its inverse, real and imaginary parts in turn.
    words: np.ndarray  # The readouts' Pauli words.
    # What each lane, and then each vector bit, adds to an amplitude's index in Cirq's order.
    first_layout: np.ndarray
    last_layout: np.ndarray
