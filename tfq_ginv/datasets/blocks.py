"""Quantum data reduced, once, to all that a model can see if it treats all qubits alike."""

import functools
from collections.abc import Callable, Mapping, Sequence

import cirq
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_ginv.checks import as_qubits
from tfq_ginv.datasets import streams
from tfq_ginv.measurement import quantum_data
from tfq_ginv.spin.blocks import entry_count
from tfq_ginv.states import Circuits, Dicke, SpinBlocks, States
from tfq_ginv.states.dense import dense_kind, qubit_count


@tf.autograph.experimental.do_not_convert
def to_blocks(
    data: tf.Tensor | ArrayLike | Mapping[str, tf.Tensor | ArrayLike],
    qubits: Sequence[cirq.Qid] | None = None,
    *,
    dtype: str = "complex64",
) -> dict[str, tf.Tensor]:
    """A batch averaged over all orders of its qubits, as {"blocks": [batch, (n + 3 choose 3)]}.

    A model of one copy that is invariant under permutations gives the same outputs for it as for
    `data`. Any other, such as a swap test, sees the average, which is a mixed state. This works in
    `tf.data.Dataset.map`, where `cache` can follow. It has no gradient. See `tg.states.SpinBlocks`
    for the layout.

    Args:
        data: Vectors, density matrices, {"dicke": amplitudes} or a tensor of circuits. A circuit
            runs cluster by cluster, so it may have many qubits if it entangles few at a time.
        qubits: The data qubits of circuits.

    >>> to_blocks(np.eye(16, dtype=complex)[:5])["blocks"].shape
    TensorShape([5, 35])
    """
    result = streams.complex_dtype(dtype)
    tensor, n, averaged = _read(data, qubits, np.dtype(result.as_numpy_dtype))
    if tf.executing_eagerly():
        return {SpinBlocks.key: tf.convert_to_tensor(averaged(tensor.numpy()))}
    blocks = tf.numpy_function(averaged, [tf.stop_gradient(tensor)], result, stateful=False)
    return {SpinBlocks.key: tf.ensure_shape(blocks, [tensor.shape[0], entry_count(n)])}


def _read(
    data: object, qubits: Sequence[cirq.Qid] | None, dtype: np.dtype
) -> tuple[tf.Tensor, int, Callable[[np.ndarray], np.ndarray]]:
    """The data's tensor, its number of qubits, and what makes blocks of its array."""
    if isinstance(data, Mapping):
        if set(data) != {Dicke.key}:
            raise ValueError(f"A dict must be {{'dicke': amplitudes}}, but has {sorted(data)}.")
        tensor = tf.convert_to_tensor(data[Dicke.key])
        n = Dicke.qubit_count(tuple(tensor.shape))
        return tensor, n, functools.partial(_of_states, Dicke, dtype)
    tensor = tf.convert_to_tensor(data)
    shape = tuple(tensor.shape)
    if tensor.dtype != tf.string:
        return tensor, qubit_count(shape), functools.partial(_of_states, dense_kind(shape), dtype)
    if qubits is None or len(shape) != 1:
        raise ValueError("Circuits must be a batch, of the shape [batch], and need `qubits`.")
    return tensor, len(qubits), functools.partial(_of_circuits, tuple(as_qubits(qubits)), dtype)


def _of_states(kind: type[States], dtype: np.dtype, array: np.ndarray) -> np.ndarray:
    given = kind(array.astype(np.result_type(array, np.complex64), copy=False))
    given.check()
    return SpinBlocks.of(given.astype(dtype))[0].array


def _of_circuits(qubits: tuple[cirq.Qid, ...], dtype: np.dtype, array: np.ndarray) -> np.ndarray:
    return quantum_data.averaged(Circuits(array, len(qubits)), qubits, dtype).array
