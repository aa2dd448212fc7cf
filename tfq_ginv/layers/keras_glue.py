"""What Keras asks of a layer, in Keras 3 and in tf_keras: its configuration and output shapes."""

import inspect
import json
import sys
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfq_ginv import serialization
from tfq_ginv.layers.feeds import map_shapes

keras = tf.keras

WEIGHT_OPTIONS = ("initializer", "regularizer", "constraint")
_OTHER_KERAS = "tf_keras" if keras.layers.Layer.__module__.startswith("keras.") else "keras"


class KerasLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """A layer that is saved from the attributes named like its constructor's arguments."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("tfq_ginv."):
            keras.utils.register_keras_serializable("tfq_ginv")(cls)

    def __init__(
        self,
        *,
        initializer: Any = None,
        regularizer: Any = None,
        constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.initializer = initializer and keras.initializers.get(initializer)
        self.regularizer = keras.regularizers.get(regularizer)
        self.constraint = keras.constraints.get(constraint)
        self.supports_jit = False

    def new_weight(self, name: str, shape: tuple[int, ...], default_initializer: Any) -> Any:
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=self.initializer or default_initializer,
            regularizer=self.regularizer,
            constraint=self.constraint,
        )

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.built:
            self.build(input_shape)
        specs = map_shapes(lambda shape: tf.TensorSpec(shape, self.dtype), input_shape)
        outputs = self._traced(specs)
        if isinstance(outputs, Mapping):
            return {key: tuple(one.shape) for key, one in outputs.items()}
        return tuple(outputs.shape)

    def compute_output_spec(self, inputs: Any) -> Any:
        specs = tf.nest.map_structure(lambda one: tf.TensorSpec(one.shape, one.dtype), inputs)
        return tf.nest.map_structure(
            lambda one: keras.KerasTensor(tuple(one.shape), one.dtype.name), self._traced(specs)
        )

    def _traced(self, specs: Any) -> Any:
        function = tf.function(lambda inputs: self.call(inputs), autograph=False)
        return function.get_concrete_function(specs).structured_outputs

    def _stored_arguments(self) -> dict[str, Any]:
        return {name: _plain(getattr(self, name)) for name in _argument_names(type(self))}

    @staticmethod
    def _restored_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype,
            **{
                name: keras.utils.serialize_keras_object(getattr(self, name))
                for name in WEIGHT_OPTIONS
            },
            # One string, so that Keras does not walk, or interpret, a circuit's many parts.
            "arguments": json.dumps(serialization.encode(self._stored_arguments())),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        rest = {key: value for key, value in config.items() if key != "arguments"}
        arguments = serialization.decode(json.loads(config["arguments"]))
        if not isinstance(arguments, dict):
            raise ValueError(f"The saved {cls.__name__} is damaged: its arguments have no names.")
        return cls(**cls._restored_arguments(arguments), **rest)


def _argument_names(cls: type) -> list[str]:
    """The named arguments of the constructors that a call of `cls` can reach."""
    own = [base for base in cls.__mro__ if issubclass(base, KerasLayer)]
    names = [*inspect.signature(own[0].__init__).parameters]
    for base in own[1:]:
        parameters = inspect.signature(base.__init__).parameters.values()
        names += [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]
    return sorted(set(names) - {"self", "kwargs", "layers", *WEIGHT_OPTIONS})


def _plain(value: Any) -> Any:
    """`value` without the containers that Keras wraps round a layer's attributes."""
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def refuse_other_keras() -> None:
    """A model of the other Keras would run this layer, but never see or train its weights."""
    frame = inspect.currentframe() if _OTHER_KERAS in sys.modules else None
    while frame := frame and frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == _OTHER_KERAS and frame.f_code.co_name == "__call__":
            raise TypeError(
                f"This layer belongs to tf.keras, but is called in a model of `{_OTHER_KERAS}`, "
                "which would never train its weights. Build the model with tf.keras, or change "
                "TF_USE_LEGACY_KERAS before importing TensorFlow."
            )
