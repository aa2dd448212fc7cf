"""Ansatzes of a fixed shape. Each takes a number of line qubits, or the qubits, which it sorts."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import cirq
import numpy as np
import sympy

from tfq_ginv.checks import as_qubits, positive_integer
from tfq_ginv.groups.base import Qubits


def hardware_efficient(n: Qubits, depth: int, *, prefix: str = "theta") -> cirq.Circuit:
    """The baseline without symmetry: Ry and Rz on each qubit, between `depth` ladders of CNOTs.

    Its 2 n (depth + 1) symbols are named `{prefix}_{layer}_{qubit}_{y or z}`.
    """
    return _layered(n, depth, {"y": cirq.ry, "z": cirq.rz}, prefix)


def real(n: Qubits, depth: int, *, prefix: str = "theta") -> cirq.Circuit:
    """An orthogonal ansatz, for Theorem 3: Ry on each qubit, between `depth` ladders of CNOTs.

    Its matrix is real whatever its n (depth + 1) symbols `{prefix}_{layer}_{qubit}_y` are.

    >>> sorted(cirq.parameter_names(real(2, depth=1)))
    ['theta_0_0_y', 'theta_0_1_y', 'theta_1_0_y', 'theta_1_1_y']
    """
    return _layered(n, depth, {"y": cirq.ry}, prefix)


def qcnn(n: Qubits, *, prefix: str = "theta") -> cirq.Circuit:
    """A quantum convolutional network, to be read out on its last qubit.

    Each level applies one general two-qubit gate (15 symbols) to all neighbours on a ring, as
    brickwork. Then it pools: every other qubit controls a rotation of the next (6 symbols) and is
    not used again. All gates of a level share their symbols, which are named
    `{prefix}_{level}_{conv or pool}_{index}`, so there are 21 ceil(log2 n) of them.

    Tied weights do not make it invariant under translations; `equivariant(Cyclic(n), ...)` is.

    >>> len(cirq.parameter_names(qcnn(8)))
    63
    """
    active = sorted(as_qubits(n))
    if len(active) < 2:
        raise ValueError("A QCNN needs at least 2 qubits, got 1.")
    circuit = cirq.Circuit()
    for level in range((len(active) - 1).bit_length()):
        convolution = [sympy.Symbol(f"{prefix}_{level}_conv_{index}") for index in range(15)]
        pooling = [sympy.Symbol(f"{prefix}_{level}_pool_{index}") for index in range(6)]
        ring = list(itertools.pairwise(active + active[:1] if len(active) > 2 else active))
        circuit.append(_two_qubit_unitary(a, b, convolution) for a, b in ring[::2] + ring[1::2])
        sources = range(len(active) % 2, len(active), 2)
        circuit.append(_pool(active[index], active[index + 1], pooling) for index in sources)
        active = [qubit for index, qubit in enumerate(active) if index not in sources]
    return circuit


def _layered(n: Qubits, depth: int, rotations: dict[str, Callable], prefix: str) -> cirq.Circuit:
    register = sorted(as_qubits(n))
    circuit = cirq.Circuit()
    for layer in range(positive_integer(depth, "depth") + 1):
        if layer:
            circuit.append(cirq.CNOT(a, b) for a, b in itertools.pairwise(register))
        circuit.append(
            cirq.Moment(
                rotation(sympy.Symbol(f"{prefix}_{layer}_{index}_{axis}")).on(qubit)
                for index, qubit in enumerate(register)
            )
            for axis, rotation in rotations.items()
        )
    return circuit


def _rotation(qubit: cirq.Qid, angles: Sequence[sympy.Symbol]) -> list[cirq.Operation]:
    axes = cirq.rz, cirq.ry, cirq.rz
    return [axis(angle).on(qubit) for axis, angle in zip(axes, angles, strict=True)]


def _two_qubit_unitary(a: cirq.Qid, b: cirq.Qid, angles: Sequence[sympy.Symbol]) -> Iterator:
    """The KAK form."""
    yield _rotation(a, angles[:3]), _rotation(b, angles[3:6])
    for coupling, angle in zip((cirq.XX, cirq.YY, cirq.ZZ), angles[6:9], strict=True):
        yield coupling(a, b) ** (angle / np.pi)
    yield _rotation(a, angles[9:12]), _rotation(b, angles[12:])


def _pool(source: cirq.Qid, sink: cirq.Qid, angles: Sequence[sympy.Symbol]) -> Iterator:
    """Turns `sink` in one of two ways, as measuring `source` and acting on the result would."""
    yield _rotation(sink, angles[:3])
    yield cirq.CNOT(source, sink)
    yield _rotation(sink, angles[3:])
