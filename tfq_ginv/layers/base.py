"""What all quantum layers share: inputs, weights, the backend and saving."""

import functools
import inspect
import json
import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfq_ginv import serialization
from tfq_ginv.backends.blueprint import Blueprint, Evaluator
from tfq_ginv.backends.exact import exact_evaluator
from tfq_ginv.backends.options import Estimated, Options
from tfq_ginv.backends.quantum_data import REAL_DATA
from tfq_ginv.engine.methods import Cost
from tfq_ginv.engine.noisy import EXACT_QUBITS
from tfq_ginv.engine.noisy_circuits import holds_channels
from tfq_ginv.engine.readouts import pauli_sums
from tfq_ginv.layers.bridge import evaluate
from tfq_ginv.layers.estimation import Randomness, estimate
from tfq_ginv.layers.feeds import Feed, map_shapes
from tfq_ginv.observables.base import Observable

keras = tf.keras

_IS_KERAS_3 = keras.layers.Layer.__module__.startswith("keras.")
_OTHER_KERAS = "tf_keras" if _IS_KERAS_3 else "keras"
_KERAS_OBJECTS = ("initializer", "regularizer", "constraint")


def as_readout(readout: Any) -> tuple[cirq.PauliSum | Observable, ...]:
    """One Pauli sum or observable, or a list of them, checked."""
    items = readout if isinstance(readout, list | tuple) and readout else [readout]
    return tuple(item if isinstance(item, Observable) else pauli_sums(item)[0] for item in items)


class QuantumLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """A layer that runs a Cirq circuit. Each symbol that is not a feature is a trainable weight.

    A subclass implements `_blueprint`, and keeps each constructor argument in an attribute of the
    same name, from which it is saved.

    Args:
        backend: "native" for this package's engine, "tfq" for TensorFlow Quantum's ops, or any
            `cirq.Sampler`. The last two take features, graphs and circuits, but no arrays of
            states. A saved model holds no sampler: see `set_backend`.
        repetitions: The shots of each measurement circuit, for each sample. None is exact.
        noise: A `cirq.NoiseModel`, or a one-qubit channel to follow every moment.
        trajectories: How many the engine averages under noise. None is exact up to 12 qubits.
        differentiator: "adjoint", the native default, is exact even when the outputs are shots.
            "parameter_shift", the default elsewhere, is unbiased. "spsa" takes only two runs.
        qubits: The register, first qubit most significant, or a number of `cirq.LineQubit`s.
            Needed when the data are circuits, or to name idle qubits.
        mixed: Whether circuits given as data prepare mixed states. Only a layer that outputs
            states needs to know, as it then outputs density matrices.
        initializer: A Keras initializer for the weights. By default they are uniform in a range
            that suits the layer.
        regularizer: A Keras regularizer for the weights.
        constraint: A Keras constraint on the weights.
        seed: The seed of the default initial weights and of the shots. A sampler has its own.
        dtype: "float32" computes in complex64, and "float64" in complex128.
    """

    _feed = Feed()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("tfq_ginv."):
            keras.utils.register_keras_serializable("tfq_ginv")(cls)

    def __init__(
        self,
        *,
        backend: Any = "native",
        repetitions: int | None = None,
        noise: Any = None,
        trajectories: int | None = None,
        differentiator: str | None = None,
        qubits: Sequence[cirq.Qid] | int | None = None,
        mixed: bool = False,
        initializer: Any = None,
        regularizer: Any = None,
        constraint: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        if self.dtype not in ("float32", "float64"):
            raise ValueError(f"`dtype` must be 'float32' or 'float64', but is {self.dtype!r}.")
        if isinstance(qubits, int | np.integer):
            qubits = cirq.LineQubit.range(qubits)
        self.qubits = None if qubits is None else tuple(qubits)
        if not all(isinstance(qubit, cirq.Qid) for qubit in self.qubits or ()):
            raise TypeError(f"`qubits` must be a number or Cirq's qubits, but is {qubits!r}.")
        self.mixed, self.seed = mixed, None if seed is None else operator.index(seed)
        self.initializer = initializer and keras.initializers.get(initializer)
        self.regularizer = keras.regularizers.get(regularizer)
        self.constraint = keras.constraints.get(constraint)
        self.supports_jit = False
        self.symbol_weights = None
        self._size: int | None = None
        self._layout: Blueprint | None = None
        self._evaluator: Evaluator | None = None
        self._input_evaluator: Evaluator | None = None
        self._options = Options(backend, repetitions, noise, trajectories, differentiator)
        self._mixes = self._draws = False
        self._randomness = Randomness(self.seed)

    backend = property(operator.attrgetter("_options.backend"))
    repetitions = property(operator.attrgetter("_options.repetitions"))
    noise = property(operator.attrgetter("_options.noise"))
    trajectories = property(operator.attrgetter("_options.trajectories"))
    differentiator = property(operator.attrgetter("_options.differentiator"))

    def _blueprint(self, n: Any) -> Blueprint:
        """The circuit and readouts for `n` qubits; n is None if nothing has given their number."""
        raise NotImplementedError

    def _initial_range(self, name: str) -> tuple[float, float]:
        return 0.0, 2 * np.pi

    def _finish(self, outputs: tf.Tensor, operands: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Classical work on the readouts' values."""
        return outputs

    def _register(self, n: int) -> tuple[cirq.Qid, ...]:
        """The layer's `qubits`, or else n line qubits."""
        return tuple(self.qubits or cirq.LineQubit.range(n))

    @property
    def blueprint(self) -> Blueprint:
        """The circuit, qubits and readouts that the layer runs."""
        if self._layout is None:
            raise ValueError(
                f"The layer {self.name!r} takes its size from its input: call or build it first."
            )
        return self._layout

    def symbol_values(self) -> dict[sympy.Symbol, float]:
        """Each weight's symbol and value, ready for `cirq.resolve_parameters`."""
        names = self.blueprint.weights
        values = self._weight_vector().numpy().tolist() if names else []
        return dict(zip(map(sympy.Symbol, names), values, strict=True))

    def set_symbol_values(self, values: Mapping[sympy.Symbol | str, float]) -> None:
        """Sets the weights that `values` names, and leaves the others."""
        current = {str(symbol): value for symbol, value in self.symbol_values().items()}
        for symbol, value in values.items():
            if str(symbol) not in current:
                raise ValueError(f"Unknown symbol {str(symbol)!r}: the weights are {[*current]}.")
            if np.iscomplexobj(value) or not np.isfinite(float(value)):
                raise ValueError(f"The value of {symbol} must be real and finite, but is {value}.")
            current[str(symbol)] = float(value)
        self._assign(current)

    def _assign(self, values: Mapping[str, float]) -> None:
        if self.symbol_weights is not None:
            self.symbol_weights.assign([values[name] for name in self.blueprint.weights])

    def _weight_vector(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.symbol_weights)

    def _set_size(self, n: int | None) -> None:
        """Fixes the number of qubits, and creates the weights. Later calls do nothing."""
        if self._layout is not None:
            return
        self._layout = self._blueprint(n)
        self._size = n
        self._add_weights()

    def _add_weights(self) -> None:
        if names := self.blueprint.weights:
            low, high = np.transpose([self._initial_range(name) for name in names])
            uniform = keras.initializers.RandomUniform(0.0, 1.0, self.seed)
            self.symbol_weights = self.add_weight(
                name="symbols",
                shape=(len(names),),
                regularizer=self.regularizer,
                constraint=self.constraint,
                initializer=self.initializer
                or (lambda shape, dtype: low + (high - low) * uniform(shape, dtype)),
            )

    def _compile(self, n: int | None) -> Evaluator:
        blueprint = self.blueprint if n == self._size else self._blueprint(n)
        return self._options.evaluator(blueprint, self._exact, self._randomness.rng)

    def _exact(self, blueprint: Blueprint) -> Evaluator:
        """The engine's evaluator of the layer's blueprint, or of one derived from it."""
        return exact_evaluator(
            blueprint,
            self._complex,
            self.mixed,
            trajectories=self.trajectories,
            seed=self._randomness.rng,
        )

    def _connect(self) -> None:
        """Makes the evaluators for the present options."""
        sized: Any = functools.cache(self._compile)
        first, inputs = sized(self._size), None
        if isinstance(first, Estimated):
            inputs = self._feed.evaluator(lambda n: sized(n).toward_inputs(), self._size)
        self._evaluator, self._input_evaluator = self._feed.evaluator(sized, self._size), inputs
        # Channels make output states mixed, and on a large register they are sampled.
        blueprint, is_large = self.blueprint, len(self.blueprint.qubits) > EXACT_QUBITS
        gives_states = blueprint.readout is None
        noisy = (gives_states or is_large) and holds_channels(
            self._options.noisy(blueprint).circuit
        )
        self._mixes, self._draws = noisy and gives_states, noisy or not self._options.is_default

    def _configure(self, options: Options) -> None:
        before, self._options = self._options, options
        try:
            if self._evaluator is not None:
                self._connect()
        except Exception:
            self._options = before
            raise

    def _check_shapes(self, shapes: Any) -> int | None:
        declared = self._size or (self.qubits and len(self.qubits)) or None
        return self._feed.size(shapes, declared)

    def build(self, input_shape: Any) -> None:
        self._set_size(self._check_shapes(input_shape))
        if self._evaluator is None:
            self._connect()
        self.built = True

    @tf.autograph.experimental.do_not_convert
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        _refuse_other_keras()
        data = self._feed.split(inputs)[0]
        if "KerasTensor" in type(data).__name__:
            dtype = tf.as_dtype(data.dtype)
            if not (dtype == tf.string if len(data.shape) == 1 else dtype.is_complex):
                raise TypeError(REAL_DATA.format(dtype=dtype.name))
        return super().__call__(inputs, *args, **kwargs)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        self._check_shapes(tf.nest.map_structure(lambda tensor: tensor.shape, inputs))
        operands = self._feed.operands(inputs)
        shape = self._feed.output_shape(operands, self.blueprint, self.mixed)
        if self._mixes:
            shape = shape[0], *[1 << len(self.blueprint.qubits)] * 2
        dtype = tf.as_dtype(self._complex if self.blueprint.readout is None else self.dtype)
        weights = {"weights": self._weight_vector()} if self.blueprint.weights else {}
        assert self._evaluator is not None
        if not self._draws:
            outputs = evaluate(self._evaluator, operands | weights, shape, dtype)
        else:
            evaluators = self._evaluator, self._input_evaluator, self._randomness
            outputs = estimate(*evaluators, operands | weights, shape, dtype)
        outputs = self._finish(outputs, operands)
        return outputs if self._mixes else self._feed.wrap(outputs, operands, self.blueprint)

    def cost(self, inputs: Any) -> Cost:
        """Which method the engine picks for the exact values of this batch, and what that takes."""
        operands = self._feed.operands(inputs)
        if not self.built:
            self.build(tf.nest.map_structure(lambda one: tuple(np.shape(one)), inputs))
        if not self._options.is_default or not hasattr(self._evaluator, "cost"):
            raise ValueError("Only exact runs of a circuit on the native backend have a cost.")
        arrays = {name: tensor.numpy() for name, tensor in operands.items()}
        return self._evaluator.cost(**arrays)  # type: ignore[union-attr]

    @property
    def _complex(self) -> np.dtype:
        return np.result_type(self.dtype, np.complex64)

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

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.symbol_weights is not None:
            store["symbols"] = np.frombuffer(json.dumps(self.blueprint.weights).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        """Weights that were saved under other names would otherwise be taken by position."""
        keys = list(store.keys())
        if "symbols" in keys and self.symbol_weights is not None:
            names = json.loads(store["symbols"][...].tobytes())
            if tuple(names) != self.blueprint.weights:
                raise ValueError(
                    f"The saved weights are {names}, but the layer's are "
                    f"{[*self.blueprint.weights]}."
                )
        super().load_own_variables({key: store[key] for key in keys if key != "symbols"})

    def get_config(self) -> dict[str, Any]:
        arguments = {name: _plain(getattr(self, name)) for name in _argument_names(type(self))}
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype,
            **{
                name: keras.utils.serialize_keras_object(getattr(self, name))
                for name in _KERAS_OBJECTS
            },
            # One string, so that Keras does not walk, or interpret, a circuit's many parts.
            "arguments": json.dumps(serialization.encode(arguments | self._options.stored())),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "QuantumLayer":
        rest = {key: value for key, value in config.items() if key != "arguments"}
        arguments = serialization.decode(json.loads(config["arguments"]))
        return cls(**Options.restored(arguments), **rest)


def _argument_names(cls: type) -> list[str]:
    """The named arguments of the constructors that a call of `cls` can reach."""
    own = [base for base in cls.__mro__ if issubclass(base, QuantumLayer)]
    names = [*inspect.signature(own[0].__init__).parameters]
    for base in own[1:]:
        parameters = inspect.signature(base.__init__).parameters.values()
        names += [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]
    return sorted(set(names) - {"self", "kwargs", "layers", *_KERAS_OBJECTS})


def _plain(value: Any) -> Any:
    """`value` without the containers that Keras wraps round a layer's attributes."""
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _refuse_other_keras() -> None:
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
