"""Checks a batch of quantum data, and runs it first if it comes as circuits."""

import threading

import cachetools
import cirq
import numpy as np

from tfq_ginv import engine, serialization
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables import SwapTest, subsystems
from tfq_ginv.observables.base import needs_pure_states
from tfq_ginv.progress import pulse
from tfq_ginv.serialization import tfq_format
from tfq_ginv.serialization.formats import is_circuit_bytes
from tfq_ginv.states import of

REAL_DATA = (
    "Quantum data must be complex, but reached the layer as {dtype}, which drops any imaginary "
    "part. Start the model with keras.Input(shape, dtype='complex64'), and cast real states to "
    "complex. For circuits, start it with keras.Input(shape=(), dtype='string')."
)

# Circuits come round again every epoch, and decoding one costs more than simulating it.
_CACHE_BYTES = 1 << 28
# The most qubits, ancillas included, on which a purity is checked. Channels count each one twice.
_CHECKED_QUBITS = 20


def as_array(data: np.ndarray, blueprint: Blueprint, dtype: np.dtype, mixed: bool) -> np.ndarray:
    """The batch's states or unitaries. Circuits give density matrices if `mixed`, or if any is."""
    states = _as_array(data, blueprint, dtype, mixed)
    if needs_pure_states(blueprint.readout):
        subsystems.require_pure(of(states))
    return states


def _as_array(data: np.ndarray, blueprint: Blueprint, dtype: np.dtype, mixed: bool) -> np.ndarray:
    if data.dtype.kind not in "OS":
        if data.dtype.kind != "c":
            raise TypeError(REAL_DATA.format(dtype=data.dtype))
        if not blueprint.unitaries:
            engine.check_states(data)
        return data.astype(dtype, copy=False)
    size = 1 << len(blueprint.qubits)
    require_memory(len(data) * size * dtype.itemsize, f"A batch of {len(data)} such states")
    items = [_prepared(bytes(one), blueprint.qubits, blueprint.unitaries, dtype) for one in data]
    if not mixed and all(item.ndim == 1 for item in items):
        return np.array(items, dtype).reshape(len(data), size)
    require_memory(2 * len(data) * size**2 * dtype.itemsize, f"A batch of {len(data)} matrices")
    matrices = [np.outer(item, item.conj()) if item.ndim == 1 else item for item in items]
    return np.array(matrices, dtype).reshape(len(data), size, size)


def read_circuit(element: bytes, qubits: tuple[cirq.Qid, ...]) -> cirq.Circuit:
    """One element of a circuit tensor. Its data lie on `qubits`; any other qubit is an ancilla."""
    ours = is_circuit_bytes(element)
    circuit, data = (serialization.circuit_from_bytes if ours else tfq_format.read_circuit)(element)
    if foreign := sorted(set(data).difference(qubits)):
        raise ValueError(
            f"A circuit given as data has its state on {foreign}, which the layer's qubits "
            f"{list(qubits)} do not include. Pass the data's qubits to the layer as `qubits=`."
        )
    if shared := sorted(circuit.all_qubits().difference(data).intersection(qubits)):
        raise ValueError(f"A circuit given as data uses the layer's qubits {shared} as ancillas.")
    return circuit


def require_pure_circuit(circuit: cirq.AbstractCircuit, qubits: tuple[cirq.Qid, ...]) -> None:
    """Raises unless `circuit` is known to leave `qubits` in a pure state."""
    register = [*qubits, *sorted(circuit.all_qubits().difference(qubits))]
    is_noisy = holds_channels(circuit)
    if len(register) == len(qubits) and not is_noisy:
        return
    if len(register) << is_noisy > _CHECKED_QUBITS:
        raise subsystems.not_pure(
            "a circuit given as data has ancillas or channels, and too many qubits to check"
        )
    purity = SwapTest(range(len(qubits))).value(engine.prepare(circuit, register)[None])
    subsystems.check_purity(purity.item(), "the state of a circuit given as data")


@cachetools.cached(
    cachetools.LRUCache(_CACHE_BYTES, getsizeof=lambda array: array.nbytes + 8192),
    lock=threading.Lock(),
)
def _prepared(
    element: bytes, qubits: tuple[cirq.Qid, ...], unitary: bool, dtype: np.dtype
) -> np.ndarray:
    pulse()
    circuit = read_circuit(element, qubits)
    if not unitary:
        return engine.prepare(circuit, qubits, dtype)
    require_memory(2 * dtype.itemsize << 2 * len(qubits), "The matrix of a circuit")
    basis = np.eye(1 << len(qubits), dtype=dtype)
    return engine.Program(circuit, qubits=qubits).run(states=basis, dtype=dtype).T
