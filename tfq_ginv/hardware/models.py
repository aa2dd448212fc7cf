"""Keras models and their inputs: calling them, and storing them as data."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv.datasets.circuits import to_tensor
from tfq_ginv.hardware.journal import Entry
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.layers.loading import load_model

map_structure: Callable[..., Any] = tf.nest.map_structure


def check(model: Any) -> None:
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(
            f"`model` must be a Keras model or layer, not {type(model).__name__}. For a circuit, "
            "use tfq_ginv.devices.compile_circuit."
        )


def quantum_layers(model: Any) -> list[QuantumLayer]:
    return [layer for layer in model._flatten_layers() if isinstance(layer, QuantumLayer)]


def no_gradient(gradient: object) -> NoReturn:
    raise ValueError("A model that takes gradients within its call cannot be exported.")


def batches(inputs: Any, most: int | None = None) -> list[Any]:
    """One batch, or the inputs in those of a dataset. None is one sample without features."""
    if inputs is None:
        return [tf.zeros((1, 0))]
    if not isinstance(inputs, tf.data.Dataset):
        return [_tensors(inputs)]
    inputs = inputs if most is None else inputs.take(most)
    if inputs.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset is infinite: export dataset.take(count).")
    return [keras.utils.unpack_x_y_sample_weight(batch)[0] for batch in inputs]


def _tensors(inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {key: _tensors(value) for key, value in inputs.items()}
    if isinstance(inputs, list | tuple) and inputs:
        if all(isinstance(one, cirq.AbstractCircuit) for one in inputs):
            return to_tensor(inputs)
        if any(isinstance(one, Mapping) or len(getattr(one, "shape", ())) for one in inputs):
            return [*map(_tensors, inputs)]
    return tf.convert_to_tensor(inputs)


def stored_inputs(given: list[Any]) -> Entry:
    """The structure of the batches, with the name of an array for each tensor."""
    arrays: dict[str, np.ndarray] = {}

    def put(tensor: Any) -> str:
        array, name = np.asarray(tensor), str(len(arrays))
        if array.dtype == object:
            arrays[f"{name} lengths"] = np.vectorize(len, otypes=[int])(array)
            array = np.frombuffer(b"".join(array.flat), np.uint8)
        arrays[name] = array
        return name

    return Entry({"batches": map_structure(put, given)}, arrays)


def restored_inputs(entry: Entry) -> list[Any]:
    def get(name: str) -> Any:
        array, lengths = entry.arrays[name], entry.arrays.get(f"{name} lengths")
        if lengths is None:
            return tf.constant(array)
        texts = [part.tobytes() for part in np.split(array, lengths.cumsum()[:-1])]
        return tf.constant(texts, shape=lengths.shape)

    return map_structure(get, entry.fields["batches"])


def stored_weights(weights: list[np.ndarray]) -> Entry:
    return Entry({}, {str(place): weight for place, weight in enumerate(weights)})


def restored_weights(entry: Entry) -> list[np.ndarray]:
    return [entry.arrays[str(place)] for place in range(len(entry.arrays))]


def stored_model(model: Any) -> Entry:
    """A model as its .keras file, and a layer, which has none, as its configuration."""
    if not isinstance(model, keras.Model):
        return Entry({"layer": json.dumps(keras.utils.serialize_keras_object(model))})
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := str(Path(folder, "model.keras")))
        return Entry({}, {"keras": np.fromfile(path, np.uint8)})


def restored_model(entry: Entry, custom_objects: Mapping[str, Any] | None) -> Any:
    """Keras's safe mode refuses any that holds code."""
    options = {"custom_objects": custom_objects, "safe_mode": True}
    if "layer" in entry.fields:
        return keras.utils.deserialize_keras_object(json.loads(entry.fields["layer"]), **options)
    with tempfile.TemporaryDirectory() as folder:
        entry.arrays["keras"].tofile(path := Path(folder, "model.keras"))
        return load_model(path, compile=False, **options)
