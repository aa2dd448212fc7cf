"""A layer's run as functions of NumPy arrays, for the bridges to call."""

import contextlib
import copy
import itertools
import random
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfq_ginv.backends.stages import Pipeline, PullBack, Signal, Stage, Wanted
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import States, Zero

Reader = Callable[[np.ndarray], States]
"""Says what kind of quantum data an operand's array is."""

NO_TICKET = np.array([-1, -1])
NO_EXPORT = (
    "A quantum layer runs Python code, which a SavedModel cannot hold: the export would fail in "
    "any other process. Save with model.save('model.keras') and load with tfq_ginv.load_model."
)

OBSERVERS: weakref.WeakSet[Callable[[Any, Signal], None]] = weakref.WeakSet()
"""Each is told a runner's `layer` and the batch whenever its weights get a gradient."""

_WANTED = {
    "weights": Wanted.WEIGHTS,
    "features": Wanted.FEATURES,
    "adjacency": Wanted.ADJACENCY,
    "nodes": Wanted.NODES,
}


class Runner:
    """The stage on which a layer runs at present, and its draws.

    Traced functions hold the runner and not the stage, so they follow a change of backend.

    Attributes:
        is_random: Whether the stage draws from `rng`.
        layer: A weak reference to the layer.
    """

    def __init__(self, seed: int | None, dtype: np.dtype) -> None:
        self.stage: Stage = Pipeline()
        self.blueprint, self.dtype = Blueprint(()), dtype
        self.is_random = False
        self.layer: Callable[[], Any] = lambda: None
        self.rng = np.random.default_rng(seed)
        self._seeds = None if seed is None else self.rng.spawn(1)[0]
        self._lock = threading.Lock()

    def next_seed(self) -> int:
        if not self.is_random:
            return 0
        # Python's generator is what Keras's `set_random_seed` sets, and a fork seeds it anew.
        return random.getrandbits(63) if self._seeds is None else int(self._seeds.integers(2**63))

    def seeded(self, *seed: int) -> contextlib.AbstractContextManager[None]:
        return self._seeded(seed) if self.is_random else contextlib.nullcontext()

    @contextlib.contextmanager
    def _seeded(self, seed: Sequence[int]) -> Iterator[None]:
        with self._lock:
            self.rng.bit_generator.state = np.random.PCG64(seed).state
            yield


class Call:
    """One place at which a layer is called. Its methods take the operands in the order of `names`.

    Only arrays can pass from a forward to a backward pass, so the last pull-back waits here for its
    ticket. Any other backward pass replays the forward pass.

    Args:
        readers: For each operand that is quantum data, what it is.
        expected: The operands whose gradient is known to be asked for.

    Attributes:
        has_jets: Whether `derivatives` refuses nothing. If not, ask it only for what is needed.
        carried: The last output, if it is states that have no numbers.
    """

    def __init__(
        self,
        runner: Runner,
        names: Sequence[str],
        readers: Mapping[str, Reader],
        expected: Collection[str],
    ) -> None:
        self._runner = runner
        self.names, self._readers, self.expected = names, readers, expected
        self._wanted = _wanted(expected)
        self._numbers = itertools.count()
        self._waiting: dict[int, PullBack] = {}
        self.carried: States | None = None
        self.hazards, self.has_jets = runner.stage.hazards, runner.stage.has_jets
        self._is_nested = False

    @property
    def prefers_slopes(self) -> bool:
        """Whether `slopes` applies, and saves a call into Python."""
        takes_only_numbers = set(self.names) <= {"weights", "features"}
        return bool(self.expected) and takes_only_numbers and self._runner.stage.has_slopes

    @property
    def is_random(self) -> bool:
        return self._runner.is_random

    def new_ticket(self) -> np.ndarray:
        """One with only a seed, for a framework that would draw them in any order."""
        return np.array([-1, self._runner.next_seed()])

    def expecting(self, names: Collection[str]) -> "Call":
        """The same call, for a framework that learns only later which gradients it will ask for."""
        other = copy.copy(self)
        other.expected, other._wanted, other._waiting = names, _wanted(names), {}
        return other

    def forward(self, *arrays: np.ndarray, seed: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and the ticket for `backward`. Without a `seed` it draws one."""
        self._waiting = {}
        number, seed = next(self._numbers), seed if seed >= 0 else self._runner.next_seed()
        with self._runner.seeded(seed, 0):
            output, pull_back = self._runner.stage.forward(self.signal(arrays, self._wanted))
        if self.expected:
            self._waiting = {number: _for_arrays(pull_back, output)}
        return self._array(output), np.array([number, seed])

    def backward(
        self, names: Collection[str], upstream: np.ndarray, ticket: np.ndarray, *arrays: np.ndarray
    ) -> list[np.ndarray]:
        """The gradient for each of the operands `names`."""
        self._announce(names, arrays)
        number, seed = ticket.tolist()
        wanted, seed = _wanted(names), seed if seed >= 0 else self._runner.next_seed()
        with self._runner.seeded(seed, int(wanted)):
            # A loss that holds a gradient comes back for another.
            take = self._waiting.get if self._is_nested else self._waiting.pop
            pull_back = take(number, None) if wanted in self._wanted else None
            if pull_back is None:
                signal = self.signal(arrays, wanted)._replace(replays=self._wanted)
                output, pull_back = self._runner.stage.forward(signal)
                pull_back = _for_arrays(pull_back, output)
            return self._gradients(pull_back(Signal(values=upstream)), names)

    def derivatives(
        self,
        along: Sequence[str],
        names: Collection[str],
        upstream: np.ndarray,
        ticket: np.ndarray,
        *arrays: np.ndarray,
    ) -> list[np.ndarray]:
        """The outputs' mixed derivative T along some tangents, and then gradients of upstream . T.

        Their own derivatives are again of this form, with one tangent more or less.

        Args:
            along: For each tangent, the operand that it moves and is shaped like.
            names: The operands whose gradients are wanted.
            arrays: The operands, and then the tangents.
        """
        self._is_nested = True
        self._announce(names, arrays)
        operands, tangents = dict(zip(self.names, arrays, strict=False)), arrays[len(self.names) :]
        if not all(tangent.any() for tangent in tangents):
            return [np.zeros_like(one) for one in (upstream, *map(operands.__getitem__, names))]
        first, seed = self.signal([*operands.values()], _wanted(names)), int(ticket[1])
        zeros = {k: np.zeros_like(a) if a.dtype.kind in "fc" else a for k, a in operands.items()}
        jet = [first, *[self._signal(zeros)] * ((1 << len(along)) - 1)]
        for k, (name, tangent) in enumerate(zip(along, tangents, strict=True)):
            jet[1 << k] = self._signal(zeros | {name: tangent})
        seed = seed if seed >= 0 else self._runner.next_seed()
        with self._runner.seeded(seed, int(first.wanted), len(along)):
            if not names:
                return [self._array(self._runner.stage.jets(jet)[0][-1])]
            output, gradients = self._runner.stage.last_part(jet, upstream)
        return [self._array(output), *self._gradients(gradients[0], names)]

    def _gradients(self, gradient: Signal, names: Collection[str]) -> list[np.ndarray]:
        for_states = dict(zip(self._readers, gradient.states, strict=False))
        return [getattr(gradient, k) if k in _WANTED else for_states[k].array for k in names]

    def slopes(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """The one output, and each sample's gradient of it for each expected operand."""
        self._announce(self.expected, arrays)
        with self._runner.seeded(self._runner.next_seed(), 0):
            values, weights, features = self._runner.stage.slopes(self.signal(arrays, self._wanted))
        return [values, *(weights if name == "weights" else features for name in self.expected)]

    def signal(self, arrays: Sequence[np.ndarray], wanted: Wanted = Wanted.NOTHING) -> Signal:
        signal = self._signal(dict(zip(self.names, arrays, strict=True)), wanted)
        if self._runner.blueprint.feature_checks and signal.states:
            self._runner.blueprint.check_features(signal.features)
        return signal

    def _announce(self, names: Collection[str], arrays: Sequence[np.ndarray]) -> None:
        for observer in OBSERVERS if OBSERVERS and "weights" in names else ():
            observer(self._runner.layer, self._signal(dict(zip(self.names, arrays, strict=False))))

    def _signal(self, arrays: Mapping[str, np.ndarray], wanted: Wanted = Wanted.NOTHING) -> Signal:
        blueprint = self._runner.blueprint
        fields: dict[str, Any] = dict(arrays)
        states = tuple(read(fields.pop(name)) for name, read in self._readers.items())
        given = [*states, *(fields[name] for name in ("features", "operators") if name in fields)]
        if len(sizes := {len(one) for one in given}) > 1:
            raise ValueError(f"The inputs have different batch sizes: {sorted(sizes)}.")
        for batch in sizes:  # Graphs have none of these.
            fields.setdefault("features", np.empty((batch, 0)))
            states = states or (Zero(batch, len(blueprint.qubits), self._runner.dtype),)
        return Signal(states=states, wanted=wanted, **fields)

    def _array(self, output: Signal) -> np.ndarray:
        if not output.states:
            return output.values
        if output.states[0].array.dtype != object:
            return output.states[0].array
        self.carried = output.states[0]
        return np.empty(0)


def _wanted(names: Collection[str]) -> Wanted:
    return Wanted(sum({_WANTED.get(name, Wanted.STATES) for name in names}))


def _for_arrays(pull_back: PullBack, output: Signal) -> PullBack:
    """The pull-back from an upstream gradient that comes as `values`, whatever the output is."""
    if not output.states:
        return pull_back
    like = output.states[0].like
    return lambda gradient: pull_back(Signal(states=(like(gradient.values),)))
