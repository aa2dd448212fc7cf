"""What Keras asks of a layer, in Keras 3 and in tf_keras: its configuration and output shapes."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfq_ginv import serialization
from tfq_ginv.layers.feeds import map_shapes
from tfq_ginv.layers.frameworks import FRAMEWORK, ON_TENSORFLOW, as_inputs, keras
from tfq_ginv.serialization.declared import check_arguments
from tfq_ginv.values import argument_names, arguments_of, detached, is_ours, per_class

WEIGHT_OPTIONS = ("initializer", "regularizer", "constraint")


class KerasLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """A layer that is saved from the attributes named like its constructor's arguments.

    Those attributes are copies of what was assigned. A subclass needs no registration.
    """

    # Whether the layer comes from a file that was written before qubits' names were compared.
    ignores_names = False
    _is_storable = False  # Whether saving has checked that.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        package = "tfq_ginv" if is_ours(cls) else "Custom"
        namesake = keras.utils.get_custom_objects().get(f"{package}>{cls.__name__}", cls)
        if namesake.__module__ != cls.__module__:
            package = cls.__module__
        keras.utils.register_keras_serializable(package)(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        layer = super().__new__(cls, *args, **kwargs)
        # An argument of a base class that was not passed is the default, or the subclass's choice.
        names = {*argument_names(cls), *kwargs} & _reachable_arguments(cls)
        vars(layer)["_argument_names"] = tuple(sorted(names))
        return layer

    def __init__(
        self,
        *,
        initializer: Any = None,
        regularizer: Any = None,
        constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        # Under a mixed policy, the layer computes in the precision of the weights.
        dtype = keras.layers.Layer(dtype=kwargs.get("dtype"), name="policy").dtype
        super().__init__(**kwargs | {"autocast": False, "dtype": dtype})
        self.initializer = initializer and keras.initializers.get(initializer)
        self.regularizer = keras.regularizers.get(regularizer)
        self.constraint = keras.constraints.get(constraint)
        self.supports_jit = not ON_TENSORFLOW  # Its XLA cannot call Python.

    if not ON_TENSORFLOW:

        def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            return super().__call__(as_inputs(inputs, self), *args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _reachable_arguments(type(self)):
            value = detached(_plain(value), frozen=is_ours(type(self)))
        super().__setattr__(name, value)

    def new_weight(self, name: str, shape: tuple[int, ...], default_initializer: Any) -> Any:
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=self.initializer or default_initializer,
            regularizer=self.regularizer,
            constraint=self.constraint,
        )

    if FRAMEWORK == "torch":

        def _track_variables(self) -> None:
            """Shows PyTorch the weights, under unique names that every instance shares."""
            named = {f"{k}_{weight.name}": weight.value for k, weight in enumerate(self.variables)}
            self._torch_params = sys.modules["torch"].nn.ParameterDict(named)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.built:
            self.build(input_shape)
        specs = map_shapes(lambda shape: tf.TensorSpec(shape, self.dtype), input_shape)
        outputs = self._traced(specs)
        if isinstance(outputs, Mapping):
            return {key: tuple(one.shape) for key, one in outputs.items()}
        return tuple(outputs.shape)

    def compute_output_spec(self, inputs: Any, **options: Any) -> Any:
        specs = tf.nest.map_structure(lambda one: tf.TensorSpec(one.shape, one.dtype), inputs)
        return tf.nest.map_structure(_symbolic, self._traced(specs))

    def _traced(self, specs: Any) -> Any:
        if not ON_TENSORFLOW:
            inputs = tf.nest.map_structure(_symbolic, specs)
            return keras.Operation.compute_output_spec(self, inputs)
        function = tf.function(lambda inputs: self.call(inputs), autograph=False)
        return function.get_concrete_function(specs).structured_outputs

    def _stored_arguments(self) -> dict[str, Any]:
        return _plain(arguments_of(self, self._argument_names))

    @staticmethod
    def _restored_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def _keras_options(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in WEIGHT_OPTIONS}
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype, **own}

    def get_config(self) -> dict[str, Any]:
        options = self._keras_options()
        for name in WEIGHT_OPTIONS:
            options[name] = keras.utils.serialize_keras_object(options[name])
        # One string, so that Keras does not walk, or interpret, a circuit's many parts.
        arguments = json.dumps(serialization.encode(dict(sorted(self._stored_arguments().items()))))
        return options | {"arguments": arguments, "ignores_names": self.ignores_names}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        rest = dict(config)
        arguments = serialization.decode(json.loads(rest.pop("arguments")))
        if not isinstance(arguments, dict):
            raise ValueError(f"The saved {cls.__name__} is damaged: its arguments have no names.")
        ignores_names = bool(rest.pop("ignores_names", True))
        # The rest is plain JSON, which may name an argument too.
        plain = {name: rest[name] for name in rest.keys() & _reachable_arguments(cls)}
        check_arguments(cls, arguments | plain)
        return cls._made(cls._restored_arguments(arguments) | rest, ignores_names=ignores_names)

    @classmethod
    def _made(cls, arguments: dict[str, Any], *, ignores_names: bool) -> Any:
        layer = cls.__new__(cls, **arguments)
        vars(layer)["ignores_names"] = ignores_names
        layer.__init__(**arguments)
        return layer

    def _live_arguments(self) -> dict[str, Any]:
        return _plain(self._stored_arguments()) | self._keras_options()

    def __reduce__(self) -> tuple:
        """Chains that are copied together still share their layers."""
        built = _plain(self.get_build_config()) if self.built else None
        state = self._size, built, self.get_weights()
        return _rebuilt, (type(self), self._live_arguments(), self.ignores_names, *state)


def _symbolic(spec: Any) -> Any:
    return keras.KerasTensor(tuple(spec.shape), tf.as_dtype(spec.dtype).name)


def _rebuilt(
    cls: type[KerasLayer],
    arguments: dict[str, Any],
    ignores_names: bool,
    size: int | None,
    built: dict[str, Any] | None,
    weights: list,
) -> KerasLayer:
    layer = cls._made(arguments, ignores_names=ignores_names)
    if size is not None:
        layer.set_size(size)
    if built:
        layer.build_from_config(built)
    layer.set_weights(weights)
    return layer


@per_class
def _reachable_arguments(cls: type) -> frozenset[str]:
    """The arguments of all the constructors that a call of `cls` can reach, but Keras's own."""
    own = [base for base in cls.__mro__ if issubclass(base, KerasLayer)]
    names = {name for base in own for name in argument_names(base)}
    return frozenset(names - {"layers", "name", "dtype", "trainable", *WEIGHT_OPTIONS})


def _plain(value: Any) -> Any:
    """`value` without the containers that Keras wraps round a layer's attributes."""
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value
