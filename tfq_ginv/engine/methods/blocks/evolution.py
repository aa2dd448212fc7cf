"""Carries states forwards, or observables backwards, through layers and noise.

A run of layers is multiplied out to one unitary for each block, which then serves all the matrices.
"""

from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.methods.blocks.noise import CollectiveNoise
from tfq_ginv.engine.methods.blocks.structure import Structure
from tfq_ginv.engine.methods.blocks.unitaries import Unitaries
from tfq_ginv.engine.methods.blocks.unitaries_kernel import conjugate, conjugate_back
from tfq_ginv.engine.methods.noisy import checkpoints
from tfq_ginv.engine.methods.symmetric.schedule import may_flow
from tfq_ginv.progress import pulse
from tfq_ginv.spin import blocks
from tfq_ginv.spin.coupling import sizes
from tfq_ginv.states import States, Vectors

# Costs, in updates of one amplitude.
_PHASE_COST = 5
_TURN_COST = 3
_FLOW_COST = 40
_SPARSE_COST = 60


class _Pass(NamedTuple):
    """A run and the noise after it, in the order in which they are met. See `checkpoints.Pass`.

    Its values are one row of angles, and its states are Hermitian blocks [count, entries]. It keeps
    the run's unitaries.
    """

    n: int
    unitaries: Unitaries
    run: int | None  # None if it has no layers.
    noise: CollectiveNoise | None
    of_observables: bool

    def forward(
        self, angles: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        pulse()
        result, images = states.array, None
        if self.run is not None:
            images = self.unitaries.images(self.run, angles, result.dtype)
            result = conjugate(self.n, images, self.of_observables, result)
        if self.noise:
            result = self.noise.apply(result, adjoint=self.of_observables)
        return result, images

    def backward(
        self,
        angles: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.noise:
            upstream = self.noise.apply(upstream, adjoint=not self.of_observables)
        if self.run is None:
            return np.zeros(angles.shape), upstream
        images = self.unitaries.images(self.run, angles, upstream.dtype) if kept is None else kept
        earlier = np.empty_like(upstream if for_states else upstream[:0])
        slope = conjugate_back(self.n, images, self.of_observables, states.array, upstream, earlier)
        return self.unitaries.pull_back(self.run, angles, images, slope), earlier


class Evolution:
    """The layers and noise of a structure on `n` qubits.

    Attributes:
        angles: Gives the rows of angles that the methods take.
        columns: Those of the values that the angles depend on.
    """

    def __init__(self, n: int, structure: Structure) -> None:
        unitaries = Unitaries(n, structure.runs)
        self.angles, self.columns = unitaries.angles, np.array([*structure.columns], int)
        runs = [run if layers else None for run, layers in enumerate(structure.runs)]
        self._passes = {
            of_observables: [
                _Pass(n, unitaries, run, noise, of_observables)
                for run, noise in zip(runs[::way], [*structure.noises[::way], None], strict=True)
            ]
            for of_observables, way in ((False, 1), (True, -1))
        }

    @staticmethod
    def operations(n: int, structure: Structure, matrices: int) -> float:
        """What `forward` takes for this many matrices."""
        layers = [layer for run in structure.runs for layer in run]
        cubes, entries = sum(size**3 for size in sizes(n)), blocks.entry_count(n)
        stages = len(layers) * (cubes / 4 + _PHASE_COST * entries)
        flows = _FLOW_COST * cubes * sum(map(may_flow, layers))
        turns = _TURN_COST * matrices * cubes * sum(map(bool, structure.runs))
        products = sum(noise.products(np.dtype(np.complex64)) for noise in structure.noises)
        return stages + flows + turns + _SPARSE_COST * products * matrices * entries

    def forward(
        self, angles: np.ndarray, matrices: np.ndarray, *, of_observables: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """What becomes of `matrices` at the angles [1, slots], and something for `backward`."""
        for one in self._passes[of_observables]:
            matrices, images = one.forward(angles, Vectors(matrices), keep=True)
        return matrices, images

    def backward(
        self,
        angles: np.ndarray,
        matrices: np.ndarray,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        *,
        of_observables: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients for the angles and, if they are states, for the matrices."""
        passes, start = self._passes[of_observables], Vectors(matrices)
        if len(passes) == 1:
            return passes[0].backward(angles, start, kept, upstream, not of_observables)
        return checkpoints.rewind(passes, angles, start, upstream, matrices.nbytes)
