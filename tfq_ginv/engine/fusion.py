"""Rewrites a list of primitives into fewer passes over the state."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import (
    Fused,
    Matrix,
    Phase,
    Primitive,
    Repeat,
    Rotation,
    moved,
    rotations,
    support,
)
from tfq_ginv.paulis import bits

# Costs, in multiply-adds an amplitude.
_DENSE_COST = {1: 8, 2: 16}
_FUSED_MARGIN = 1.25  # Fusing also hides gates from the cheaper passes that take several.
_FEWEST_PHASE_TERMS = 4


def optimise(primitives: Iterable[Primitive]) -> list[Primitive]:
    return _layered(_fused(primitives, width=2))


def optimise_with_tangents(
    gates: Sequence[Primitive], circuit: Lowered, count: int
) -> list[Primitive]:
    """`optimise` from |0...0>, where up to `count` leading qubits are tangent qubits (see `jets`).

    The kernels skip qubits that are still |0>. So each other qubit's first gates run before the
    next qubit's, and then their companions cost little.
    """
    tangents = (1 << circuit.n) - (1 << max(circuit.n - count, 0))
    for gate in gates:
        # A light cone may lack some. What only ever meets X commutes with everything all the same.
        for one in gate.body if isinstance(gate, Repeat) else [gate]:
            is_matrix = isinstance(one, Matrix | Fused)
            for mask in [support(one)] if is_matrix else (term.z for term in rotations(one)):
                tangents &= ~mask
    runs: dict[int, list[Primitive]] = {}
    rest, reached = list[Primitive](), 0
    for gate in gates:
        qubits = support(gate) & ~tangents
        if qubits.bit_count() == 1 and not qubits & reached:
            runs.setdefault(qubits, []).append(gate)
        else:
            rest.append(gate)
            reached |= qubits
    # The first qubits to move get the lanes. With tangent qubits there, the rest lie as they did.
    still = Rotation(tangents, 0, circuit.slots.add({}))
    first = (gate for qubit in sorted(runs) for gate in optimise(runs[qubit]))
    return [still, *first, *optimise(rest)]


def _cost(primitive: Primitive) -> int:
    if isinstance(primitive, Rotation):
        return 4 if primitive.x else 1
    if isinstance(primitive, Matrix) and _with_control_apart(primitive) is not primitive:
        return _DENSE_COST[1] // 2
    return _DENSE_COST[moved(primitive).bit_count()]


def _with_control_apart(gate: Matrix) -> Matrix:
    """A two-qubit matrix such as CNOT's as a controlled one, which takes a quarter of the work."""
    if len(gate.targets) != 2:
        return gate
    (control, target), matrix, controls, values = gate
    if not np.array_equal(matrix[:2], np.eye(2, 4)) or matrix[2:, :2].any():
        return gate
    return Matrix((target,), matrix[2:, 2:], controls | control, values | control)


def _fused(primitives: Iterable[Primitive], width: int) -> Iterator[Primitive]:
    """Multiplies out runs of gates on the same `width` qubits, where that is cheaper."""
    runs: list[list[Primitive]] = []
    latest: dict[int, tuple[int, list[Primitive]]] = {}  # qubit -> its open run, and whose it is
    for primitive in primitives:
        qubits = support(primitive)
        fusable = 0 < qubits.bit_count() <= width and (
            isinstance(primitive, Rotation)
            or (isinstance(primitive, Matrix) and not primitive.controls)
        )
        before = [latest.get(bit, (0, [])) for bit in bits(qubits)]
        if fusable and before[0][0] & qubits == qubits and before[0] is before[-1]:
            before[0][1].append(primitive)
            continue
        run: list[Primitive] = []
        for owners, earlier in before:
            if fusable and owners.bit_count() == 1:
                run += earlier
                earlier.clear()
        run.append(primitive)
        runs.append(run)
        latest.update(dict.fromkeys(bits(qubits), (qubits if fusable else 0, run)))
    for run in filter(None, runs):
        if len(run) == 1:
            yield _as_fused(run[0])
            continue
        qubits = support(Phase(tuple(run)))  # type: ignore[arg-type]
        dense = _DENSE_COST[qubits.bit_count()]
        if any(map(moved, run)) and sum(map(_cost, run)) > _FUSED_MARGIN * dense:
            yield Fused(tuple(bits(qubits)), tuple(run))  # type: ignore[arg-type]
        elif qubits.bit_count() > 1:
            yield from _fused(run, width=1)
        else:
            yield from map(_as_fused, run)


def _as_fused(primitive: Primitive) -> Primitive:
    """Small matrices run fastest through the fused kernel."""
    if isinstance(primitive, Matrix) and len(primitive.targets) <= 2:
        targets, matrix, *control = _with_control_apart(primitive)
        return Fused(targets, (Matrix(targets, matrix),), *control)
    if isinstance(primitive, Repeat):
        return primitive._replace(body=tuple(_layered(primitive.body)))
    return primitive


def _layered(primitives: Iterable[Primitive]) -> list[Primitive]:
    """Moves each gate as early as it can go, so that diagonal ones meet in shared passes.

    Odd layers hold the diagonal gates. Even layers hold the rest, by depth and then by qubit.
    """
    last_moved: dict[int, int] = {}
    last_used: dict[int, tuple[int, int]] = {}
    layers: dict[tuple[int, int], list[Primitive]] = {}
    for primitive in primitives:
        qubits = [*bits(support(primitive))]
        if isinstance(primitive, Rotation) and not primitive.x:
            place = max((last_moved.get(bit, 0) for bit in qubits), default=0) + 1, 0
        else:
            layer, depth = max((last_used.get(bit, (0, 0)) for bit in qubits), default=(0, 0))
            place = (layer + 1, 1) if layer % 2 else (layer, depth + 1)
            last_moved.update(dict.fromkeys(qubits, place[0]))
        for bit in qubits:
            last_used[bit] = max(place, last_used.get(bit, place))
        layers.setdefault(place, []).append(primitive)
    ordered: list[Primitive] = []
    for (layer, _), members in sorted(layers.items()):
        if layer % 2 and len(members) >= _FEWEST_PHASE_TERMS:
            ordered.append(Phase(tuple(members)))  # type: ignore[arg-type]
        else:
            ordered += sorted(members, key=support)
    return ordered
