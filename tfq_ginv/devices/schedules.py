"""Routed blocks as layers of native gates, with spin echoes, folding and flips."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.devices.blocks import ATOL, IDENTITY, Block, dagger
from tfq_ginv.devices.processor import Processor
from tfq_ginv.devices.sweeps import Sweep

_FLIP = cirq.unitary(cirq.X)[None]


class Layer(NamedTuple):
    """One-qubit matrices by wire, and then the two-qubit gate on some pairs."""

    turns: dict[int, np.ndarray]
    pairs: list[tuple[int, ...]]


@dataclasses.dataclass(frozen=True, eq=False)
class Schedule:
    """Circuits of one shape on a processor's qubits. The last layer has no pairs."""

    layers: list[Layer]
    measurements: Sequence[cirq.Operation]
    labels: tuple[Any, ...]
    processor: Processor

    def sweeps(self, folds: int = 0, flips: int = 0) -> list[Sweep]:
        """The validated circuits: one sweep, unless Cirq compiles each for a gate set of its own.

        Args:
            folds: Bit 0 runs each gate of the even layers as G G^-1 G, with three times its noise.
                Bit 1 does so for the odd layers.
            flips: Likewise, which of the resulting layers run their two-qubit gates between flips.
        """
        if self.processor.gateset is None:
            found = [self._sweep(self._flipped(self._folded(folds), flips))]
        else:
            circuits = (self._converted(one, folds) for one in self._sweep(self.layers).circuits())
            pairs = zip(circuits, self.labels, strict=True)
            found = [Sweep(circuit, (), np.empty((1, 0)), (label,)) for circuit, label in pairs]
        for sweep in found:
            sweep.circuit.append(cirq.Moment(self.measurements))
            self.processor.validate(sweep.circuit)
        return found

    def _folded(self, folds: int) -> Iterator[Layer]:
        """A folded layer has three times the gates on each qubit, and takes three times as long."""
        for place, (turns, pairs) in enumerate(self.layers):
            yield Layer(turns, pairs)
            if not folds >> place % 2 & 1:
                continue
            there = {wire: dagger(matrix) for wire, matrix in turns.items() if not pairs}
            for pair in pairs:
                there.update(zip(pair, self.processor.entangler.mirror, strict=True))
            yield Layer(there, pairs)
            yield Layer({wire: dagger(matrix) for wire, matrix in there.items()}, pairs)

    def _flipped(self, layers: Iterable[Layer], flips: int) -> Iterator[Layer]:
        """X on both qubits before a gate, undone after it, reverses its stray turns about Z."""
        undoing: dict[int, np.ndarray] = {}
        for place, (turns, pairs) in enumerate(layers):
            turns = {wire: one @ undoing.pop(wire, IDENTITY) for wire, one in turns.items()}
            for pair in pairs if flips >> place % 2 & 1 else ():
                turns |= {wire: _FLIP @ turns[wire] for wire in pair}
                undoing.update(zip(pair, self.processor.entangler.unflip, strict=True))
            yield Layer(turns, pairs)

    def _converted(self, circuit: cirq.Circuit, folds: int) -> cirq.Circuit:
        convert = functools.partial(
            cirq.optimize_for_target_gateset, gateset=self.processor.gateset
        )
        moments: list[cirq.Moment] = []
        for place, moment in enumerate(convert(circuit)):
            moments.append(moment)
            if folds >> place // 2 % 2 & 1:
                inverse = convert(cirq.Circuit(cirq.inverse(moment.operations)))
                if two_qubit_gates(inverse) != two_qubit_gates(cirq.Circuit(moment)):
                    raise ValueError(
                        f"{self.processor} lacks the inverse of its two-qubit gate, so folding "
                        "would not triple the noise. Leave out 'extrapolation', or use another "
                        "gate set."
                    )
                moments += [*inverse, moment]
        return cirq.Circuit.from_moments(*moments)

    def _sweep(self, layers: Iterable[Layer]) -> Sweep:
        processor, columns = self.processor, []

        def parameter(values: np.ndarray) -> float | sympy.Symbol:
            if np.ptp(values) < ATOL / 100:
                return float(values[0])
            columns.append(values)
            return sympy.Symbol(f"t{len(columns) - 1}")

        moments: list[Sequence[cirq.Operation]] = []
        for turns, pairs in layers:
            rows = [
                [gate.on(processor.qubit(wire)) for gate in processor.rotations(matrix, parameter)]
                for wire, matrix in sorted(turns.items())
                if abs(matrix - matrix[:, :1, :1] * IDENTITY).max() > ATOL
            ]
            moments += zip(*rows, strict=True)
            moments.append([processor.entangler.gate(*map(processor.qubit, p)) for p in pairs])
        circuit = cirq.Circuit.from_moments(*(cirq.Moment(ops) for ops in moments if ops))
        values = np.reshape(columns, (len(columns), len(self.labels))).T
        return Sweep(circuit, tuple(f"t{k}" for k in range(len(columns))), values, self.labels)


def two_qubit_gates(circuit: cirq.AbstractCircuit) -> int:
    """The number of gates on two qubits, measurements aside."""
    operations = circuit.all_operations()
    return sum(len(op.qubits) == 2 and not cirq.is_measurement(op) for op in operations)


def in_layers(blocks: list[Block], measured: Iterable[int], processor: Processor) -> list[Layer]:
    """Layers of one-qubit gates that alternate with layers of the two-qubit gate."""
    layers: list[Layer] = []
    free: collections.Counter = collections.Counter()
    waiting: dict[int, np.ndarray] = {}

    def flush(wire: int, place: int) -> None:
        matrix, idle = waiting.pop(wire, IDENTITY), place - free[wire]
        # A qubit that has met no gate is still in |0>, which has no phase to lose.
        if processor.echoes and free[wire] and idle > 1:
            layers[free[wire] + idle // 2].turns[wire] = _FLIP
            matrix = matrix @ _FLIP
        layers[place].turns[wire], free[wire] = matrix, place + 1

    for wires, matrix in _native_blocks(blocks, processor):
        if len(wires) == 1:
            waiting[wires[0]] = matrix @ waiting.get(wires[0], IDENTITY)
            continue
        place = max(free[wire] for wire in wires)
        if place == len(layers):
            layers.append(Layer({}, []))
        layers[place].pairs.append(wires)
        for wire in wires:
            flush(wire, place)
    layers.append(Layer({}, []))
    for wire in measured:
        flush(wire, len(layers) - 1)
    return layers


def _native_blocks(blocks: list[Block], processor: Processor) -> Iterator[Block]:
    entangler, coupling = processor.entangler, [one for one in blocks if len(one.wires) == 2]
    counts = [*map(entangler.enough, entangler.counts(coupling))]
    _refuse_depth(coupling, counts, processor)
    remaining = iter(counts)
    for block in blocks:
        if len(block.wires) == 1:
            yield block
            continue
        # A coupler may work in one direction only.
        is_accepted = processor.accepts(entangler.gate(*map(processor.qubit, block.wires)))
        wires = block.wires if is_accepted else block.wires[::-1]
        yield from entangler.synthesize(Block(wires, block.on(wires)), next(remaining))


def _refuse_depth(coupling: list[Block], counts: list[int], processor: Processor) -> None:
    """Counting gates is far quicker than making them."""
    depths: collections.Counter = collections.Counter()
    for ((a, b), _), count in zip(coupling, counts, strict=True):
        depths[a] = depths[b] = max(depths[a], depths[b]) + 2 * count
    if (depth := max(depths.values(), default=0)) > processor.limits.moments:
        raise processor.too_deep(f"about {depth:,}")
