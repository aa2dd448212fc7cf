"""Reads and runs the circuits that come as quantum data."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import cachetools
import cirq
import numpy as np

from tfq_ginv import engine, limits, states
from tfq_ginv.compilation import deferral
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine import tables as direct
from tfq_ginv.engine.preparation import prepare_blocks, prepare_sector
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement import shapes
from tfq_ginv.observables import SwapTest, subsystems
from tfq_ginv.progress import pulse
from tfq_ginv.serialization.circuits import table_from_bytes
from tfq_ginv.serialization.tables import Table
from tfq_ginv.serialization.tabulation import table_of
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

Qubits = tuple[cirq.Qid, ...]
_Item = TypeVar("_Item", Table, States)

# Circuits come round again every epoch, and often go to several layers.
_CACHE_BYTES = 1 << 28
_ENTRY_BYTES = 1024
_AMPLITUDES_AT_ONCE = 1 << 22
_FEWEST_PLANNED_QUBITS, _FEWEST_PLANNED_SAMPLES = 15, 8

_cache: cachetools.LRUCache = cachetools.LRUCache(_CACHE_BYTES, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()


def prepared(circuits: Circuits, qubits: Qubits, dtype: np.dtype) -> Dense:
    """The states of `qubits`: vectors, or density matrices if any circuit prepares a mixed one."""
    size = len(circuits) * dtype.itemsize << len(qubits)
    require_memory(size, f"A batch of {len(circuits)} such states")
    items = _remembered(_states, circuits, qubits, dtype)
    if all(type(item) is Vectors for item in items):
        return Vectors(_stacked(items, Vectors.shape(len(qubits)), len(items), dtype))
    matrices = (item.to(Densities)[0] for item in items)
    return Densities(_stacked(matrices, Densities.shape(len(qubits)), len(items), dtype))


def averaged(circuits: Circuits, qubits: Qubits, dtype: np.dtype) -> SpinBlocks:
    """The same states averaged over all orders of `qubits`."""
    items = _remembered(_blocks, circuits, qubits, dtype)
    return SpinBlocks(_stacked(items, (entry_count(len(qubits)),), len(circuits), dtype))


def in_sector(circuits: Circuits, qubits: Qubits, dtype: np.dtype) -> Sector | None:
    """The same states, if the circuits all prepare one number of ones."""
    items: list[Sector] = []
    for sample in range(len(circuits)):
        (item,) = _remembered(_sectors, circuits[sample : sample + 1], qubits, dtype)
        if not isinstance(item, Sector) or (items and item.ones != items[0].ones):
            return None
        items.append(item)
    return items[0].like(_stacked(items, (items[0].size,), len(items), dtype)) if items else None


def unitaries(circuits: Circuits, qubits: Qubits, dtype: np.dtype) -> Unitaries:
    size = 2 * len(circuits) * dtype.itemsize << 2 * len(qubits)
    require_memory(size, f"The matrices of {len(circuits)} circuits")
    items = _remembered(_matrices, circuits, qubits, dtype)
    return Unitaries(_stacked(items, Densities.shape(len(qubits)), len(items), dtype))


def tables(circuits: Circuits, qubits: Qubits) -> list[Table]:
    """Each circuit's table. Its data lie on `qubits`, in that order."""
    return _remembered(_unchanged, circuits, qubits)


def in_few_shapes(circuits: Circuits, qubits: Qubits) -> list[shapes.Group]:
    """The circuits up to their global phases, in as few groups as can be found."""
    given = tables(circuits, qubits)
    if (count := shapes.count(given)) == 1 and len(given) > 1:
        return shapes.by_shape(given)
    folded = _remembered(_folded, circuits, qubits)
    return shapes.by_shape(folded if count == 1 or shapes.count(folded) < count else given)


def basis_states(circuits: Circuits, qubits: Qubits) -> np.ndarray | None:
    """Their bits [batch, qubits], if the circuits all prepare basis states qubit by qubit."""
    bits = [*map(shapes.basis_state, _remembered(_folded, circuits, qubits))]
    return None if any(one is None for one in bits) else np.array(bits)


def read_circuit(element: bytes, qubits: Qubits) -> cirq.Circuit:
    """One element of a circuit tensor. Its data lie on `qubits`; any other qubit is an ancilla."""
    return _placed(element, qubits, frozenset(qubits)).circuit()


def require_known(symbols: Collection[str], known: Collection[str] = ()) -> None:
    if names := sorted(set(symbols).difference(known)):
        raise ValueError(
            f"A circuit given as data has the unknown symbols {names}: resolve them, or name them "
            "in the `data_symbols` of a PQC or State."
        )


def require_pure_circuit(circuit: cirq.AbstractCircuit, qubits: Qubits) -> None:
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


def _placed(element: bytes, qubits: Qubits, known: frozenset[cirq.Qid]) -> Table:
    table = table_from_bytes(element)
    if any(b"Measurement" in text for _, text in table.rest):
        table = _deferred(table)
    if table.qubits == qubits and table.data == len(qubits):
        return table
    if not known.issuperset(data := table.qubits[: table.data]):
        raise ValueError(
            f"A circuit given as data has its state on {sorted(set(data) - known)}, which the "
            f"layer's qubits {list(qubits)} do not include. Pass the data's qubits to the layer as "
            "`qubits=`."
        )
    if shared := sorted(known.intersection(table.ancillas)):
        raise ValueError(f"A circuit given as data uses the layer's qubits {shared} as ancillas.")
    return table.on(qubits, table.ancillas)


def _deferred(table: Table) -> Table:
    """Ancillas hold the outcomes of its measurements."""
    circuit, data = table.circuit(), table.qubits[: table.data]
    if last := sorted(deferral.measured_last(circuit).intersection(data)):
        raise ValueError(
            f"A circuit given as data ends in a measurement of {last[0]}, which would destroy the "
            "state that it prepares. Remove it."
        )
    return table_of(deferral.deferred(circuit, data)[0], data)


def _remembered(
    make: Callable[..., Iterable[_Item]], circuits: Circuits, qubits: Qubits, *options: Hashable
) -> list[_Item]:
    """For each circuit, what `make` gives for its table. It gets all the new ones at once."""
    token, elements = _token(make, qubits, *options), [*map(bytes, circuits.array.tolist())]
    with _lock:
        entries: dict[bytes, Any] = {element: _cache.get((element, token)) for element in elements}
    if new := [element for element, entry in entries.items() if entry is None]:
        known = frozenset(qubits)
        items = make([_placed(element, qubits, known) for element in new], *options)
        for element, item in zip(new, items, strict=True):
            size = item.array.nbytes if isinstance(item, States) else 3 * item.numbers.nbytes
            entries[element] = entry = item, size + len(element) + _ENTRY_BYTES
            with _lock, contextlib.suppress(ValueError):  # It is larger than the whole cache.
                _cache[element, token] = entry
    return [entries[element][0] for element in elements]


@functools.lru_cache(maxsize=256)
def _token(*key: Hashable) -> object:
    """Stands for a key whose qubits are slow to hash."""
    return object()


def _stacked(
    items: Iterable[States], shape: tuple[int, ...], count: int, dtype: np.dtype
) -> np.ndarray:
    require_memory(count * math.prod(shape) * dtype.itemsize, f"A batch of {count} such matrices")
    batch = np.empty((count, *shape), dtype)
    for row, item in enumerate(items):
        batch[row] = item.array
    return batch


def _unchanged(given: list[Table]) -> list[Table]:
    return given


def _folded(given: list[Table]) -> Iterable[Table]:
    return map(shapes.folded, given)


def _states(given: list[Table], dtype: np.dtype) -> list[States]:
    """Most circuits run straight from their tables, and the others with a plan for each shape."""
    # A plan runs twice as fast, which repays its making if many large circuits share it.
    is_large = given[0].data >= _FEWEST_PLANNED_QUBITS and len(given) >= _FEWEST_PLANNED_SAMPLES
    share_plan = is_large and shapes.count(given) == 1
    by_width: dict[int, list[int]] = {}
    for sample, table in enumerate(given):
        is_direct = direct.takes(table) and not share_plan
        by_width.setdefault(len(table.qubits) if is_direct else -1, []).append(sample)
    found: dict[int, States] = {}

    def keep(samples: Sequence[int], final: np.ndarray) -> None:
        batch = states.of(final)
        if batch.n > (n := given[0].data):
            size = len(samples) * dtype.itemsize << 2 * n
            require_memory(size, "The density matrix of a circuit with ancillas")
            batch = batch.reduced(range(n))[0]
        for sample, state in zip(samples, batch.array, strict=True):
            found[sample] = batch.like(state[None].copy())  # A view would keep the whole batch.

    planned = np.array(by_width.pop(-1, []))
    for width, samples in by_width.items():
        for part in limits.chunks(len(samples), 1 << width, budget=_AMPLITUDES_AT_ONCE):
            batch = direct.Bound([given[sample] for sample in samples[part]])
            keep(samples[part], batch.states(width, dtype))
    others = [given[sample] for sample in planned]
    # Where no two are alike, neither will later ones be, and a plan with features costs more.
    all_differ = 1 < len(others) == shapes.count(others)
    for shape, members, angles in (shapes.by_circuit if all_differ else shapes.by_shape)(others):
        require_known(shape.symbols)
        size = 1 << (len(shape.table.qubits) << shape.has_channels)
        for part in limits.chunks(len(members), size, budget=_AMPLITUDES_AT_ONCE):
            final = _program(shape.table.qubits, shape).run(features=angles[part], dtype=dtype)
            keep(planned[members[part]].tolist(), final)
    return [found[sample] for sample in range(len(given))]


@functools.lru_cache(maxsize=64)
def _program(qubits: Qubits, shape: shapes.Shape) -> engine.Program:
    pulse()
    return engine.Program(shape.circuit, qubits=qubits, features=shape.features)


def _circuits(given: Iterable[Table]) -> Iterator[tuple[cirq.Circuit, Qubits]]:
    for table in given:
        pulse()
        yield table.circuit(), table.qubits[: table.data]


def _blocks(given: list[Table], dtype: np.dtype) -> Iterator[States]:
    for circuit, qubits in _circuits(given):
        yield SpinBlocks(prepare_blocks(circuit, qubits, dtype)[None])


def _sectors(given: list[Table], dtype: np.dtype) -> Iterator[States]:
    """The cache must also remember a circuit that has none."""
    for circuit, qubits in _circuits(given):
        yield prepare_sector(circuit, qubits, dtype) or Zero(1, len(qubits))


def _matrices(given: list[Table], dtype: np.dtype) -> Iterator[States]:
    n = given[0].data
    if 2 * n <= direct.WIDEST and all(direct.takes(one) and not one.ancillas for one in given):
        for matrix in direct.Bound(given).unitaries(n, dtype):
            yield Unitaries(matrix[None].copy())
        return
    basis = np.eye(1 << n, dtype=dtype)
    for circuit, qubits in _circuits(given):
        if holds_channels(circuit):
            raise ValueError(
                "A circuit given as dynamics must be unitary, but one has a noise channel."
            )
        program = engine.Program(circuit, qubits=qubits)
        yield Unitaries(program.run(states=basis, dtype=dtype).T[None])
