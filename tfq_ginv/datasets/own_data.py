"""Datasets from your own arrays, circuits and shots, checked once when they are made."""

import math
from collections.abc import Iterable, Sequence

import cirq
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_ginv import states
from tfq_ginv.checks import one_of
from tfq_ginv.datasets import streams
from tfq_ginv.datasets.circuits import to_tensor
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement import quantum_data
from tfq_ginv.measurement.shadows import Shadow
from tfq_ginv.progress import task


def from_arrays(
    data: ArrayLike | states.Sector,
    labels: ArrayLike,
    *,
    form: str = "states",
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Pairs each state, density matrix or unitary in `data` with its label.

    Args:
        data: [size, 2^n] or [size, 2^n, 2^n]. A `Sector` gives {its key: amplitudes}.
        form: "states" keeps vectors and density matrices as they are, "density" also turns vectors
            into density matrices, and "unitaries" is for dynamics.

    >>> len(from_arrays([[1, 0], [0.6, 0.8j]], labels=[0, 1]))
    2
    """
    if isinstance(data, states.Sector):
        one_of(form, "form", ["states"])
        compact = data.astype(streams.complex_dtype(dtype).as_numpy_dtype)
        compact.check()
        return _paired(compact.array, labels).map(lambda state, label: ({data.key: state}, label))
    batch = states.of(np.asarray(data, streams.complex_dtype(dtype).as_numpy_dtype))
    streams.check_request(batch.n, len(batch), form, ("states", "density", "unitaries"))
    if form == "unitaries":
        return _paired(states.Unitaries.of(batch.array).array, labels)
    batch.check()
    if form == "density":
        batch, _ = batch.to(states.Densities)
    return _paired(batch.array, labels)


def from_circuits(
    circuits: Iterable[cirq.AbstractCircuit],
    labels: ArrayLike,
    *,
    qubits: Sequence[cirq.Qid] | None = None,
    form: str = "circuits",
    dtype: str = "complex64",
    progress: bool = True,
) -> tf.data.Dataset:
    """Pairs each circuit, or what it prepares, with its label.

    Args:
        qubits: The data qubits; any others are ancillas. By default all that any circuit uses.
        form: "circuits", or "states", "density" or "unitaries" to simulate each circuit once now.
    """
    if isinstance(circuits, cirq.AbstractCircuit):
        raise TypeError("circuits must be a list of circuits: pass [circuit] for one.")
    circuits = list(circuits)
    if qubits is None:
        qubits = sorted({qubit for circuit in circuits for qubit in circuit.all_qubits()})
    streams.check_request(len(qubits), len(circuits), form, (*streams.FORMS, "unitaries"))
    tensor = to_tensor(circuits, qubits, progress=progress)
    if form == "circuits":
        return _paired(tensor, labels)
    simulate = quantum_data.unitaries if form == "unitaries" else quantum_data.prepared
    with task("Simulating", None, progress):
        data = simulate(
            states.Circuits(tensor.numpy(), len(qubits)), tuple(qubits), np.dtype(complex)
        )
    if form == "states" and isinstance(data, states.Densities):
        raise ValueError('Ancillas or channels make a state mixed: use form="density".')
    return from_arrays(data.array, labels, form=form, dtype=dtype)


def from_shadows(shadows: Iterable[Shadow], labels: ArrayLike) -> tf.data.Dataset:
    """Pairs each shadow, as {"shadow": int8 [settings, repetitions, n]}, with its label.

    Layers give unbiased estimates from these. A shadow with fewer settings is padded with zeros.

    >>> shadow = tg.backends.Shadow.measure([1, 0, 0, 0], settings=50)
    >>> from_shadows([shadow], labels=[0]).element_spec[0]["shadow"].shape
    TensorShape([50, 1, 2])
    """
    listed = list(shadows)
    if not listed or not all(isinstance(one, Shadow) for one in listed):
        raise TypeError("`shadows` must be a list of one or more tfq_ginv.backends.Shadow.")
    samples = [one.encoded() for one in listed]
    if len(sizes := {shots.shape[1:] for shots in samples}) > 1:
        raise ValueError(f"All shadows need the same (repetitions, qubits), but have {sizes}.")
    shape = len(samples), *max(shots.shape for shots in samples)
    require_memory(2 * math.prod(shape), f"A dataset of {len(samples)} shadows")
    padded = np.zeros(shape, np.int8)
    for row, shots in zip(padded, samples, strict=True):
        row[: len(shots)] = shots
    return _paired(padded, labels).map(lambda shots, label: ({states.Shadows.key: shots}, label))


def _paired(data: np.ndarray | tf.Tensor, labels: ArrayLike) -> tf.data.Dataset:
    labels = np.asarray(labels)
    if labels.shape[:1] != (len(data),):
        raise ValueError(f"{len(data)} samples need as many labels, got shape {labels.shape}.")
    return tf.data.Dataset.from_tensor_slices((data, labels))
