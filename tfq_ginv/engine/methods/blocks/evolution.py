"""Carries states forwards, or observables backwards, through layers and noise.

A run of layers is multiplied out to one unitary for each block, which then serves all the matrices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.blocks.noise import CollectiveNoise
from tfq_ginv.engine.methods.blocks.structure import Structure
from tfq_ginv.engine.methods.noisy import checkpoints
from tfq_ginv.engine.methods.symmetric.propagator import Propagator
from tfq_ginv.engine.methods.symmetric.schedule import may_flow
from tfq_ginv.progress import pulse
from tfq_ginv.spin import blocks
from tfq_ginv.spin.coupling import sizes
from tfq_ginv.states import States, Vectors

# Costs, in updates of one amplitude.
_PHASE_COST = 20
_TURN_COST = 3
_FLOW_COST = 40
_SPARSE_COST = 60

Images = list[np.ndarray]
"""For each block, what a run makes of each basis vector: the transpose of its unitary."""


class _Pass(NamedTuple):
    """A run and the noise after it, in the order in which they are met. See `checkpoints.Pass`.

    Its values are one row of angles, and its states are Hermitian blocks [count, entries].
    """

    n: int
    propagators: Sequence[Propagator]
    run: int | None  # None if it has no layers.
    noise: CollectiveNoise | None
    of_observables: bool

    def forward(self, angles: np.ndarray, states: States, keep: bool) -> tuple[np.ndarray, Images]:
        pulse()
        result, images = states.array, self._images(angles, states.array.dtype)
        if images:
            result = np.empty(result.shape, result.dtype)
            parts = blocks.split(states.array, self.n), blocks.split(result, self.n)
            for image, before, after in zip(images, *parts, strict=True):
                turn = self._turn(image)
                np.matmul(turn @ before, turn.conj().T, out=after)
        if self.noise:
            result = self.noise.apply(result, adjoint=self.of_observables)
        return result, images

    def backward(
        self,
        angles: np.ndarray,
        states: States,
        kept: Images | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        slopes = np.zeros(angles.shape)
        if self.noise:
            upstream = self.noise.apply(upstream, adjoint=not self.of_observables)
        if self.run is None:
            return slopes, upstream
        images = kept or self._images(angles, upstream.dtype)
        earlier, rows = np.empty(upstream.shape, upstream.dtype), np.repeat(angles, self.n + 1, 0)
        by_row = np.zeros(rows.shape)
        parts = (blocks.split(one, self.n) for one in (states.array, upstream, earlier))
        for propagator, image, before, slope, result in zip(
            self.propagators, images, *parts, strict=True
        ):
            turn = self._turn(image)
            pulled = slope @ turn
            if for_states:
                np.matmul(turn.conj().T, pulled, out=result)
            for_turn = 2 * (pulled @ before).sum(axis=0)
            size = len(image)
            propagator.rewind(self.run, rows[:size], image, self._turn(for_turn), by_row[:size])
        return by_row.sum(axis=0, keepdims=True), earlier

    def _images(self, angles: np.ndarray, dtype: np.dtype) -> Images:
        if self.run is None:
            return []
        rows, basis = np.repeat(angles, self.n + 1, axis=0), np.eye(self.n + 1, dtype=dtype)
        return [
            propagator.advance(self.run, rows[:size], basis[:size, :size]).astype(dtype, copy=False)
            for propagator, size in zip(self.propagators, sizes(self.n), strict=True)
        ]

    def _turn(self, image: np.ndarray) -> np.ndarray:
        """The V of V A V^dagger from the image, or the reverse."""
        return image.conj() if self.of_observables else image.T


class Evolution:
    """The layers and noise of a structure on `n` qubits.

    Attributes:
        angles: Gives the rows of angles that the methods take.
    """

    def __init__(self, n: int, structure: Structure) -> None:
        slots = Slots()
        propagators = [Propagator(n, size, structure.runs, slots) for size in sizes(n)]
        self.angles = Angles(slots.arrays())
        runs = [run if layers else None for run, layers in enumerate(structure.runs)]
        self._passes = {
            of_observables: [
                _Pass(n, propagators, run, noise, of_observables)
                for run, noise in zip(runs[::way], [*structure.noises[::way], None], strict=True)
            ]
            for of_observables, way in ((False, 1), (True, -1))
        }

    @staticmethod
    def operations(n: int, structure: Structure, matrices: int) -> float:
        """What `forward` takes for this many matrices."""
        layers = [layer for run in structure.runs for layer in run]
        cubes, entries = sum(size**3 for size in sizes(n)), blocks.entry_count(n)
        stages = len(layers) * (cubes + _PHASE_COST * entries)
        flows = _FLOW_COST * cubes * sum(map(may_flow, layers))
        turns = _TURN_COST * matrices * cubes * sum(map(bool, structure.runs))
        products = sum(noise.products(np.dtype(np.complex64)) for noise in structure.noises)
        return stages + flows + turns + _SPARSE_COST * products * matrices * entries

    def forward(
        self, angles: np.ndarray, matrices: np.ndarray, *, of_observables: bool
    ) -> tuple[np.ndarray, Images]:
        """What becomes of `matrices` at the angles [1, slots], and something for `backward`."""
        for one in self._passes[of_observables]:
            matrices, images = one.forward(angles, Vectors(matrices), keep=True)
        return matrices, images

    def backward(
        self,
        angles: np.ndarray,
        matrices: np.ndarray,
        kept: Images | None,
        upstream: np.ndarray,
        *,
        of_observables: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients for the angles and, if they are states, for the matrices."""
        passes, start = self._passes[of_observables], Vectors(matrices)
        if len(passes) == 1:
            return passes[0].backward(angles, start, kept, upstream, not of_observables)
        return checkpoints.rewind(passes, angles, start, upstream, matrices.nbytes)
