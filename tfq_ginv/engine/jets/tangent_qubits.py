"""A circuit on jets as a circuit on more qubits: one *tangent qubit* for each direction.

Write d X_i for e_i, with X_i on the tangent qubit i and d so small that d^2 is lost in rounding.
Then exp(-i (a + e_i a') P) is exp(-i a P) followed by exp(-i d a' X_i P), and the amplitudes with
that qubit at 1 hold d times the derivative. As in the complex step, the two sizes are never added
to each other, so no digit is lost. The result is an ordinary problem, and keeps its adjoint pass,
its light cones and its channels.

The tangent qubits are the most significant. A sample's values are those of each part, in a row.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tfq_ginv.compilation.expressions import Form, combine
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import (
    Channel,
    Evolution,
    Fused,
    Primitive,
    Repeat,
    Rotation,
    moved,
    rotations,
    support,
)
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.jets.parts import order_of, subsets
from tfq_ginv.engine.methods.base import Problem
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.paulis import bits
from tfq_ginv.states import Densities, States, Vectors, Zero

MOST_CONTROLS = 6  # of a rotation, whose companions double with each


def with_tangent_qubits(problem: Problem, live: np.ndarray, read: Sequence[int]) -> Problem | None:
    """`problem` on jets whose values are zero except where `live`, bool [parts, columns].

    Its readouts are those of each of the parts `read` in turn. None if it has no such form.
    """
    circuit, readouts, order = problem.circuit, problem.readouts, order_of(live)
    controls = (one.controls.bit_count() for one in circuit.gates if isinstance(one, Fused))
    if not isinstance(readouts, Readouts) or max(controls, default=0) > MOST_CONTROLS:
        return None
    columns = {
        (x | part << circuit.n, z): {
            (0, column + place * readouts.count): weight for (_, column), weight in form.items()
        }
        for place, part in enumerate(read)
        for (x, z), form in readouts.columns.items()
    }
    return dataclasses.replace(
        problem,
        circuit=_Lifting(circuit, live).circuit(with_phase=not readouts.count),
        readouts=Readouts(columns, readouts.count * len(read), circuit.n + order),
        tangent_qubits=order,
    )


class _Lifting:
    """Gives each rotation its *companions*: one for each part in which its angle is not zero."""

    def __init__(self, circuit: Lowered, live: np.ndarray) -> None:
        self._circuit, self._live, self._slots = circuit, live.tolist(), Slots()
        self._parts = range(len(live))

    def circuit(self, with_phase: bool) -> Lowered:
        circuit = self._circuit
        phase, *turns = self._in_parts(circuit.phase)
        primitives = [*self._ordered(map(self._lifted, circuit.primitives)), *turns * with_phase]
        n, width = circuit.n + order_of(self._parts), circuit.width * len(self._parts)
        per_sample = circuit.per_sample.union(range(circuit.width, width))
        return Lowered(n, primitives, phase, self._slots, width, per_sample)

    def _form(self, form: Form, part: int) -> Form:
        """One part of a form's jet."""
        live, width = self._live, self._circuit.width
        return combine(
            *(
                (scale, {(left + some * width, right + (part ^ some) * width): 1.0})
                for (left, right), scale in form.items()
                for some in subsets(part)
                if live[some][left] and live[part ^ some][right]
            )
        )

    def _in_parts(self, rotation: Rotation, share: float = 1.0) -> list[Rotation]:
        """The rotation, and `share` of each of its companions."""
        source, n = self._circuit.slots, self._circuit.n
        found = [rotation._replace(slot=self._slots.copy(source, rotation.slot, dict))]
        for part in self._parts[1:] if source.varies(rotation.slot) else ():
            if form := combine((share, self._form(source.form(rotation.slot), part))):
                slot = self._slots.add(form, periodic=False)
                found.append(rotation._replace(x=rotation.x | part << n, slot=slot))
        return found

    def _lifted(self, primitive: Primitive | Channel) -> tuple[Primitive | Channel, list[Rotation]]:
        """The primitive with its new slots, and the companions that must follow it."""
        if isinstance(primitive, Rotation):
            own, *companions = self._in_parts(primitive)
            return own, companions
        if isinstance(primitive, Evolution):
            terms = (one for term in primitive.terms for one in self._in_parts(term))
            return primitive._replace(terms=tuple(terms)), []
        if isinstance(primitive, Fused):
            return self._controlled(primitive)
        return self._repeat(primitive) if isinstance(primitive, Repeat) else primitive, []

    def _controlled(self, gate: Fused) -> tuple[Fused, list[Rotation]]:
        """Before fusion this is one rotation. Its controls are a projector: a sum of words of Z."""
        (rotation,) = rotations(gate)
        own, *companions = self._in_parts(rotation, 0.5 ** gate.controls.bit_count())
        for bit in bits(gate.controls):
            is_one = bool(bit & gate.control_values)
            companions += [
                one._replace(z=one.z | bit, negate=one.negate ^ is_one) for one in companions
            ]
        return gate._replace(factors=(own,)), companions

    def _repeat(self, repeat: Repeat) -> Repeat:
        """A step's slots are those of each part, in a row."""
        if not repeat.body:
            return repeat
        start, n, stride = len(self._slots), self._circuit.n, repeat.stride
        first, rows, forms, periodic = self._circuit.slots.table(next(rotations(repeat)).slot)
        rows = rows.reshape(repeat.steps, stride, len(forms))
        lifted = {part: [self._form(form, part) for form in forms] for part in self._parts}
        lifted = {part: own for part, own in lifted.items() if any(own) or not part}
        self._slots.add_table(
            np.kron(np.eye(len(lifted)), rows),
            [form for own in lifted.values() for form in own],
            periodic[:stride] + [False] * stride * (len(lifted) - 1),
        )

        def in_parts(rotation: Rotation) -> Iterator[Rotation]:
            column = rotation.slot - first
            for place, (part, own) in enumerate(lifted.items()):
                if not part or rows[:, column, [*map(bool, own)]].any():
                    slot = start + place * stride + column
                    yield rotation._replace(x=rotation.x | part << n, slot=slot)

        def one_lifted(one: Primitive) -> tuple[Primitive, list[Rotation]]:
            terms = [term for rotation in rotations(one) for term in in_parts(rotation)]
            if isinstance(one, Evolution):
                return one._replace(terms=tuple(terms)), []
            return terms[0], terms[1:]

        body = tuple(self._ordered(map(one_lifted, repeat.body)))
        return Repeat(body, repeat.steps, stride * len(lifted))  # type: ignore[arg-type]

    def _ordered(
        self, pairs: Iterable[tuple[Primitive | Channel, list[Rotation]]]
    ) -> Iterator[Primitive | Channel]:
        """Holds companions back while they commute with what comes, which can then still fuse."""
        waiting: list[Rotation] = []
        used = flipped = 0
        register = (1 << self._circuit.n) - 1
        for primitive, companions in pairs:
            qubits = support(primitive)
            moves = qubits if isinstance(primitive, Channel) else moved(primitive)
            if (moves & used | qubits & flipped) & register:
                yield from waiting
                waiting, used, flipped = [], 0, 0
            yield primitive
            waiting += companions
            for one in companions:
                used, flipped = used | support(one), flipped | one.x
        yield from waiting


def joined(start: States, parts: np.ndarray) -> States:
    """The state of the register and the tangent qubits, from the scaled parts of a start."""
    count, batch = parts.shape[:2]
    if isinstance(start, Zero):
        return Zero(batch, start.n + order_of(parts), parts.dtype)
    size = count << start.n
    if isinstance(start, Vectors):
        return Vectors(parts.swapaxes(0, 1).reshape(batch, size))
    blocks = np.zeros((batch, count, parts.shape[2], count, parts.shape[2]), parts.dtype)
    blocks[:, :, :, 0] += parts.swapaxes(0, 1) / 2
    blocks[:, 0] += parts.transpose(1, 2, 0, 3) / 2
    return Densities(blocks.reshape(batch, size, size))


def joined_pull_back(gradient: np.ndarray, count: int) -> np.ndarray:
    """The transpose of `joined`."""
    if gradient.ndim == 2:
        return split(gradient, count)
    batch, side = len(gradient), gradient.shape[1] // count
    blocks = gradient.reshape(batch, count, side, count, side)
    return (blocks[:, :, :, 0].swapaxes(0, 1) + blocks[:, 0].transpose(2, 0, 1, 3)) / 2


def split(outputs: np.ndarray, count: int) -> np.ndarray:
    """The scaled parts of the outputs. Part S of a density matrix is the partial Tr[X_S rho]."""
    batch, side = len(outputs), outputs.shape[1] // count
    if outputs.ndim == 2:
        return outputs.reshape(batch, count, side).swapaxes(0, 1)
    blocks, rows = outputs.reshape(batch, count, side, count, side), np.arange(count)
    return np.array([blocks[:, rows, :, rows ^ part].sum(axis=0) for part in range(count)])


def split_pull_back(parts: np.ndarray) -> np.ndarray:
    """The transpose of `split`."""
    count, batch, side = parts.shape[:3]
    if parts.ndim == 3:
        return parts.swapaxes(0, 1).reshape(batch, count * side)
    rows = np.arange(count)
    blocks = parts[rows[:, None] ^ rows].transpose(2, 0, 3, 1, 4)
    return blocks.reshape(batch, count * side, count * side)
