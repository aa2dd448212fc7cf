"""Gates before and after circuits that are given as data."""

from typing import Any

import cirq
import tensorflow as tf

from tfq_ginv.layers.frameworks import NO_CIRCUITS, ON_TENSORFLOW
from tfq_ginv.layers.keras_glue import KerasLayer
from tfq_ginv.serialization.circuits import frame


class AddCircuit(KerasLayer):
    """Turns each circuit c of a circuit tensor into `prepend + c + append`.

    The output is a circuit tensor for any quantum layer. The added gates count as data: a layer's
    `noise` does not follow them, and it must name their symbols in `data_symbols`. Their qubits
    hold data too, unless the input has them as ancillas.

    >>> from tfq_ginv import datasets, serialization
    >>> q = cirq.LineQubit(0)
    >>> data = datasets.to_tensor([cirq.Circuit(cirq.Z(q))])
    >>> longer = AddCircuit(prepend=cirq.Circuit(cirq.H(q)))(data)
    >>> print(serialization.circuit_from_bytes(longer.numpy()[0])[0])
    0: ───H───Z───
    """

    _size = None

    def __init__(
        self,
        *,
        prepend: cirq.AbstractCircuit | None = None,
        append: cirq.AbstractCircuit | None = None,
        **kwargs: Any,
    ) -> None:
        if not ON_TENSORFLOW:
            raise TypeError(NO_CIRCUITS)
        super().__init__(**kwargs)
        if prepend is None and append is None:
            raise ValueError("AddCircuit needs a circuit to `prepend` or to `append`.")
        for name, circuit in ("prepend", prepend), ("append", append):
            if not isinstance(circuit, cirq.AbstractCircuit | None):
                raise TypeError(f"`{name}` must be a cirq.Circuit, not {type(circuit).__name__}.")
        self.prepend, self.append = prepend, append
        self._frame = frame(prepend or cirq.Circuit(), append or cirq.Circuit())

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if getattr(inputs, "dtype", None) != tf.string or inputs.shape.rank != 1:
            raise TypeError(
                "AddCircuit takes a string tensor [batch] from tfq_ginv.datasets.to_tensor, and a "
                "model of it starts with keras.Input(shape=(), dtype='string'). To add gates after "
                "states, use tfq_ginv.layers.State."
            )
        return tf.strings.join([self._frame, inputs])

    def compute_output_shape(self, input_shape: Any) -> Any:
        return tuple(input_shape)
