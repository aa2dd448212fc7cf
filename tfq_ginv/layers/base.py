"""What all quantum layers share: inputs, weights by name, and the backend."""

import functools
import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfq_ginv import limits
from tfq_ginv.backends.exact import exact_evaluator
from tfq_ginv.backends.options import Estimated, Options
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine.methods.base import Cost
from tfq_ginv.engine.noisy import EXACT_QUBITS
from tfq_ginv.layers import guards, registers
from tfq_ginv.layers.arguments import as_qubits
from tfq_ginv.layers.bridges.tensorflow import evaluate
from tfq_ginv.layers.display import blueprint_html
from tfq_ginv.layers.estimation import Randomness, estimate
from tfq_ginv.layers.feeds import Feed
from tfq_ginv.layers.keras_glue import KerasLayer, keras
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator
from tfq_ginv.values import detached


class QuantumLayer(KerasLayer):
    """A layer that runs a Cirq circuit. Each symbol that is not a feature is a trainable weight.

    A subclass implements `blueprint_for`, and keeps each constructor argument in an attribute of
    the same name, from which it is saved.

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
        seed: The seed of the default initial weights and of the shots. A sampler has its own.
        dtype: "float32" computes in complex64, and "float64" in complex128.
        **kwargs: Keras's own, and a Keras `initializer`, `regularizer` or `constraint` for the
            weights. By default the weights are uniform in a range that suits the layer.
    """

    feed = Feed()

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
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.dtype not in ("float32", "float64"):
            raise ValueError(f"`dtype` must be 'float32' or 'float64', but is {self.dtype!r}.")
        self.qubits = as_qubits(qubits)
        self.mixed, self.seed = mixed, None if seed is None else operator.index(seed)
        self.symbol_weights = None
        self._size: int | None = None
        self._layout: Blueprint | None = None
        self._evaluator: Evaluator | None = None
        self._input_evaluator: Evaluator | None = None
        self._options = Options(backend, repetitions, detached(noise), trajectories, differentiator)
        self._mixes = self._draws = False
        self._randomness = Randomness(self.seed)

    backend = property(operator.attrgetter("_options.backend"))
    repetitions = property(operator.attrgetter("_options.repetitions"))
    noise = property(operator.attrgetter("_options.noise"))
    trajectories = property(operator.attrgetter("_options.trajectories"))
    differentiator = property(operator.attrgetter("_options.differentiator"))

    def blueprint_for(self, n: Any) -> Blueprint:
        """The circuit and readouts for `n` qubits; n is None if nothing has given their number."""
        raise NotImplementedError

    def initial_range(self, name: str) -> tuple[float, float]:
        return 0.0, 2 * np.pi

    def finish(self, outputs: tf.Tensor, operands: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Classical work on the readouts' values."""
        return outputs

    def register_for(self, n: int) -> tuple[cirq.Qid, ...]:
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

    @property
    def circuit(self) -> cirq.AbstractCircuit:
        """The layer's gates, with a symbol for each weight and feature.

        A layer that takes inputs of any size, as `QGCNN` does, gives those for the smallest.
        """
        return detached(self.blueprint.circuit, frozen=False)

    def _repr_html_(self) -> str | None:
        """A notebook shows the circuit and readouts, once the layer has a size."""
        if self._layout is None:
            return None
        title = f"{type(self).__name__} {self.name!r}"
        if self._size is None:
            title += ", on its smallest input"
        weights = sum(int(np.prod(weight.shape)) for weight in self.weights)
        return blueprint_html(title, self._layout, weights)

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

    def set_size(self, n: int | None) -> None:
        """Fixes the number of qubits, and creates the weights. Later calls do nothing."""
        if self._layout is not None:
            return
        limits.require_at_most(n or 0, limits.REGISTER_QUBITS, "qubits")
        self._layout = self.blueprint_for(n)
        self._size = n
        self.make_weights()

    def make_weights(self) -> None:
        if names := self.blueprint.weights:
            low, high = np.transpose([self.initial_range(name) for name in names])
            uniform = keras.initializers.RandomUniform(0.0, 1.0, self.seed)
            self.symbol_weights = self.new_weight(
                "symbols",
                low.shape,
                lambda shape, dtype: low + (high - low) * uniform(shape, dtype),
            )

    def _compile(self, n: int | None) -> Evaluator:
        blueprint = self.blueprint if n == self._size else self.blueprint_for(n)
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
            inputs = self.feed.evaluator(lambda n: sized(n).toward_inputs(), self._size)
        self._evaluator, self._input_evaluator = self.feed.evaluator(sized, self._size), inputs
        # Channels make output states mixed, and on a large register they are sampled.
        blueprint, is_large = self.blueprint, len(self.blueprint.qubits) > EXACT_QUBITS
        gives_states = blueprint.readout is None
        noisy = (gives_states or is_large) and holds_channels(
            self._options.noisy(blueprint).circuit
        )
        self._mixes, self._draws = noisy and gives_states, noisy or not self._options.is_default

    def _configure(self, options: Options) -> None:
        self._options = options
        if self._evaluator is not None:
            self._connect()

    def _check_shapes(self, shapes: Any) -> int | None:
        declared = self._size or (self.qubits and len(self.qubits)) or None
        return self.feed.size(shapes, declared)

    def build(self, input_shape: Any) -> None:
        self.set_size(self._check_shapes(input_shape))
        if self._evaluator is None:
            self._connect()
        self.built = True

    @tf.autograph.experimental.do_not_convert
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        guards.check_call(self.feed.split(inputs)[0])
        outputs = super().__call__(inputs, *args, **kwargs)
        guards.refuse_cast_to_real(outputs, self.name)
        return registers.carry_names(self, inputs, outputs)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        self._check_shapes(tf.nest.map_structure(lambda tensor: tensor.shape, inputs))
        operands = self.feed.operands(inputs)
        shape = self.feed.output_shape(operands, self.blueprint, self.mixed)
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
        outputs = self.finish(outputs, operands)
        return outputs if self._mixes else self.feed.wrap(outputs, operands, self.blueprint)

    def cost(self, inputs: Any) -> Cost:
        """Which method the engine picks for the exact values of this batch, and what that takes."""
        operands = self.feed.operands(inputs)
        if not self.built:
            self.build(tf.nest.map_structure(lambda one: tuple(np.shape(one)), inputs))
        if not self._options.is_default or not hasattr(self._evaluator, "cost"):
            raise ValueError("Only exact runs of a circuit on the native backend have a cost.")
        arrays = {name: tensor.numpy() for name, tensor in operands.items()}
        return self._evaluator.cost(**arrays)  # type: ignore[union-attr]

    @property
    def _complex(self) -> np.dtype:
        return np.result_type(self.dtype, np.complex64)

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

    def _stored_arguments(self) -> dict[str, Any]:
        return super()._stored_arguments() | self._options.stored()

    _restored_arguments = staticmethod(Options.restored)
