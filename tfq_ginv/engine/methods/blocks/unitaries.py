"""The unitary of a run of layers in every block, at one set of angles, and the gradient back."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.methods.blocks import unitaries_kernel as kernel
from tfq_ginv.engine.methods.blocks.coupling import aligned
from tfq_ginv.engine.methods.symmetric.layers import Layer
from tfq_ginv.engine.methods.symmetric.schedule import Flow, Schedule, Span
from tfq_ginv.spin import blocks

_DOUBLES = VECTOR_BYTES // 8


class _Leg(NamedTuple):
    """The flows of some blocks, by size, and then stages, as `unitaries_kernel` takes them."""

    flows: dict[int, Flow]
    spans: np.ndarray


class Unitaries:
    """For some `runs` of layers on `n` qubits. See `unitaries_kernel` for what images are.

    Attributes:
        angles: Gives the angles [1, slots] that the methods take.
    """

    def __init__(self, n: int, runs: Sequence[Sequence[Layer]]) -> None:
        slots, self._n, self._places = Slots(), n, blocks.places(n)
        self._schedules = [Schedule(n, size, runs, slots) for size in self._places]
        self.angles = Angles(slots.arrays())
        self._steps = [self._steps_of(run) for run in range(len(runs))]
        self._identity = np.concatenate([np.eye(size).ravel() for size in self._places])
        self._tables = functools.cache(self._in_precision)

    def images(self, run: int, angles: np.ndarray, dtype: np.dtype) -> np.ndarray:
        tables = self._tables(dtype)
        images = self._identity.astype(np.result_type(tables.matrices, dtype))
        scratch = self._scratch(tables)
        for flows, spans in self._steps[run]:
            for size, flow in flows.items():
                block = self._block(images, size)
                block[:] = flow.advance(angles, block)
            kernel.advance(tables, spans, angles[0], images, *scratch)
        return images.astype(dtype, copy=False)

    def pull_back(
        self, run: int, angles: np.ndarray, images: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """The gradient for the angles, from that for the images."""
        tables = self._tables(images.dtype)
        both = np.array([images, gradient], np.result_type(tables.matrices, images))
        scratch, slopes = self._scratch(tables), np.zeros(angles.shape)
        sums = np.zeros((angles.shape[1], VECTOR_BYTES // tables.matrices.itemsize))
        for flows, spans in reversed(self._steps[run]):
            kernel.rewind(tables, spans, angles[0], *both, *scratch, sums)
            for size, flow in flows.items():
                states, adjoints = (self._block(one, size) for one in both)
                states[:], adjoints[:] = flow.rewind(angles, states, adjoints, slopes)
        return slopes + 2 * np.pi * sums.sum(axis=1)

    def _block(self, images: np.ndarray, size: int) -> np.ndarray:
        return images[self._places[size]].reshape(size, size)

    def _scratch(self, tables: kernel.Tables) -> tuple[np.ndarray, np.ndarray]:
        room = aligned(3 * (self._n + 4), tables.matrices.dtype)
        return room.reshape(3, -1), np.empty(2 * (self._n + 1 + _DOUBLES))

    def _steps_of(self, run: int) -> list[_Leg]:
        """Terms may commute in one block and not in another, so blocks differ in their flows."""
        firsts = [0, *itertools.accumulate(map(len, self._schedules))]
        steps = []
        by_block = (schedule.runs[run] for schedule in self._schedules)
        for spans in itertools.zip_longest(*by_block, fillvalue=Span(None, 0, 0)):
            own = [*zip(self._places.items(), firsts, spans, strict=False)]
            flows = {size: span.flow for (size, _), _, span in own if span.flow}
            rows = [
                (place.start, size, first + span.first, first + span.last)
                for (size, place), first, span in own
            ]
            steps.append(_Leg(flows, np.array(rows)))
        return steps

    def _in_precision(self, dtype: np.dtype) -> kernel.Tables:
        real = self._schedules[0].precision(dtype)
        parts, entries, terms, vectors = [], 0, 0, 0
        for size, schedule in zip(self._places, self._schedules, strict=True):
            own, width = schedule.stages(real), -(-size // _DOUBLES)
            starts = np.where(own.changes < 0, -1, entries + own.changes * size**2)
            spectra = np.pad(own.spectra / (2 * np.pi), [(0, 0), (0, width * _DOUBLES - size)])
            stages = np.c_[starts, terms + own.starts[:-1], terms + own.starts[1:]]
            moved = own.terms * [1, width] + [0, vectors]
            parts.append((stages, moved, spectra.ravel(), own.matrices.ravel()))
            entries, terms = entries + own.matrices.size, terms + len(own.terms)
            vectors += len(spectra) * width
        return kernel.Tables(*map(np.concatenate, zip(*parts, strict=True)))
