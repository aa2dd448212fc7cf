"""The native gates that matrices are compiled to."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import cirq
import numpy as np

from tfq_ginv.devices.blocks import ATOL, Block

_PAIR: tuple[cirq.Qid, cirq.Qid] = cirq.LineQubit(0), cirq.LineQubit(1)


@dataclasses.dataclass(frozen=True)
class Entangler:
    """A two-qubit gate.

    Attributes:
        gate: The gate.
        counts: How many it takes to make unitaries with the KAK coordinates x, y and |z|.
        operations: Makes a matrix on two qubits from it and one-qubit gates.
    """

    gate: cirq.Gate
    counts: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    operations: Callable[[cirq.Qid, cirq.Qid, np.ndarray], cirq.OP_TREE]

    def count(self, blocks: list[Block]) -> np.ndarray:
        """How many gates each of some two-qubit blocks takes."""
        if not blocks:
            return np.zeros(0, int)
        matrices = np.array([block.matrix for block in blocks])
        return self.counts(*abs(cirq.kak_vector(matrices, check_preconditions=False)).T)

    def synthesize(self, block: Block) -> Iterator[Block]:
        """A two-qubit block as one-qubit blocks, and two-qubit ones that each stand for `gate`."""
        for operation in _synthesized(self, block.matrix.astype(complex).tobytes()):
            yield Block(tuple(block.wires[k] for k in operation.wires), operation.matrix)


@functools.lru_cache(4096)
def _synthesized(entangler: Entangler, matrix: bytes) -> list[Block]:
    tree = entangler.operations(*_PAIR, np.frombuffer(matrix, complex).reshape(4, 4))
    return [
        Block(tuple(map(_PAIR.index, op.qubits)), cirq.unitary(op))
        for op in cirq.flatten_to_ops(tree)
        if op.qubits
    ]


def _cz_counts(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.select([x < ATOL, abs(x - np.pi / 4) + y < ATOL, z < ATOL], [0, 1, 2], 3)


def _sqrt_iswap_counts(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    itself = abs(x - np.pi / 8) + abs(y - np.pi / 8) + z < ATOL
    return np.select([x < ATOL, itself, x + ATOL >= y + z], [0, 1, 2], 3)


def _with_cz(a: cirq.Qid, b: cirq.Qid, matrix: np.ndarray) -> list[cirq.Operation]:
    return cirq.two_qubit_matrix_to_cz_operations(a, b, matrix, False, clean_operations=False)


def _with_cnot(a: cirq.Qid, b: cirq.Qid, matrix: np.ndarray) -> cirq.OP_TREE:
    return [
        [cirq.H(b), cirq.CNOT(a, b), cirq.H(b)] if len(op.qubits) == 2 else op
        for op in _with_cz(a, b, matrix)
    ]


_with_sqrt_iswap = cirq.two_qubit_matrix_to_sqrt_iswap_operations

CZ = Entangler(cirq.CZ, _cz_counts, _with_cz)
ENTANGLERS = (
    CZ,
    Entangler(cirq.SQRT_ISWAP, _sqrt_iswap_counts, _with_sqrt_iswap),
    Entangler(
        cirq.SQRT_ISWAP_INV,
        _sqrt_iswap_counts,
        functools.partial(_with_sqrt_iswap, use_sqrt_iswap_inv=True),
    ),
    Entangler(cirq.CNOT, _cz_counts, _with_cnot),
)


def phased_xz(matrix: np.ndarray) -> list[cirq.Gate]:
    """The one-qubit gate to which Google's noise models give its error."""
    return [cirq.PhasedXZGate.from_matrix(matrix)]


def _zyz(matrix: np.ndarray) -> list[cirq.Gate]:
    before, turn, after = cirq.deconstruct_single_qubit_matrix_into_angles(matrix)
    return [cirq.rz(before), cirq.ry(turn), cirq.rz(after)]


def _zxz(matrix: np.ndarray) -> list[cirq.Gate]:
    before, turn, after = cirq.deconstruct_single_qubit_matrix_into_angles(matrix)
    return [cirq.rz(before - np.pi / 2), cirq.rx(turn), cirq.rz(after + np.pi / 2)]


ROTATIONS = (phased_xz, _zyz, _zxz)
