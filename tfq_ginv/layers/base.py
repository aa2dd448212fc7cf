"""What all quantum layers share: inputs, weights by name, and the backend."""

import contextlib
import dataclasses
import functools
import json
import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfq_ginv import display, limits, ops
from tfq_ginv.backends.base import Backend, Context
from tfq_ginv.backends.options import Options, noisy
from tfq_ginv.backends.stages import Signal, Stage
from tfq_ginv.checks import as_qubits
from tfq_ginv.engine import Cost
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.groups import Group
from tfq_ginv.layers import guards, registers
from tfq_ginv.layers.calls import Call, Runner
from tfq_ginv.layers.feeds import CARRIED, Feed, Operands, is_shadows
from tfq_ginv.layers.frameworks import (
    FRAMEWORK,
    as_tensor,
    bridge,
    require_precision,
)
from tfq_ginv.layers.keras_glue import KerasLayer, keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.values import detached

_BRIDGE = bridge(FRAMEWORK)
_NO_DATA = np.zeros((1, 0), np.float32)


class QuantumLayer(KerasLayer):
    """A layer that runs a Cirq circuit. Each symbol that is not a feature is a trainable weight.

    A subclass implements `blueprint_for`, and keeps each constructor argument in an attribute of
    the same name, from which it is saved. One whose circuit has features passes `qubits`. It may
    override `initial_range`, and add classical weights in `make_weights` for use in `finish`.

    Args:
        backend: "native" for this package's engine, "tfq" for TensorFlow Quantum's ops, any
            `cirq.Sampler`, or a `backends.Backend`. TFQ and samplers take features, graphs and
            circuits, but no arrays of states. A saved model holds no sampler: see
            `set_backend`.
        repetitions: The shots of each measurement circuit, for each sample. None is exact.
        noise: A `cirq.NoiseModel`, or a one-qubit channel to follow every moment.
        trajectories: How many the engine averages under noise. None is exact up to 12 qubits.
        differentiator: "adjoint", the native default, is exact even when the outputs are shots.
            "parameter_shift", the default elsewhere, is unbiased. "spsa" takes only two runs.
        mitigation: Any of "readout", "symmetry" and "extrapolation", for shots on a sampler or
            on the native backend. See the manual's page on mitigation.
        qubits: The register, first qubit most significant, or a number of `cirq.LineQubit`s.
            Needed when the data are circuits, or to name idle qubits.
        mixed: Whether circuits given as data prepare mixed states. Only a layer that outputs
            states needs to know, as it then outputs density matrices.
        seed: The seed of the default initial weights and of the shots. Without it both follow
            `keras.utils.set_random_seed`. A sampler has its own.
        dtype: "float32" computes in complex64, and "float64" in complex128.
        **kwargs: Keras's own, and a Keras `initializer`, `regularizer` or `constraint` for the
            weights. By default the weights are uniform in a range that suits the layer.
    """

    feed = Feed()

    def __init__(
        self,
        *,
        backend: str | cirq.Sampler | Backend = "native",
        repetitions: int | None = None,
        noise: cirq.NOISE_MODEL_LIKE = None,
        trajectories: int | None = None,
        differentiator: str | None = None,
        mitigation: str | Sequence[str] | None = None,
        qubits: Sequence[cirq.Qid] | int | None = None,
        mixed: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.dtype not in ("float32", "float64"):
            raise ValueError(f"`dtype` must be 'float32' or 'float64', but is {self.dtype!r}.")
        require_precision(self.dtype)
        self.qubits = None if qubits is None else as_qubits(qubits)
        self.mixed, self.seed = mixed, None if seed is None else operator.index(seed)
        self.symbol_weights = None
        self._size: int | None = None
        self._layout: Blueprint | None = None
        self._options = Options(
            backend, repetitions, detached(noise), trajectories, differentiator, mitigation
        )
        self._runner = Runner(self.seed, self._complex)
        self._is_made_in_trace, self._is_in_model = not tf.executing_eagerly(), False
        self._is_connected = self._mixes = False
        self._blueprint_on = functools.cache(self.blueprint_for)

    backend = property(operator.attrgetter("_options.backend"))
    repetitions = property(operator.attrgetter("_options.repetitions"))
    noise = property(operator.attrgetter("_options.noise"))
    trajectories = property(operator.attrgetter("_options.trajectories"))
    differentiator = property(operator.attrgetter("_options.differentiator"))
    mitigation = property(operator.attrgetter("_options.mitigation"))

    def blueprint_for(self, n: Any) -> Blueprint:
        """The circuit and readouts for `n` qubits; n is None if nothing has given their number."""
        raise NotImplementedError

    def group_for(self, n: int) -> Group | None:
        """The layer's symmetry on data of `n` qubits. Mitigation uses its permutations."""
        return getattr(self, "group", None)

    def initial_range(self, name: str) -> tuple[float, float]:
        """Where the weight of the symbol `name` starts, uniformly."""
        return 0.0, 2 * np.pi

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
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
        layout = self._layout
        counts = {"qubit": len(layout.qubits), "weight": weights, "feature": len(layout.features)}
        lines = display.diagram(layout.circuit, layout.qubits)
        lines += display.readout_lines(layout.readout, unitaries=layout.unitaries)
        return display.listing(title, counts, lines)

    def symbol_values(self) -> dict[sympy.Symbol, float]:
        """Each weight's symbol and value, ready for `cirq.resolve_parameters`."""
        names = self.blueprint.weights
        values = ops.to_numpy(self._weight_vector()).tolist() if names else []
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
            vector = np.array([values[name] for name in self.blueprint.weights], self.dtype)
            self.symbol_weights.assign(vector)

    def _weight_vector(self) -> ops.Tensor:
        return as_tensor(self.symbol_weights)

    def set_size(self, n: int | None) -> None:
        """Fixes the number of qubits, and creates the weights. Later calls do nothing."""
        if self._layout is not None:
            return
        limits.require_at_most(n or 0, limits.REGISTER_QUBITS, "qubits")
        self._layout = self.blueprint_for(n)
        self._size = n
        if self.feed is QuantumLayer.feed:
            self.feed = Feed(len(self._layout.features))
        self.make_weights()
        if FRAMEWORK == "torch":  # An optimiser may be made before the first call.
            self._track_variables()

    def make_weights(self) -> None:
        """Creates the weights, with `new_weight`, once the size is known."""
        if names := self.blueprint.weights:
            low, high = np.transpose([self.initial_range(name) for name in names])
            uniform = keras.initializers.RandomUniform(0.0, 1.0, self.seed)

            def spread(shape: tuple[int], dtype: str) -> ops.Tensor:
                draws = uniform(shape, dtype)
                return ops.like(low, draws) + ops.like(high - low, draws) * draws

            self.symbol_weights = self.new_weight("symbols", low.shape, spread)

    def _context(self, options: Options) -> Context:
        context = options.context(self._complex, self._runner.rng, self.mixed)
        return dataclasses.replace(context, group_for=self.group_for)

    def stage_for(self, blueprint: Blueprint, backend: Backend) -> Stage:
        """What `backend` makes of one of the layer's blueprints, with its other options."""
        options = dataclasses.replace(self._options, backend=backend)
        return options.stage(blueprint, self._context(options))

    def _connect(self, options: Options) -> None:
        """Makes the layer run with `options`. If they are refused, nothing changes."""
        context = self._context(options)

        @functools.cache
        def sized(n: int | None) -> Stage:
            blueprint = self.blueprint if n == self._size else self._blueprint_on(n)
            return options.stage(blueprint, context)

        sized(self._size)
        stage = self.feed.stage(sized, self._size, context)
        # Channels make output states mixed, and on a large register they are sampled.
        gives_states = self.blueprint.readout is None
        matter = (
            gives_states or self.blueprint.measures or len(self.blueprint.qubits) > EXACT_QUBITS
        )
        has_channels = matter and noisy(self.blueprint, context).has_channels
        if not self._is_connected:
            self._runner.blueprint, self._runner.layer = self.blueprint, weakref.ref(self)
            self._is_connected, self._mixes = True, gives_states and has_channels
        is_random = has_channels or bool(self.blueprint.draws) or not options.is_default
        self._runner.stage, self._runner.is_random = stage, is_random

    def _configure(self, options: Options) -> None:
        if self._is_connected:
            self._connect(options)
        self._options = options

    @contextlib.contextmanager
    def running_on(self, backend: Backend) -> Iterator[None]:
        """Swaps in another backend, without shots or noise, until the block ends."""
        own, runner = self._options, self._runner
        before = (runner.stage, runner.is_random) if self._is_connected else None
        self._configure(Options(backend))
        try:
            yield
        finally:
            self._options = own
            if before:
                runner.stage, runner.is_random = before
            elif self._is_connected:
                self._is_connected = False
                self._connect(own)

    def _check_shapes(self, shapes: Any) -> int | None:
        declared = self._size or (self.qubits and len(self.qubits)) or None
        return self.feed.size(shapes, declared)

    def _size_from_qubits(self) -> None:
        """The blueprint names the features, so it must exist before an input is read."""
        if self.qubits and self.feed is QuantumLayer.feed:
            with tf.init_scope():
                self.set_size(len(self.qubits))

    def build(self, input_shape: Any) -> None:
        self._size_from_qubits()
        self.set_size(self._check_shapes(input_shape))
        if not self._is_connected:
            self._connect(self._options)
        self.built = True

    @_BRIDGE.as_written
    def __call__(self, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Without `inputs` the circuit runs once, from |0...0>."""
        inputs = as_tensor(_NO_DATA) if inputs is None else inputs
        self._size_from_qubits()
        guards.check_call(None if is_shadows(inputs) else self.feed.split(inputs)[0])
        self._is_in_model |= guards.is_symbolic(tf.nest.flatten(inputs)[0])
        outputs = super().__call__(inputs, *args, **kwargs)
        guards.refuse_cast_to_real(outputs, self.name)
        return registers.carry_names(self, inputs, outputs)

    @_BRIDGE.as_written
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        self._check_shapes(tf.nest.map_structure(ops.shape, inputs))
        blueprint = self.blueprint
        operands = self._operands(inputs)
        shape, key = self.feed.output(operands, blueprint, self.mixed, self._mixes)
        dtype = np.dtype(self._complex if blueprint.readout is None else self.dtype)
        if blueprint.draws:
            fixed = {name: ops.stop_gradient(one) for name, one in operands.tensors.items()}
            bits = _BRIDGE.run(self._call(operands, (), training), fixed, shape, dtype)
            shots = ops.reshape(bits, (-1, blueprint.draws, len(blueprint.measured)))
            return ops.cast(shots, np.int8)
        call = self._call(operands, _BRIDGE.watched(operands.tensors), training)
        outputs = _BRIDGE.run(call, operands.tensors, shape, dtype)
        outputs = self.finish(outputs, {**operands.tensors, **operands.extras})
        if call.carried is not None:
            CARRIED[outputs] = call.carried
        return outputs if key is None else {key: outputs}

    def _operands(self, inputs: Any) -> Operands:
        operands = self.feed.operands(inputs, self.blueprint)
        if self.blueprint.weights:
            operands.tensors["weights"] = self._weight_vector()
        return operands

    def _call(self, operands: Operands, expected: Sequence[str], training: bool | None) -> Call:
        # TensorFlow keeps traced callbacks for good, so those of a model or a training step must
        # not own the stages. Elsewhere, as in `Dataset.map`, nothing else may be left to own them.
        has_owner = self._is_in_model or training is not None or bool(expected)
        is_weak = has_owner and not self._is_made_in_trace and not tf.executing_eagerly()
        runner = cast(Runner, weakref.proxy(self._runner)) if is_weak else self._runner
        readers = operands.readers(len(self.blueprint.data_qubits))
        return Call(runner, [*operands.tensors], readers, expected)

    def signal(self, inputs: Any = None) -> Signal:
        """The batch as the layer's stage gets it."""
        inputs = _NO_DATA if inputs is None else inputs
        shapes = tf.nest.map_structure(lambda one: tuple(np.shape(one)), inputs)
        if not self.built:
            self.build(shapes)
        self._check_shapes(shapes)
        operands = self._operands(inputs)
        return self._call(operands, (), training=False).signal(
            [*map(ops.to_numpy, operands.tensors.values())]
        )

    def cost(self, inputs: Any = None) -> Cost:
        """Which method the engine picks for the exact values of this batch, and what that takes."""
        signal = self.signal(inputs)
        if not self._options.is_default or not (cost := self._runner.stage.cost(signal)):
            raise ValueError("Only exact runs of a circuit on the native backend have a cost.")
        return cost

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
