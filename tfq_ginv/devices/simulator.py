"""This package's engine as a `cirq.Sampler`."""

from collections.abc import Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine import Program
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.limits import chunks

_PROBABILITIES = 1 << 22  # held at once


class Simulator(cirq.Sampler):
    """Inserts the noise and compiles once for a whole sweep.

    Up to 12 qubits, a point is one density matrix for all its shots. Past that, each shot is a
    trajectory. A circuit that goes on after a measurement is left to Cirq's simulator.
    """

    def __init__(self, *, noise: cirq.NOISE_MODEL_LIKE = None, seed: Any = None) -> None:
        self.noise = cirq.NoiseModel.from_noise_model_like(noise)
        self._seeds = cirq.value.parse_random_state(seed)

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        seed = self._seeds.randint(2**31)
        measurements: list[Any] = [one for one in program.all_operations() if _measures(one)]
        if not _ends_in(program, measurements):
            simulator = cirq.DensityMatrixSimulator(noise=self.noise, seed=seed)
            return simulator.run_sweep(program, params, repetitions)
        qubits, names = sorted(program.all_qubits()), sorted(parameter_names(program))
        measured = [qubit for one in measurements for qubit in one.qubits]
        gates, done = [], set[cirq.Qid]()
        for operation in cirq.flatten_to_ops(self.noise.noisy_moments(program, qubits)):
            if _measures(operation):
                done.update(operation.qubits)
            elif done.isdisjoint(operation.qubits):
                gates.append(operation)
        rng, is_large = np.random.default_rng(seed), len(qubits) > EXACT_QUBITS
        options: dict[str, Any] = {"trajectories": 1, "seed": rng} if is_large else {}
        engine = Program(
            cirq.Circuit.from_moments(*gates),
            qubits=qubits,
            measured=measured,
            features=names,
            **options,
        )
        resolvers = [*cirq.to_resolvers(params)]
        points = np.array([[one.value_of(name) for name in names] for one in resolvers], float)
        if is_large and engine.is_noisy:
            outcomes = _outcomes(engine, points.repeat(repetitions, axis=0), 1, rng)
        else:
            outcomes = _outcomes(engine, points, repetitions, rng)
        outcomes = outcomes.reshape(len(points), repetitions, 1)
        return [
            cirq.ResultDict(params=resolver, measurements=_by_key(own, measurements))
            for resolver, own in zip(resolvers, outcomes, strict=True)
        ]


def _measures(operation: cirq.Operation) -> bool:
    return isinstance(operation.gate, cirq.MeasurementGate)


def _ends_in(circuit: cirq.AbstractCircuit, measurements: list[Any]) -> bool:
    """Whether plain measurements, each with its own key, are the last to touch their qubits."""
    keys = [one.gate.key for one in measurements if not one.gate.confusion_map]
    is_plain = 0 < len(measurements) == len(set(keys)) == len(circuit.all_measurement_key_objs())
    return is_plain and circuit.are_all_measurements_terminal() and not cirq.control_keys(circuit)


def _outcomes(
    engine: Program, points: np.ndarray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    outcomes = np.empty((len(points), shots), np.int64)
    for rows in chunks(len(points), 1 << len(engine.qubits), budget=_PROBABILITIES):
        totals = engine.run(features=points[rows]).clip(0).cumsum(axis=1)
        outcomes[rows] = [one.searchsorted(one[-1] * rng.random(shots), "right") for one in totals]
    return outcomes


def _by_key(outcomes: np.ndarray, measurements: list[Any]) -> dict[str, np.ndarray]:
    ends = np.cumsum([len(one.qubits) for one in measurements])
    bits = (outcomes >> np.arange(ends[-1])[::-1] & 1).astype(np.int8)
    return {
        one.gate.key: own ^ np.array(one.gate.full_invert_mask(), np.int8)
        for one, own in zip(measurements, np.split(bits, ends[:-1], axis=1), strict=True)
    }
