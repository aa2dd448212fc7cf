"""Optimisers that know the geometry of quantum states, and one call that minimises a layer."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import numpy as np
import scipy.linalg
import scipy.optimize
from matplotlib.axes import Axes

from tfq_ginv import ops
from tfq_ginv.backends.stages import Signal
from tfq_ginv.checks import one_of, positive_integer, positive_number
from tfq_ginv.display import Plotted
from tfq_ginv.layers import calls, functions
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.chain import Chain
from tfq_ginv.layers.fisher import fisher_matrices
from tfq_ginv.layers.frameworks import keras, weight_gradients
from tfq_ginv.progress import task

_WAITING = 64  # The most batches that wait for a step, should an optimiser be left unused
_MOST_HALVINGS = 30
_NO_DERIVATIVE = "A step of the natural gradient has no derivative."

__all__ = ["Minimum", "NaturalGradient", "minimize"]


class _Metric:
    """Notes each batch on which a layer's weights get a gradient, until a step uses them up."""

    def __init__(self) -> None:
        self._batches: collections.deque[tuple[Any, Signal]] = collections.deque(maxlen=_WAITING)
        calls.OBSERVERS.add(self)

    def __call__(self, layer: Callable[[], QuantumLayer | None], signal: Signal) -> None:
        self._batches.append((layer, signal))

    def solve(self, variables: Sequence[Any], damping: float, gradient: np.ndarray) -> np.ndarray:
        """(g + damping)^-1 gradient, for `variables` in a row. Those of no circuit keep theirs."""
        sizes = [variable.shape[0] for variable in variables]
        starts = dict(zip(map(id, variables), np.cumsum([0, *sizes]), strict=False))
        metric, is_seen = np.zeros((len(gradient),) * 2), np.zeros(len(gradient), bool)
        for layer, signals in self._taken().items():
            places = _places(layer, starts)
            if (own := places >= 0).any():
                matrices = np.concatenate([fisher_matrices(layer, one) for one in signals])
                mean = matrices.sum(axis=0) / max(len(matrices), 1)
                metric[np.ix_(places[own], places[own])] += mean[np.ix_(own, own)] / 4
                is_seen[places[own]] = True
        metric += np.diag(np.where(is_seen, damping, 1))
        return scipy.linalg.solve(metric, gradient, assume_a="sym", check_finite=False)

    def _taken(self) -> dict[QuantumLayer, list[Signal]]:
        """The distinct batches of each layer at its latest weights."""
        found: dict[QuantumLayer, list[Signal]] = {}
        while self._batches:
            reference, signal = self._batches.pop()
            if (layer := reference()) is not None:
                signals = found.setdefault(layer, [signal])
                is_current = np.array_equal(signal.weights, signals[0].weights)
                if is_current and not any(_same_inputs(signal, other) for other in signals):
                    signals.append(signal)
        return found


def _same_inputs(first: Signal, second: Signal) -> bool:
    def arrays(one: Signal) -> list[Any]:
        return [one.features, one.adjacency, one.nodes, one.mask, *(s.array for s in one.states)]

    return first is second or all(map(np.array_equal, arrays(first), arrays(second)))


def _no_pull_back(upstream: np.ndarray) -> NoReturn:
    raise ValueError(_NO_DERIVATIVE)


def _places(layer: QuantumLayer, starts: dict[int, int]) -> np.ndarray:
    """Where each weight of the layer stands among variables with these `starts`, or below 0."""
    if isinstance(layer, Chain):
        parts = [_places(one, starts) for one in layer.layers if one.blueprint.weights]
        return np.concatenate(parts)[layer._places]
    count = len(layer.blueprint.weights)
    return starts.get(id(layer.symbol_weights), -count) + np.arange(count)


@keras.utils.register_keras_serializable("tfq_ginv")
class NaturalGradient(keras.optimizers.SGD):  # type: ignore[name-defined]
    """w -= learning_rate (g + damping)^-1 dL/dw, for `model.compile` or a training loop.

    g is the Fubini-Study metric, a quarter of `diagnostics.fisher_information`, averaged over the
    step's batch. The layers of a `Chain` share one; layers that are only stacked each have their
    own. Classical weights take plain steps. A step costs a further pass for each weight.

    Args:
        damping: Limits the step where the weights hardly move the state.
        **kwargs: Those of `keras.optimizers.SGD`, such as `momentum`.
    """

    def __init__(self, learning_rate: Any = 0.05, damping: float = 0.01, **kwargs: Any) -> None:
        super().__init__(learning_rate, **{"name": "natural_gradient", **kwargs})
        self.damping = positive_number(damping, "damping")
        self._metric = _Metric()

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"damping": self.damping}

    if hasattr(keras.optimizers.SGD, "apply"):

        def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> Any:
            variables = trainable_variables or self._trainable_variables
            return super().apply(self._natural(grads, variables), trainable_variables)

    else:  # tf_keras

        def apply_gradients(self, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
            grads, variables = zip(*grads_and_vars, strict=True)
            pairs = zip(self._natural(grads, variables), variables, strict=True)
            return super().apply_gradients(pairs, *args, **kwargs)

    def _natural(self, grads: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        grads = list(grads)
        # Only a circuit's weights can have this name and shape, but others that do come to no harm.
        chosen = [
            k
            for k, (one, variable) in enumerate(zip(grads, variables, strict=False))
            if one is not None and len(variable.shape) == 1 and "symbols" in variable.name
        ]
        if not chosen:
            return grads
        solve = functools.partial(self._metric.solve, [variables[k] for k in chosen], self.damping)
        dtype = max(ops.dtype(grads[k]) for k in chosen)
        joined = ops.concatenate([ops.cast(grads[k], dtype) for k in chosen], axis=0)
        steps = functions.apply(
            lambda one: (solve(one), _no_pull_back),
            [joined],
            joined.shape,
            dtype,
            refusal=_NO_DERIVATIVE,
        )
        for k in chosen:
            size = variables[k].shape[0]
            grads[k], steps = ops.cast(steps[:size], ops.dtype(grads[k])), steps[size:]
        return grads


@dataclasses.dataclass(frozen=True)
class Minimum(Plotted):
    """What `minimize` reached. The layer holds the weights.

    Attributes:
        history: The output at the start, and after each step.
        converged: Whether it stopped because no step was worth taking, and not at the limit.
    """

    history: np.ndarray
    converged: bool

    @property
    def value(self) -> float:
        return float(self.history[-1])

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        ax = ax or plt.subplots()[1]
        ax.plot(self.history, **style)
        ax.set(xlabel="step", ylabel="output")
        return ax


def minimize(
    layer: QuantumLayer,
    method: str = "lbfgs",
    *,
    steps: int = 1000,
    tolerance: float = 1e-10,
    learning_rate: float = 0.05,
    damping: float = 1e-3,
    progress: bool = True,
) -> Minimum:
    """Moves the trainable weights of a layer without data to a minimum of its one output.

    It starts from the weights that the layer has, and needs exact values: with shots, use
    `NaturalGradient` or another Keras optimiser. A float64 layer converges further.

    Args:
        method: "lbfgs" for SciPy's L-BFGS, or "natural" for the steps of `NaturalGradient`.
        steps: The most to take.
        tolerance: It stops when a step gains less than this, relative to the output or to 1.
        learning_rate: Of the first natural step. A step that goes uphill is halved until it does
            not, and the next is a little longer.
        damping: As in `NaturalGradient`.

    >>> q, a = cirq.LineQubit(0), sympy.Symbol("a")
    >>> layer = tg.layers.PQC(cirq.Circuit(cirq.ry(a).on(q)), 3 * cirq.X(q) + 4 * cirq.Z(q))
    >>> round(minimize(layer).value, 4)
    -5.0
    """
    one_of(method, "method", ["lbfgs", "natural"])
    positive_integer(steps, "steps")
    positive_number(tolerance, "tolerance")
    rates = positive_number(learning_rate, "learning_rate"), positive_number(damping, "damping")
    with task("Minimising", steps, progress) as advance:
        search = _Search(layer, steps, tolerance, advance)
        try:
            converged = search.by_lbfgs() if method == "lbfgs" else search.naturally(*rates)
        finally:
            search.assign(search.point)  # After Ctrl-C too, the layer holds the best weights.
    return Minimum(np.array(search.history), converged)


class _Search:
    """Descends on all the layer's trainable weights as one vector, of which `point` is the best."""

    def __init__(
        self, layer: QuantumLayer, steps: int, tolerance: float, advance: Callable[[int], object]
    ) -> None:
        if not isinstance(layer, QuantumLayer):
            raise TypeError(
                f"minimize takes a quantum layer or a Chain, not {type(layer).__name__}."
            )
        if layer.repetitions or layer.trajectories:
            raise ValueError(
                "minimize compares exact values, but the layer's are sampled. Train it with "
                "NaturalGradient or another Keras optimiser."
            )
        outputs = layer()
        if isinstance(outputs, dict) or tuple(outputs.shape) != (1, 1):
            raise ValueError("minimize needs a layer with one readout, such as a Hamiltonian.")
        self._layer, self._variables = layer, layer.trainable_weights
        if not self._variables:
            raise ValueError("The layer has no trainable weights to minimise over.")
        self._steps, self._tolerance, self._advance = steps, tolerance, advance
        self.point = np.concatenate([np.ravel(one.numpy()) for one in self._variables], dtype=float)
        self.history = [ops.to_numpy(outputs).item()]

    def by_lbfgs(self) -> bool:
        def note(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            self._step_to(intermediate_result.x, intermediate_result.fun)

        options = {"maxiter": self._steps, "maxfun": 100 * self._steps, "maxcor": 30}
        options |= {"ftol": self._tolerance, "gtol": 0}  # type: ignore[dict-item]
        result = scipy.optimize.minimize(
            self._evaluate, self.point, jac=True, method="L-BFGS-B", callback=note, options=options
        )
        return result.status != 1  # Any other is a line search that rounding has brought to an end.

    def naturally(self, rate: float, damping: float) -> bool:
        layer, (value, gradient) = self._layer, self._evaluate(self.point)
        sizes = [int(np.prod(one.shape)) for one in self._variables]
        starts = dict(zip(map(id, self._variables), np.cumsum([0, *sizes]), strict=False))
        places = _places(layer, starts) if layer.blueprint.weights else np.empty(0, int)
        own = places >= 0
        for _ in range(self._steps):
            metric = fisher_matrices(layer, layer.signal())[0][np.ix_(own, own)] / 4
            direction = gradient.copy()
            direction[places[own]] = np.linalg.solve(
                metric + damping * np.eye(len(metric)), gradient[places[own]]
            )
            slope = direction @ gradient
            for _ in range(_MOST_HALVINGS):
                trial = self.point - rate * direction
                lower, gradient = self._evaluate(trial)
                # A step that only just goes downhill has overshot.
                if lower < value - rate * slope / 4:
                    break
                rate /= 2
            else:
                return True
            self._step_to(trial, lower)
            if value - lower <= self._tolerance * max(abs(value), 1):
                return True
            value, rate = lower, 1.25 * rate
        return False

    def assign(self, point: np.ndarray) -> None:
        for variable in self._variables:
            own, point = np.split(point, [int(np.prod(variable.shape))])
            variable.assign(own.reshape(variable.shape))

    def _evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        self.assign(point)
        value, parts = weight_gradients(self._layer, self._variables)
        slopes = [
            np.zeros(variable.shape) if part is None else ops.to_numpy(part)
            for part, variable in zip(parts, self._variables, strict=True)
        ]
        return ops.to_numpy(value).item(), np.concatenate([*map(np.ravel, slopes)], dtype=float)

    def _step_to(self, point: np.ndarray, value: float) -> None:
        self.point = point.copy()
        self.history.append(value)
        self._advance(1)
