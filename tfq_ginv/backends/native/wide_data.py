"""Circuits given as data on a large register, where their state vectors are best avoided."""

import contextlib
import dataclasses
import math

import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.joined import Joiner, Maker
from tfq_ginv.backends.native.sources import Source
from tfq_ginv.backends.parts import InParts, Part
from tfq_ginv.backends.stages import Signal, Stage, Wanted
from tfq_ginv.engine import Program
from tfq_ginv.limits import TooLargeError
from tfq_ginv.measurement import quantum_data
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.shapes import Group, is_product
from tfq_ginv.observables.base import needs_pure_states
from tfq_ginv.spin.blocks import entry_count
from tfq_ginv.states import Circuits, Sector

_FEWEST_QUBITS = 12  # Fewer are as quick to hold whole.
_FEWEST_ENTANGLED_QUBITS = 16  # Fewer run in less time than it takes to compare their shapes.
_MOST_PURE_QUBITS = 20  # The state vectors of more are not worth keeping.
_MOST_MIXED_QUBITS = 14  # The density matrix of more hardly fits in memory.
_SMALL_SECTOR = 1 << 12  # amplitudes; looking for a cheaper method would take longer


class WideData:
    """Chooses between the data's own states, and gates in front of the blueprint's circuit.

    Args:
        whole: Runs the blueprint from states. It starts with `source`, and runs `program`.
        exact: Makes the stage of a blueprint that starts from |0...0>.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        context: Context,
        whole: Stage,
        source: Source,
        program: Program,
        exact: Maker,
    ) -> None:
        self._blueprint, self._whole, self._source, self._program = (
            blueprint,
            whole,
            source,
            program,
        )
        self._joiner = Joiner(blueprint, exact, context.dtype)
        takes_one = not (blueprint.source or blueprint.unitaries) and blueprint.inputs == 1
        self._applies = takes_one and blueprint.readout is not None

    def stage(self, signal: Signal, data: Circuits) -> Stage:
        """What runs this batch."""
        if not (self._applies and data.n >= _FEWEST_QUBITS and len(data)):
            return self._whole
        is_fixed, qubits = not self._blueprint.data_symbols, self._blueprint.qubits
        is_averaged = is_fixed and self._source.is_averaged(data)
        tables = quantum_data.tables(data, qubits)
        is_better = data.n > _MOST_PURE_QUBITS or any(one.ancillas for one in tables)
        is_better = is_better or all(map(is_product, tables))
        if not (is_better or is_averaged or data.n >= _FEWEST_ENTANGLED_QUBITS):
            return self._whole
        groups = quantum_data.in_few_shapes(data, qubits)
        has_channels = any(group.shape.has_channels for group in groups)
        if not self._may_join(groups, has_channels) or (is_averaged and has_channels):
            return self._whole
        if is_averaged:
            return self._joined_within(entry_count(data.n), groups, signal) or self._whole
        if is_fixed and (stage := self._in_sectors(data, groups, signal)):
            return stage
        if is_better or has_channels:
            return self._joiner(groups)
        # These states are cached, so only a method that uses their structure beats them.
        return self._joined_within(1 << data.n - 2, groups, signal) or self._whole

    def _may_join(self, groups: list[Group], has_channels: bool) -> bool:
        """Not if the data's purity would go unchecked, or exact values would become estimates."""
        blueprint = self._blueprint
        has_ancillas = any(group.shape.table.ancillas for group in groups)
        if (has_ancillas or has_channels) and needs_pure_states(blueprint.readout):
            return False
        is_sampled = has_channels or (has_ancillas and blueprint.has_channels)
        return not is_sampled or len(blueprint.qubits) > _MOST_MIXED_QUBITS

    def _joined_within(self, amplitudes: int, groups: list[Group], signal: Signal) -> Stage | None:
        """The joined circuit, if its shape is likely to come again and its states are so small."""
        if len(groups) > 1 or not (len(groups[0].samples) > 1 or is_product(groups[0].shape.table)):
            return None
        stage = self._joiner(groups)
        return stage if (cost := stage.cost(signal)) and cost.amplitudes <= amplitudes else None

    def _in_sectors(self, data: Circuits, groups: list[Group], signal: Signal) -> Stage | None:
        """For a circuit that conserves the number of ones, if each sample has a definite one."""
        if not (self._source.reads_sectors and self._program.keeps(Sector.of(data.n, 1))):
            return None
        if (bits := quantum_data.basis_states(data, self._blueprint.qubits)) is None:
            with contextlib.suppress(TooLargeError):
                return self._whole if self._source.in_sector(data) else None
            return None
        counts = bits.sum(axis=1)
        size = max(math.comb(data.n, ones) for ones in counts.tolist())
        if size > _SMALL_SECTOR and (stage := self._joined_within(size, groups, signal)):
            return stage
        members = (np.flatnonzero(counts == ones) for ones in np.unique(counts))
        return InParts([_BasisStates(self._whole, one, bits[one]) for one in members])


@dataclasses.dataclass(frozen=True)
class _BasisStates(Part):
    """Samples that have the same number of ones."""

    bits: np.ndarray

    def input(self, signal: Signal, is_change: bool = False) -> Signal:
        states = Sector.of(self.bits.shape[1], self.bits[0].sum()).from_bits(self.bits)
        start = states.like(0 * states.array) if is_change else states
        wanted = signal.wanted & ~Wanted.STATES
        return signal._replace(
            features=signal.features[self.samples], states=(start,), wanted=wanted
        )
