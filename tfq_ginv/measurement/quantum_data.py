"""Reads and runs the circuits that come as quantum data."""

import math
import threading
from collections.abc import Iterable

import cachetools
import cirq
import numpy as np

from tfq_ginv import engine, limits, serialization, states
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.limits import require_memory
from tfq_ginv.observables import SwapTest, subsystems
from tfq_ginv.progress import pulse
from tfq_ginv.serialization import tfq_format
from tfq_ginv.serialization.formats import is_circuit_bytes
from tfq_ginv.spin.blocks import entry_count
from tfq_ginv.states import (
    Circuits,
    Dense,
    Densities,
    Sector,
    SpinBlocks,
    States,
    Unitaries,
    Vectors,
    Zero,
)

# Circuits come round again every epoch, and decoding one costs more than simulating it.
_CACHE_BYTES = 1 << 28


def prepared(circuits: Circuits, qubits: tuple[cirq.Qid, ...], dtype: np.dtype) -> Dense:
    """The states of `qubits`: vectors, or density matrices if any circuit prepares a mixed one."""
    items = _run(circuits, qubits, dtype, Vectors)
    kind = Densities if any(isinstance(item, Densities) for item in items) else Vectors
    return kind(
        _stacked((item.to(kind)[0] for item in items), kind.shape(len(qubits)), len(items), dtype)
    )


def averaged(circuits: Circuits, qubits: tuple[cirq.Qid, ...], dtype: np.dtype) -> SpinBlocks:
    """The same states averaged over all orders of `qubits`."""
    shape = (entry_count(len(qubits)),)
    items = (_one(bytes(element), qubits, SpinBlocks, dtype) for element in circuits.array)
    return SpinBlocks(_stacked(items, shape, len(circuits), dtype))


def in_sector(circuits: Circuits, qubits: tuple[cirq.Qid, ...], dtype: np.dtype) -> Sector | None:
    """The same states, if the circuits all prepare one number of ones."""
    items: list[Sector] = []
    for element in circuits.array:
        item = _one(bytes(element), qubits, Sector, dtype)
        if not isinstance(item, Sector) or (items and item.ones != items[0].ones):
            return None
        items.append(item)
    return items[0].like(_stacked(items, (items[0].size,), len(items), dtype)) if items else None


def unitaries(circuits: Circuits, qubits: tuple[cirq.Qid, ...], dtype: np.dtype) -> Unitaries:
    items = _run(circuits, qubits, dtype, Unitaries)
    return Unitaries(_stacked(items, Densities.shape(len(qubits)), len(items), dtype))


def _run(
    circuits: Circuits, qubits: tuple[cirq.Qid, ...], dtype: np.dtype, kind: type[States]
) -> list[States]:
    size = len(circuits) * dtype.itemsize << len(qubits)
    require_memory(size, f"A batch of {len(circuits)} such states")
    return [_one(bytes(element), qubits, kind, dtype) for element in circuits.array]


def _stacked(
    items: Iterable[States], shape: tuple[int, ...], count: int, dtype: np.dtype
) -> np.ndarray:
    require_memory(count * math.prod(shape) * dtype.itemsize, f"A batch of {count} such matrices")
    batch = np.empty((count, *shape), dtype)
    for row, item in zip(batch, items, strict=True):
        row[:] = item.array[0]
    return batch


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
    if len(register) << is_noisy > limits.PURITY_CHECK_QUBITS:
        raise subsystems.not_pure(
            "a circuit given as data has ancillas or channels, and too many qubits to check"
        )
    purity = SwapTest(range(len(qubits))).value(engine.prepare(circuit, register)[None])
    subsystems.check_purity(purity.item(), "the state of a circuit given as data")


@cachetools.cached(
    cachetools.LRUCache(_CACHE_BYTES, getsizeof=lambda one: one.array.nbytes + 8192),
    lock=threading.Lock(),
)
def _one(
    element: bytes, qubits: tuple[cirq.Qid, ...], kind: type[States], dtype: np.dtype
) -> States:
    pulse()
    circuit = read_circuit(element, qubits)
    if kind is SpinBlocks:
        return SpinBlocks(engine.prepare_blocks(circuit, qubits, dtype)[None])
    if kind is Sector:  # The cache must also remember a circuit that has none.
        return engine.prepare_sector(circuit, qubits, dtype) or Zero(1, len(qubits))
    if kind is not Unitaries:
        return states.of(engine.prepare(circuit, qubits, dtype)[None])
    if holds_channels(circuit):
        raise ValueError(
            "A circuit given as dynamics must be unitary, but one has a noise channel."
        )
    require_memory(2 * dtype.itemsize << 2 * len(qubits), "The matrix of a circuit")
    basis = np.eye(1 << len(qubits), dtype=dtype)
    return Unitaries(engine.Program(circuit, qubits=qubits).run(states=basis, dtype=dtype).T[None])
