"""The leading gates of a circuit as a product of small clusters, each simulated by itself."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tfq_ginv.compilation.primitives import Channel, Primitive, Rotation, support
from tfq_ginv.engine.methods.base import Method, Problem
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.paulis import bits
from tfq_ginv.states import Dense, Densities, Vectors, Zero

Instruction: TypeAlias = Primitive | Channel


def leading(
    n: int,
    steps: Sequence[Instruction],
    *,
    widest: int,
    admits: Callable[[Instruction], bool] = lambda _: True,
) -> tuple[list[Instruction], list[Instruction]]:
    """The admitted steps that can go first and join at most `widest` qubits, and the others.

    A rotation may pass those that have its own letters wherever the two meet.
    """
    first, rest, clusters = list[Instruction](), list[Instruction](), dict[int, int]()
    held_x = held_y = held_z = 0  # Where the steps that are left behind have each letter.
    for place, step in enumerate(steps):
        if held_x & held_y | held_y & held_z | held_z & held_x == (1 << n) - 1:
            return first, [*rest, *steps[place:]]
        x, y, z = _letters(step)
        clashes = x & (held_y | held_z) or y & (held_z | held_x) or z & (held_x | held_y)
        if not clashes and admits(step):
            cluster = joined(clusters, support(step))
            if cluster.bit_count() <= widest:
                clusters.update(dict.fromkeys(bits(cluster), cluster))
                first.append(step)
                continue
        held_x, held_y, held_z = held_x | x, held_y | y, held_z | z
        rest.append(step)
    return first, rest


def _letters(step: Instruction) -> tuple[int, int, int]:
    """The qubits on which the step may have X, Y and Z."""
    if isinstance(step, Rotation):
        return step.x & ~step.z, step.x & step.z, step.z & ~step.x
    qubits = support(step)
    return qubits, qubits, qubits


def joined(clusters: dict[int, int], qubits: int) -> int:
    """The cluster that linking `qubits` makes. `clusters` has that of each qubit so far."""
    for qubit in bits(qubits):
        qubits |= clusters.get(qubit, 0)
    return qubits


def by_cluster(n: int, steps: Sequence[Instruction]) -> dict[int, list[Instruction]]:
    """The steps of each set of qubits that they link, as a mask. An idle qubit has none."""
    clusters = {qubit: qubit for qubit in bits((1 << n) - 1)}
    for step in steps:
        cluster = joined(clusters, support(step))
        clusters.update(dict.fromkeys(bits(cluster), cluster))
    parts: dict[int, list[Instruction]] = {cluster: [] for cluster in clusters.values()}
    for step in filter(support, steps):
        parts[clusters[next(bits(support(step)))]].append(step)
    return parts


class Shape(NamedTuple):
    """Clusters that differ only in the values that they read. They run as one batch."""

    method: Method
    masks: list[int]
    columns: np.ndarray  # [clusters, the width of the method's circuit]


class ProductStart:
    """The states that some of a problem's steps make from |0...0>, cluster by cluster.

    Attributes:
        shapes: Between them they hold every qubit once.
    """

    def __init__(self, problem: Problem, steps: Sequence[Instruction]) -> None:
        found: dict[Hashable, tuple[Problem, list[int], list[list[int]]]] = {}
        for mask, own in by_cluster(problem.circuit.n, steps).items():
            circuit, columns = problem.circuit.cut(own, mask)
            part = dataclasses.replace(
                problem,
                circuit=circuit,
                readouts=Readouts({}, 0, circuit.n),
                kind=Zero,
                is_noisy=circuit.has_channels,
                trajectories=None,
            )
            _, masks, tables = found.setdefault(circuit.signature, (part, [], []))
            masks.append(mask)
            tables.append(columns)
        self.shapes = [
            Shape(problem.choose(part, len(masks)), masks, np.array(tables))
            for part, masks, tables in found.values()
        ]

    def operations(self, batch: int) -> float:
        return sum(one.method.cost(batch * len(one.masks)).operations for one in self.shapes)

    def forward(self, values: np.ndarray, dtype: npt.DTypeLike) -> list[Dense]:
        """Each shape's states, up to a phase: a row for each sample and, within it, each cluster.

        They are density matrices where a cluster has channels. Its highest bit is its first qubit.
        """
        states: list[Dense] = []
        for shape in self.shapes:
            kind = Densities if shape.method.problem.is_noisy else Vectors
            states.append(kind(shape.method.forward(*_inputs(shape, values, dtype), keep=False)[0]))
        return states

    def backward(self, values: np.ndarray, gradients: Sequence[np.ndarray]) -> np.ndarray:
        """The gradient for `values`, from those for the arrays that `forward` gave."""
        totals = np.zeros(values.shape)
        for shape, gradient in zip(self.shapes, gradients, strict=True):
            if shape.columns.shape[1] > 1:  # Column 0 is the number 1.
                rows, start = _inputs(shape, values, gradient.dtype)
                found = shape.method.backward(rows, start, None, gradient, for_states=False)[0]
                np.add.at(totals.T, shape.columns.ravel(), found.reshape(-1, shape.columns.size).T)
        return totals


def _inputs(shape: Shape, values: np.ndarray, dtype: npt.DTypeLike) -> tuple[np.ndarray, Zero]:
    rows = values.take(shape.columns, axis=1).reshape(-1, shape.columns.shape[1])
    return rows, Zero(len(rows), shape.method.problem.circuit.n, dtype)
