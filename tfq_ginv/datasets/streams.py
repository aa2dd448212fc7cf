"""Turns a sampler into a streaming dataset that gives the same data in every epoch."""

from collections.abc import Callable, Sequence

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv import limits
from tfq_ginv.checks import one_of, positive_integer
from tfq_ginv.serialization import circuit_to_bytes
from tfq_ginv.states import Densities, Vectors

FORMS = ("states", "density", "circuits")

# Given a generator, a label and a count, returns that many samples of that class.
Sampler = Callable[[np.random.Generator, int, int], np.ndarray]
CircuitSampler = Callable[[np.random.Generator, int], cirq.Circuit]

_MOST_QUBITS = {
    "states": limits.SAMPLE_QUBITS,
    "density": limits.SAMPLE_QUBITS // 2,
    "unitaries": limits.SAMPLE_QUBITS // 2,
}
_BLOCK_ELEMENTS = 2**16
_BLOCK_SAMPLES = 32


def check_request(n: int, size: int, form: str, forms: Sequence[str] = FORMS) -> None:
    """Raises unless `size` samples of `n` qubits can be made in this form."""
    positive_integer(n, "n")
    positive_integer(size, "size")
    one_of(form, "form", forms)
    limit = _MOST_QUBITS.get(form, n)
    if n > limit:
        advice = ' Use "circuits".' if "circuits" in forms else ""
        raise limits.TooLargeError(f'form="{form}" holds at most {limit} qubits, got {n}.{advice}')


def complex_dtype(dtype: str) -> tf.DType:
    if tf.as_dtype(dtype) not in (tf.complex64, tf.complex128):
        raise ValueError(f'dtype must be "complex64" or "complex128", got {dtype!r}.')
    return tf.as_dtype(dtype)


def stream(
    sample: Sampler, spec: tf.TensorSpec, size: int, seed: int | None, classes: int = 2
) -> tf.data.Dataset:
    """`size` pairs (sample, int32 label), with the labels in rotation 0, 1, ...

    Samples are drawn in blocks, each from its own seed. So no state is kept between them, and a
    smaller dataset is the start of a larger one.
    """
    entropy = np.random.SeedSequence(seed).entropy
    count = int(np.clip(_BLOCK_ELEMENTS // spec.shape.num_elements(), 1, _BLOCK_SAMPLES))
    labels = np.tile(np.arange(classes, dtype=np.int32), count)

    def draw(block: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[int(block)]))
        samples = np.empty((len(labels), *spec.shape), spec.dtype.as_numpy_dtype)
        for label in range(classes):
            samples[label::classes] = sample(rng, label, count)
        return samples

    @tf.autograph.experimental.do_not_convert
    def load(block: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        samples = tf.numpy_function(draw, [block], spec.dtype, stateful=False)
        return tf.ensure_shape(samples, [len(labels), *spec.shape]), tf.constant(labels)

    blocks = tf.data.Dataset.range(-(-size // len(labels)))
    dataset = blocks.map(load).unbatch().take(size)
    return dataset.apply(tf.data.experimental.assert_cardinality(size))


def stream_states(
    sample: Sampler, n: int, size: int, seed: int | None, form: str, dtype: str, classes: int = 2
) -> tf.data.Dataset:
    """A `stream` of the pure states that `sample` draws, as vectors or as density matrices."""
    kind = Vectors if form == "states" else Densities

    def converted(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        return Vectors(sample(rng, label, count)).to(kind)[0].array

    spec = tf.TensorSpec([2**n] * kind.sides, complex_dtype(dtype))
    return stream(converted, spec, size, seed, classes)


def stream_circuits(
    sample: CircuitSampler, n: int, size: int, seed: int | None, classes: int = 2
) -> tf.data.Dataset:
    """A `stream` of circuits whose data qubits are `cirq.LineQubit.range(n)`."""
    qubits = cirq.LineQubit.range(n)
    sample(np.random.default_rng(0), 0)  # Bad arguments fail here, and not inside tf.data.

    def encode(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        circuits = [circuit_to_bytes(sample(rng, label), qubits) for _ in range(count)]
        return np.array(circuits, dtype=object)

    return stream(encode, tf.TensorSpec([], tf.string), size, seed, classes)
