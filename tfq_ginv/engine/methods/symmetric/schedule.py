"""From invariant layers to stages: each generator acts as phases in its own eigenbasis."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.compilation.expressions import Form
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.symmetric.kernel import Stages
from tfq_ginv.engine.methods.symmetric.layers import Layer
from tfq_ginv.limits import require_memory
from tfq_ginv.spin import blocks, dicke
from tfq_ginv.spin.dicke import Kind
from tfq_ginv.states.arrays import dagger

Direction = tuple[tuple[Kind, float], ...]
"""A fixed generator: the weight of the sum of all words of each kind."""

_X, _Y, _Z = range(3)
Basis = int | Direction  # An axis, or the generator that it diagonalises.
Entries = list[tuple[int, int]]

_ROUNDING = 1e-13
_MOST_SINGLE_STAGES = 200  # Beyond this rounding adds up, so double precision is used within.


class Flow(NamedTuple):
    """exp(-i sum_g angle_g G_g) where the G do not commute, so that the eigenbasis varies.

    It costs O(n^3) for each distinct row of angles, where a stage costs O(n^2).
    """

    columns: list[int]
    generators: np.ndarray

    def advance(self, angles: np.ndarray, states: np.ndarray) -> np.ndarray:
        energies, bases = self._diagonalised(angles)
        return _applied(bases, np.exp(-1j * energies) * _applied(dagger(bases), states))

    def rewind(
        self, angles: np.ndarray, states: np.ndarray, adjoints: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Undoes `advance`, and adds to `slopes` by the Daleckii-Krein formula."""
        energies, bases = self._diagonalised(angles)
        half, inverses = np.exp(0.5j * energies), dagger(bases)
        kets, bras = (half * _applied(inverses, part) for part in (states, adjoints))
        blur = np.sinc((energies[:, :, None] - energies[:, None]) / (2 * np.pi))
        # One row of slopes takes the sum for all the states.
        outer = (
            kets.T @ bras.conj() if len(slopes) == 1 else kets[:, :, None] * bras[:, None].conj()
        )
        pairs = bases @ (blur * outer) @ inverses
        slopes[:, self.columns] += np.tensordot(pairs, self.generators, ((2, 1), (1, 2))).imag
        return _applied(bases, half * kets), _applied(bases, half * bras)

    def _diagonalised(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = angles[:, self.columns]
        own = own[:1] if (own == own[0]).all() else own
        return np.linalg.eigh(np.tensordot(own, self.generators, 1))


def _applied(matrices: np.ndarray, states: np.ndarray) -> np.ndarray:
    return (matrices @ states[:, :, None])[:, :, 0]


class Span(NamedTuple):
    """The stages from `first` up to `last`, after the flow that precedes them."""

    flow: Flow | None
    first: int
    last: int


class Schedule:
    """The stages and flows that run layers on `n` qubits, within the spin of this `size`.

    Each of `runs` goes from and to the basis of J_z. The forms of the angles are added to `slots`.
    """

    def __init__(self, n: int, size: int, runs: Iterable[Iterable[Layer]], slots: Slots) -> None:
        self._n, self._size, self._slots = n, size, slots
        self._flows: list[tuple[Flow | None, int]] = []
        self._basis: Basis = _Z
        self._changes, self._terms = list[tuple[int, int]](), list[Entries]()
        self._spectra = [np.arange(float(size))]  # Row 0 turns about Z.
        self._matrices: list[np.ndarray] = []
        # These are remembered for this schedule alone, and go with it.
        self._row = functools.cache(self._add_spectrum)
        self._change = functools.cache(self._add_change)
        self._eigen = functools.cache(lambda key: np.linalg.eigh(self._generators((key,))[0]))
        self._generators = functools.cache(self._dense)
        self.runs = [*map(self._add_run, runs)]

    def precision(self, dtype: np.dtype) -> np.dtype:
        """The real type in which to run states of this type."""
        return np.finfo(dtype if len(self) <= _MOST_SINGLE_STAGES else float).dtype

    def stages(self, real: np.dtype) -> Stages:
        size = self._size
        matrices = np.array(self._matrices).reshape(-1, size, size)
        matrices[np.abs(matrices) < 1e-18] = 0  # Products of such entries would be subnormal.
        return Stages(
            changes=np.array(self._changes),
            starts=np.cumsum([0, *map(len, self._terms)]),
            terms=np.array([*itertools.chain(*self._terms)], np.int64).reshape(-1, 2),
            spectra=np.array(self._spectra),
            matrices=matrices.astype(real),
        )

    def __len__(self) -> int:
        return len(self._changes)

    def _add_run(self, layers: Iterable[Layer]) -> list[Span]:
        self._flows = []
        self._start_span(None)
        for layer in layers:
            self._add(layer)
        self._enter(_Z)
        ends = [*(first for _, first in self._flows[1:]), len(self)]
        return [Span(*start, end) for start, end in zip(self._flows, ends, strict=True)]

    def _start_span(self, flow: Flow | None) -> None:
        self._flows.append((flow, len(self)))
        self._changes.append((-1, -1))
        self._terms.append([])

    def _add(self, layer: Layer) -> None:
        layer = {kind: form for kind, form in layer.items() if form}
        if phase := layer.pop((0, 0, 0), None):
            self._add_term(phase, self._row(0))
        if len(axes := _axes(layer)) <= 1:
            for kind, form in layer.items():
                self._enter(*axes)
                self._add_term(form, self._row(sum(kind)))
        elif len(parts := _directions(layer)) == 1:
            ((direction, form),) = parts.items()
            self._enter(direction)
            self._add_term(form, self._row(direction))
        elif _commute(generators := self._generators(tuple(parts))):
            for direction, form in parts.items():
                self._add({k: {key: w * s for key, s in form.items()} for k, w in direction})
        else:
            self._enter(_Z)
            # A column may not occur twice in a flow, and distinct directions have distinct forms.
            self._start_span(Flow([*map(self._slots.add, parts.values())], generators))

    def _add_term(self, form: Form, row: int) -> None:
        self._terms[-1].append((self._slots.add(form), row))

    def _enter(self, basis: Basis) -> None:
        if basis == self._basis:
            return
        before, places, after = self._change(self._basis, basis)
        self._basis = basis
        self._terms[-1] += before
        self._changes.append(places)
        self._terms.append([*after])

    def _add_spectrum(self, generator: int | Direction) -> int:
        if isinstance(generator, int):
            self._spectra.append(blocks.spectrum(self._n, self._size, generator))
        else:
            self._spectra.append(self._eigen(generator)[0])
        return len(self._spectra) - 1

    def _add_change(self, old: Basis, new: Basis) -> tuple[Entries, tuple[int, int], Entries]:
        """With phases before and after it, a change between axes is real, which halves the work."""
        require_memory(32 * (len(self._matrices) + 4) * self._size**2, "Changing Dicke bases")
        change, place = self._vectors(old).T @ self._vectors(new).conj(), len(self._matrices)
        quarters = self._quarters()
        for before, after in itertools.product((0, 1), repeat=2):
            turned = quarters[:, None] ** before * change * quarters**after
            phase = np.angle(turned.flat[np.abs(turned).argmax()])
            turned *= np.exp(-1j * phase)
            if np.abs(turned.imag).max() <= _ROUNDING:
                self._matrices.append(turned.real)
                quarter = [(self._slots.add({(0, 0): np.pi / 2}), 0)]
                overall = [(self._slots.add({(0, 0): -phase}), self._row(0))] if phase else []
                return quarter * before, (place, -1), quarter * after + overall
        self._matrices += [change.real, change.imag]
        return [], (place, place + 1), []

    def _quarters(self) -> np.ndarray:
        return 1j ** (np.arange(self._size) % 4)

    def _vectors(self, basis: Basis) -> np.ndarray:
        if not isinstance(basis, int):
            return self._eigen(basis)[1]
        if basis == _Z:
            return np.eye(self._size)
        real = dicke.x_basis(self._size - 1)
        return real if basis == _X else self._quarters()[:, None] * real

    def _dense(self, directions: Sequence[Direction]) -> np.ndarray:
        n, size = self._n, self._size
        require_memory(64 * len(directions) * size**2, "A generator in the Dicke basis")
        matrices = np.zeros((len(directions), size, size), complex)
        for matrix, direction in zip(matrices, directions, strict=True):
            for kind, weight in direction:
                matrix += weight * dicke.word_count(n, kind) * blocks.mean_word(n, size, kind)
        return matrices if matrices.imag.any() else matrices.real


def may_flow(layer: Layer) -> bool:
    """Whether the layer's eigenbasis may depend on the weights or features."""
    moving = {kind: form for kind, form in layer.items() if any(kind)}
    return len(_axes(moving)) > 1 and len(_directions(moving)) > 1


def _axes(layer: Layer) -> set[int]:
    return {axis for kind in layer for axis in (_X, _Y, _Z) if kind[axis]}


def _directions(layer: Layer) -> dict[Direction, Form]:
    """The layer as a sum of (form) * (fixed generator), with as few generators as is plain."""
    by_product: dict[tuple[int, int], dict[Kind, float]] = {}
    for kind, form in sorted(layer.items()):
        for product, scale in form.items():
            by_product.setdefault(product, {})[kind] = scale
    parts: dict[Direction, dict[tuple[int, int], float]] = {}
    for product, scales in by_product.items():
        unit = max(scales.values(), key=abs)
        direction = tuple((kind, float(f"{scale / unit:.14e}")) for kind, scale in scales.items())
        parts.setdefault(direction, {})[product] = unit
    return dict(parts)


def _commute(generators: np.ndarray) -> bool:
    return all(
        np.abs(a @ b - b @ a).max() <= _ROUNDING * np.abs(a).max() * np.abs(b).max()
        for a, b in itertools.combinations(generators, 2)
    )
