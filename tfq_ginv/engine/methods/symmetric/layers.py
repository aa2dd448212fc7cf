"""Finds out whether a circuit commutes with S_n, whatever the order of its commuting gates.

Each gate becomes exp(-i H) for a Pauli sum H, and moves as early as it can go. That sorts the gates
into layers which depend on no order, so the circuit is invariant if the sum of each layer is.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from tfq_ginv import paulis
from tfq_ginv.compilation.expressions import Form, combine
from tfq_ginv.compilation.primitives import (
    Evolution,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    rotations,
    support,
)
from tfq_ginv.compilation.slots import Forms, Slots
from tfq_ginv.paulis import Word, WordSet, bits
from tfq_ginv.spin.dicke import Kind, kind_of, word_count

Layer = dict[Kind, Form]
"""exp(-i sum over kinds of (the form) * (the sum of all words of that kind))."""

Generator = Sequence[tuple[Word, Form]]

_ROUNDING = 1e-13
_WIDEST_MATRIX = 4
_MOST_FRAMES = 6  # More than a ladder of CNOTs around a rotation needs: give up.
_MOST_WORDS = 256


class AsymmetricError(Exception):
    """The circuit does not commute with S_n, or not in a way that is recognised.

    Attributes:
        word: One that stands out, or Z on the qubits of a gate that does.
    """

    def __init__(self, word: Word) -> None:
        self.word = word


def symmetric_layers(n: int, primitives: Sequence[Primitive], slots: Slots) -> list[Layer]:
    """The circuit as invariant layers, global phase included. Raises `AsymmetricError`."""
    form = functools.cache(lambda slot: combine((1.0, slots.form(slot))))
    angles = functools.cache(slots.arrays)  # Only repeats need them.
    if all(isinstance(one, Rotation) for one in primitives):
        # A quick way out: invariant layers have an invariant sum, and so do their one-qubit terms.
        turns: Any = (one for one in primitives if support(one).bit_count() == 1)
        invariant_sum(n, [((x, z), form(slot)) for x, z, slot, _ in turns])
    elif n > _MOST_FRAMES + 1:
        _refuse_lone_symbols(n, primitives, form)
    layers: list[Layer] = []
    for repeats, group in itertools.groupby(primitives, lambda one: isinstance(one, Repeat)):
        if repeats:
            layers += (layer for one in group for layer in _unrolled(n, one, angles(), form))  # type: ignore[arg-type]
        else:
            layers += _layers(n, group, form)
    return layers


def _refuse_lone_symbols(
    n: int, primitives: Sequence[Primitive], form: Callable[[int], Form]
) -> None:
    """Another quick way out: no ladder that is recognised spreads one rotation over all qubits."""
    turns = [turn for one in primitives for turn in rotations(one)]
    uses = collections.Counter(key for turn in turns for key in form(turn.slot) if any(key))
    for turn in turns:
        if 0 < support(turn).bit_count() < n and any(uses[key] == 1 for key in form(turn.slot)):
            raise AsymmetricError((turn.x, turn.z))


def _unrolled(n: int, repeat: Repeat, angles: Forms, form: Callable[[int], Form]) -> list[Layer]:
    """Checks one step, in which slots that agree at every step count as one unknown."""
    shifts = np.arange(repeat.steps) * repeat.stride
    firsts: dict[tuple, int] = {}

    @functools.cache
    def unknown(slot: int) -> Form:
        starts, ends = angles.starts[slot + shifts], angles.starts[slot + shifts + 1]
        counts = ends - starts
        entries = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        parts = counts, angles.left[entries], angles.right[entries], angles.scales[entries]
        history = tuple(part.tobytes() for part in parts)
        return {(0, firsts.setdefault(history, slot)): 1.0} if len(entries) else {}

    body = _layers(n, repeat.body, unknown)
    return [
        {
            kind: combine(*((weight, form(slot + shift)) for (_, slot), weight in slots.items()))
            for kind, slots in layer.items()
        }
        for shift in shifts.tolist()
        for layer in body
    ]


def _layers(n: int, primitives: Iterable[Primitive], form: Callable[[int], Form]) -> list[Layer]:
    """A run of rotations by one angle that is invariant by itself is sorted only once."""

    @functools.cache
    def alone(words: tuple[Word, ...]) -> list[Layer] | None:
        try:
            return _sorted(n, ([(word, {(0, 0): 1.0})] for word in words))
        except AsymmetricError:
            return None

    layers, waiting, shortcuts = list[Layer](), list[Primitive](), True
    for slot, group in itertools.groupby(primitives, lambda one: getattr(one, "slot", None)):
        run: list[Any] = list(group)
        is_long = shortcuts and slot is not None and len(run) >= n
        if is_long and (found := alone(tuple(one[:2] for one in run))):
            try:
                layers += _sorted(n, _generators(n, waiting, form))
            except AsymmetricError:
                shortcuts = False  # The gates before it may yet be completed by those after it.
            else:
                angle = form(run[0].slot)
                for layer in found:
                    layers.append({k: combine((f[0, 0], angle)) for k, f in layer.items()})
                waiting, run = [], []
        waiting += run
    return layers + _sorted(n, _generators(n, waiting, form))


def _sorted(n: int, generators: Iterable[Generator]) -> list[Layer]:
    """Each level holds gates that all commute."""
    levels: list[tuple[WordSet, list[tuple[Word, Form]]]] = []
    for generator in generators:
        words, depth = [word for word, _ in generator], len(levels)
        while depth and not levels[depth - 1][0].clashes(words):
            depth -= 1
        if depth == len(levels):
            levels.append((WordSet(), []))
        levels[depth][0].add(words)
        levels[depth][1].extend(generator)
    return [invariant_sum(n, terms) for _, terms in levels]


def invariant_sum(n: int, terms: Generator) -> Layer:
    """The sum by kinds, if it holds all words of each kind with one coefficient."""
    kinds: dict[Kind, dict[Word, Form]] = {}
    for word, form in _collected(terms):
        kinds.setdefault(kind_of(*word), {})[word] = form
    layer = {kind: next(iter(forms.values())) for kind, forms in kinds.items()}
    for kind, forms in kinds.items():
        is_whole = len(forms) == word_count(n, kind)
        if not is_whole or not all(_close(layer[kind], form) for form in forms.values()):
            raise AsymmetricError(_odd_one(n, kind, forms))
    return layer


def _odd_one(n: int, kind: Kind, forms: dict[Word, Form]) -> Word:
    """A word whose coefficient is not the usual one. The words that are left out have zero."""
    if 2 * len(forms) <= word_count(n, kind):
        return next(iter(forms))
    counts = collections.Counter(tuple(form.items()) for form in forms.values())
    usual = dict(max(counts, key=counts.__getitem__))
    return next(word for word in _words(n, kind) if not _close(usual, forms.get(word, {})))


def _words(n: int, kind: Kind) -> Iterator[Word]:
    for qubits in itertools.combinations([*bits((1 << n) - 1)], sum(kind)):
        for flipped in itertools.combinations(qubits, kind[0] + kind[1]):
            for plain in itertools.combinations(flipped, kind[0]):
                yield sum(flipped), sum(qubits) - sum(plain)


def _close(first: Form, second: Form) -> bool:
    return first == second or (
        first.keys() == second.keys()
        and all(abs(scale - second[key]) <= _ROUNDING * abs(scale) for key, scale in first.items())
    )


def _collected(terms: Generator) -> Generator:
    """Adds up equal words, and drops what cancels but for rounding."""
    parts: dict[Word, list[Form]] = {}
    for word, form in terms:
        parts.setdefault(word, []).append(form)
    totals = (
        (word, _total(forms) if len(forms) > 1 else forms[0]) for word, forms in parts.items()
    )
    return [(word, form) for word, form in totals if form]


def _total(forms: Sequence[Form]) -> Form:
    scales: dict[tuple[int, int], list[float]] = {}
    for form in forms:
        for key, scale in form.items():
            scales.setdefault(key, []).append(scale)
    sums = ((key, math.fsum(parts), max(map(abs, parts))) for key, parts in scales.items())
    return {key: total for key, total, largest in sums if abs(total) > _ROUNDING * largest}


class _Frame(NamedTuple):
    """A constant gate that is put off, in the hope that its inverse follows."""

    targets: tuple[int, ...]
    matrix: np.ndarray

    def words(self, hermitian: np.ndarray) -> Iterator[tuple[Word, float]]:
        for (x, z), weight in paulis.expansion(hermitian):
            yield (paulis.spread(x, self.targets), paulis.spread(z, self.targets)), weight

    def logarithm(self) -> Generator:
        hermitian = _logarithm(self.matrix.astype(complex).tobytes(), len(self.matrix))
        return [(word, {(0, 0): weight}) for word, weight in self.words(hermitian)]

    def passed(self, generator: Generator) -> Generator:
        """What `generator` becomes when it moves from after this gate to before it."""
        outside, terms = ~sum(self.targets), []
        for (x, z), form in generator:
            turned = self.matrix.conj().T @ paulis.matrix((x, z), self.targets) @ self.matrix
            for (new_x, new_z), weight in self.words(turned):
                terms.append(((x & outside | new_x, z & outside | new_z), combine((weight, form))))
        # Terms that are each mere rounding do not cancel, so they are held against the whole.
        sizes: dict[tuple[int, int], float] = {}
        for key, scale in (item for _, form in generator for item in form.items()):
            sizes[key] = max(sizes.get(key, 0.0), abs(scale))
        return [
            (word, form)
            for word, form in _collected(terms)
            if any(abs(scale) > _ROUNDING * sizes[key] for key, scale in form.items())
        ]


@functools.lru_cache(maxsize=1024)
def _logarithm(data: bytes, size: int) -> np.ndarray:
    """The H with exp(-i H) = the matrix. Eigenvalues at -1 stay on one side of the cut."""
    diagonal, basis = scipy.linalg.schur(np.frombuffer(data, complex).reshape(size, size))
    angles = np.angle(np.diagonal(diagonal))
    return (basis * -np.where(angles < 1e-9 - np.pi, angles + 2 * np.pi, angles)) @ basis.conj().T


def _frame(gate: Matrix) -> _Frame:
    targets = (*bits(gate.controls), *gate.targets)
    if len(targets) > _WIDEST_MATRIX:
        raise AsymmetricError((0, support(gate)))
    matrix, start = (
        np.eye(1 << len(targets), dtype=complex),
        paulis.gather(gate.control_values, targets),
    )
    matrix[start : start + len(gate.matrix), start : start + len(gate.matrix)] = gate.matrix
    return _Frame(targets, matrix)


def _generators(
    n: int, primitives: Iterable[Primitive], form: Callable[[int], Form]
) -> Iterator[Generator]:
    """Each gate's Pauli sum. A matrix and its inverse, as in CNOT Rz CNOT, turn what they hold."""
    frames: list[_Frame] = []

    def enclosed(one: Primitive) -> bool:
        """Diagonal rotations in a row within the last frame count as one gate."""
        return isinstance(one, Rotation) and not one.x | one.z & ~sum(frames[-1].targets)

    queue = list(primitives)[::-1]
    while queue:
        one = queue.pop()
        if isinstance(one, Matrix):
            frame = _frame(one)
            before = [k for k, other in enumerate(frames) if support(one) & sum(other.targets)]
            if before and _undoes(frame, frames[before[-1]]):
                del frames[before[-1]]
                continue
            if len(frame.targets) > 1 and not _is_invariant(n, frame):
                if len(before) >= _MOST_FRAMES or len(frames) >= _MOST_FRAMES * n:
                    raise AsymmetricError((0, support(one)))
                frames.append(frame)
                continue
            generator = frame.logarithm()
        elif isinstance(one, Rotation | Evolution):
            terms = list(one.terms) if isinstance(one, Evolution) else [one]
            while frames and queue and enclosed(one) and enclosed(queue[-1]):
                terms.append(queue.pop())  # type: ignore[arg-type]
            generator = [((x, z), form(slot)) for x, z, slot, _ in terms]
        else:
            raise AsymmetricError((0, support(one)))
        yield _before(frames, generator) if frames else generator
    yield from (frame.logarithm() for frame in frames)


def _before(frames: Sequence[_Frame], generator: Generator) -> Generator:
    passes = 0
    for frame in reversed(frames):
        if any((x | z) & sum(frame.targets) for (x, z), _ in generator):
            if (passes := passes + 1) > _MOST_FRAMES or len(generator) > _MOST_WORDS:
                raise AsymmetricError((0, sum(frame.targets)))
            generator = frame.passed(generator)
    return generator


def _undoes(first: _Frame, second: _Frame) -> bool:
    same = first.targets == second.targets
    return same and np.abs(first.matrix - second.matrix.conj().T).max() <= _ROUNDING


def _is_invariant(n: int, frame: _Frame) -> bool:
    try:
        return len(frame.targets) == n and invariant_sum(n, frame.logarithm()) is not None
    except AsymmetricError:
        return False
