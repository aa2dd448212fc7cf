"""Values and gradients of a blueprint under noise, on the engine."""

import dataclasses
from typing import Any

import cirq
import numpy as np

from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.engine.noisy import NoisyProgram
from tfq_ginv.measurement.blueprint import Blueprint


class NoisyEvaluator(NativeEvaluator):
    """For a blueprint whose circuit holds channels, such as `with_noise` gives.

    Without a readout the outputs are density matrices. The keywords are those of `NoisyProgram`.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        dtype: np.dtype,
        mixed: bool = False,
        *,
        trajectories: int | None = None,
        seed: Any = None,
    ) -> None:
        readout = blueprint.readout
        bare = dataclasses.replace(blueprint, circuit=cirq.Circuit())
        super().__init__(bare, dtype, mixed or readout is None)
        self._program = NoisyProgram(
            blueprint.circuit,
            None if self._observables else readout,
            qubits=blueprint.qubits,
            weights=blueprint.weights,
            features=blueprint.features,
            trajectories=trajectories,
            seed=seed,
        )
        self._reads_data_directly &= not blueprint.circuit
        operands = {"weights": blueprint.weights, "features": blueprint.features}
        self.hazards = {
            k: why for k, names in operands.items() if (why := self._program.hazard(names))
        }

    def _backward(
        self, upstream: np.ndarray, kept: np.ndarray, weights: Any, features: Any, states: Any
    ) -> dict[str, Any]:
        if self._observables:
            directly, side = self._reads_data_directly, 1 << len(self._blueprint.qubits)
            directly &= states is not None
            final = states if directly else kept.reshape(len(upstream), side, side)
            readers = self._observables if len(upstream) else ()
            slopes = (one.gradient(final, upstream[:, columns]) for one, columns in readers)
            upstream = sum(slopes, np.zeros_like(final))
            if directly:
                return {"data": upstream}
        found = self._program.gradient(upstream, weights, features, states, self._dtype)
        for_weights, for_features = found.unchecked()
        return {"weights": for_weights, "features": for_features, "data": found.states}

    @property
    def _stays_symmetric(self) -> bool:
        return False
