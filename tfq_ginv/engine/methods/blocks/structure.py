"""Reads a circuit as small clusters, and then layers and noise that are alike on all qubits."""

import collections
import functools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from tfq_ginv import limits
from tfq_ginv.compilation.channels import NEGLIGIBLE
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Primitive, rotations, support
from tfq_ginv.engine.methods.blocks.noise import CollectiveNoise, TooStrongError
from tfq_ginv.engine.methods.products import Instruction, by_cluster, joined, leading
from tfq_ginv.engine.methods.symmetric.blame import blame, family
from tfq_ginv.engine.methods.symmetric.layers import AsymmetricError, Layer, symmetric_layers
from tfq_ginv.paulis import Word, bits


class ObstacleError(Exception):
    """The blocks cannot serve. Only a refusal needs to know why, which can take long to find.

    Attributes:
        explain: Gives the reason, and the share of the circuit that is in order.
    """

    def __init__(self, explain: Callable[[], tuple[str, float]]) -> None:
        self.explain = functools.cache(explain)


class Structure:
    """After the steps `first`, runs of layers take turns with noise. A run is first and last.

    Only a circuit that starts `from_zero` may make clusters first.
    """

    def __init__(self, circuit: Lowered, *, from_zero: bool) -> None:
        self._circuit, self._unless = circuit, ""
        self.first, self._rest = list[Instruction](), list(circuit.primitives)
        if from_zero:
            widest = min(limits.CLUSTER_QUBITS, circuit.n - 1)
            self.first, self._rest = _split(circuit, widest)
            self._unless = f", and is no leading gate within a cluster of up to {widest} qubits"

    def check(self) -> None:
        """Raises `ObstacleError` unless there are `runs` and `noises`."""
        _ = self.runs, self.noises

    @functools.cached_property
    def starts_alike(self) -> bool:
        """Whether `first` leaves every qubit in the same state, so that averaging loses nothing."""
        if any(support(step).bit_count() > 1 for step in self.first):
            return False
        clusters = by_cluster(self._circuit.n, self.first).values()
        return len({tuple(map(family, steps)) for steps in clusters}) == 1

    @functools.cached_property
    def runs(self) -> list[list[Layer]]:
        circuit = self._circuit
        try:
            _require_all_pairs(circuit.n, self._rest)
            return [symmetric_layers(circuit.n, run, circuit.slots) for run in self._rounds[0]]
        except AsymmetricError as error:
            raise ObstacleError(functools.partial(self._blame, error.word)) from None

    def _blame(self, word: Word) -> tuple[str, float]:
        # A coupling that strays from the first layer has been taken for part of a cluster.
        linking = (step for step in self.first if support(step).bit_count() > 1)
        strays = [step for step in linking if word in (one[:2] for one in rotations(step))]
        return blame(self._circuit, [*self._rest, *strays], word, self._unless)

    @functools.cached_property
    def noises(self) -> list[CollectiveNoise]:
        return _noises(self._circuit, self._rounds[1])

    @functools.cached_property
    def columns(self) -> set[int]:
        """Those of the values that the layers read."""
        forms = (form for run in self.runs for layer in run for form in layer.values())
        return {column for form in forms for pair in form for column in pair}

    @functools.cached_property
    def _rounds(self) -> tuple[list[list[Primitive]], list[Channel]]:
        return _by_noise(self._circuit, self._rest)


def _require_all_pairs(n: int, steps: Sequence[Instruction]) -> None:
    """A quick way out for most circuits: layers that couple any qubits couple all pairs."""
    links = [qubits for qubits in dict.fromkeys(map(support, steps)) if qubits.bit_count() > 1]
    if 0 < sum(math.comb(qubits.bit_count(), 2) for qubits in links) < math.comb(n, 2):
        raise AsymmetricError((0, links[0]))


def _split(circuit: Lowered, widest: int) -> tuple[list[Instruction], list[Instruction]]:
    """A coupling is part of a layer, and not of a cluster, if it and its equals link too much."""
    linked: dict[Hashable, dict[int, int]] = collections.defaultdict(dict)
    wide = set()
    for step in circuit.primitives:
        if (qubits := support(step)).bit_count() > 1 and (key := family(step)) not in wide:
            cluster = joined(linked[key], qubits)
            linked[key].update(dict.fromkeys(bits(cluster), cluster))
            if cluster.bit_count() > widest:
                wide.add(key)
    first, rest = leading(
        circuit.n, circuit.primitives, widest=widest, admits=lambda step: family(step) not in wide
    )
    shared = _shared_ending(circuit, first)
    own = [step for place, step in enumerate(first) if place not in shared]
    return own, [*(first[place] for place in sorted(shared)), *rest]


def _shared_ending(circuit: Lowered, steps: Sequence[Instruction]) -> set[int]:
    """The places of the last one-qubit gates, as far as they are alike for all qubits and samples.

    As layers they run once for a batch, and the clusters then need no gradient for their weights.
    """
    stacks: dict[int, list[int]] = {qubit: [] for qubit in bits((1 << circuit.n) - 1)}
    for place, step in enumerate(steps):
        for qubit in bits(support(step)):
            stacks[qubit].append(place)
    shared: set[int] = set()
    for places in zip(*map(reversed, stacks.values()), strict=False):
        model = steps[places[0]]
        forms = (circuit.slots.form(one.slot) for one in rotations(model))
        columns = (column for form in forms for pair in form for column in pair)
        if isinstance(model, Channel) or support(model).bit_count() > 1:
            break
        if circuit.per_sample.intersection(columns) or len({family(steps[k]) for k in places}) > 1:
            break
        shared.update(places)
    return shared


def _by_noise(
    circuit: Lowered, steps: Sequence[Instruction]
) -> tuple[list[list[Primitive]], list[Channel]]:
    """The gates between the rounds of noise, and a channel of each round."""
    if not circuit.has_channels:
        return [steps], []  # type: ignore[list-item]
    runs, rounds = [list[Primitive]()], list[list[Channel]]()
    past = [(1 << circuit.n) - 1]  # The qubits that are past each number of channels.
    depths: dict[int, int] = collections.defaultdict(int)
    for place, step in enumerate(steps):
        qubits = support(step)
        depth = depths[qubits & -qubits]
        obstacle = functools.partial(_unlike, circuit, step, place / len(steps))
        if not isinstance(step, Channel):
            if qubits & ~past[depth]:
                raise obstacle("comes after more channels on one of its qubits than on another")
            runs[depth].append(step)
            continue
        if len(step.targets) > 1:
            raise obstacle("acts on several qubits")
        if depth == len(rounds):
            runs.append([])
            rounds.append([])
            past.append(0)
        rounds[depth].append(step)
        if np.abs(step.superoperator - rounds[depth][0].superoperator).max() > NEGLIGIBLE:
            raise obstacle("differs from the one that another qubit has there")
        past[depth], past[depth + 1] = past[depth] ^ qubits, past[depth + 1] | qubits
        depths[qubits] += 1
    for channels in rounds:
        if len(channels) < circuit.n:
            raise _unlike(circuit, channels[0], 0.9, "has no equal on all the other qubits")
    return runs, [channels[0] for channels in rounds]


def _unlike(circuit: Lowered, step: Instruction, nearness: float, reason: str) -> ObstacleError:
    opening = "The noise is not alike on all qubits."
    return ObstacleError(lambda: (f"{opening} {circuit.named(step)} {reason}.", nearness))


def _noises(circuit: Lowered, channels: Sequence[Channel]) -> list[CollectiveNoise]:
    @functools.cache
    def noise(data: bytes) -> CollectiveNoise:
        return CollectiveNoise(circuit.n, np.frombuffer(data, complex).reshape(4, 4))

    def checked(channel: Channel) -> CollectiveNoise:
        try:
            return noise(channel.superoperator.tobytes())
        except TooStrongError:
            reason = (
                "is too strong to build up from weak ones, as a flip is that is likelier than not"
            )
            raise ObstacleError(lambda: (f"{circuit.named(channel)} {reason}.", 1.0)) from None

    return [*map(checked, channels)]
