"""Runs experiments on TensorFlow Quantum's simulator ops."""

import functools
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv.backends.circuit_runs import CircuitEstimator, Sweep
from tfq_ginv.backends.tfq import loading as tfq
from tfq_ginv.backends.trotter_steps import runnable
from tfq_ginv.compilation.operations import is_channel
from tfq_ginv.compilation.rotations import ELEMENTARY, NO_VALUES, Rotations
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.draws import Tally
from tfq_ginv.states.dense import marginal

_AMPLITUDES_A_CALL = 1 << 23


class _Serialized(NamedTuple):
    program: bytes
    qubits: frozenset[cirq.Qid]
    is_noisy: bool


class TfqEstimator(CircuitEstimator):
    """Simulates all copies with TFQ's state op, and draws the shots from those states.

    TFQ's own sampling cannot be seeded, so it serves only circuits with channels. Every angle is
    passed as a symbol's value, since TFQ rounds the numbers in a circuit.
    """

    def __init__(
        self, blueprint: Blueprint, repetitions: int | None, rng: np.random.Generator
    ) -> None:
        super().__init__(blueprint, ELEMENTARY)
        self._tallies = [Tally(one, repetitions, rng) for one in self._experiments]
        self._serialized_body = functools.cache(self._serialize_body)

    def _compile_preparation(
        self, circuit: cirq.Circuit
    ) -> tuple[_Serialized, list[str], np.ndarray]:
        rotations = runnable(Rotations(circuit, (), ELEMENTARY, prefix="d"), NO_VALUES)
        program = _serialize(tfq.with_its_channels(rotations.circuit).freeze())
        return program, rotations.names, rotations.exponents(NO_VALUES)

    def _serialize_body(self, body: Rotations, experiment: int) -> _Serialized:
        # TFQ drops a qubit that no gate touches.
        idle = set(self._experiments[experiment].setting.measured) - body.circuit.all_qubits()
        circuit = tfq.with_its_channels(body.circuit) + cirq.Moment(cirq.I.on_each(idle))
        return _serialize(circuit.freeze())

    def _run(self, sweeps: list[Sweep]) -> list[np.ndarray]:
        return [self._run_sweep(sweep) for sweep in sweeps]

    def _run_sweep(self, sweep: Sweep) -> np.ndarray:
        body = runnable(self._bodies[sweep.experiment], sweep.values)
        first, names, constants = sweep.preparation
        second = self._serialized_body(body, sweep.experiment)
        rows = np.hstack([constants.repeat(len(sweep.values), 0), body.exponents(sweep.values)])
        # The bytes of two protocol buffers, joined, hold the moments of both.
        whole = _Serialized(
            first.program + second.program,
            first.qubits | second.qubits,
            first.is_noisy or second.is_noisy,
        )
        require_memory(32 << len(whole.qubits), f"TFQ's state of {len(whole.qubits)} qubits")
        step = max(1, _AMPLITUDES_A_CALL >> len(whole.qubits))
        # Every gate has the period 2, and single precision keeps more of a small exponent.
        rows, tally = ((rows + 1) % 2 - 1).astype(np.float32), self._tallies[sweep.experiment]
        parts = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate([_means(whole, names + body.names, part, tally) for part in parts])


def _means(circuit: _Serialized, names: list[str], rows: np.ndarray, tally: Tally) -> np.ndarray:
    import tensorflow as tf

    qubits, measured = sorted(circuit.qubits), tally.experiment.setting.measured
    columns = [qubits.index(qubit) for qubit in measured]
    inputs = tf.fill([len(rows)], circuit.program), tf.constant(names, tf.string), tf.constant(rows)
    if not circuit.is_noisy:
        states = tfq.load(".core.ops.tfq_simulate_ops").tfq_simulate_state(*inputs).numpy()
        return tally.from_probabilities(marginal(np.square(abs(states)), columns))
    if not tally.repetitions:
        raise ValueError("TFQ simulates noise shot by shot: pass `repetitions`.")
    bits = tfq.load().noise.samples(*inputs, tf.constant([tally.repetitions])).numpy()
    return np.array([tally.from_bits(one[:, columns]) for one in bits])


@functools.lru_cache(maxsize=256)
def _serialize(circuit: cirq.FrozenCircuit) -> _Serialized:
    placed = circuit.unfreeze().transform_qubits(lambda qubit: cirq.GridQubit(0, qubit.x + 1))  # type: ignore[attr-defined]
    is_noisy = any(map(is_channel, circuit.all_operations()))
    program = tfq.load().convert_to_tensor([placed]).numpy()[0]
    return _Serialized(program, circuit.all_qubits(), is_noisy)
