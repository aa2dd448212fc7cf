"""Reads a circuit as fixed gates between steps exp(-i x G), as in Eq. 5 of arXiv:2404.07174."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.compilation import reading
from tfq_ginv.compilation.expressions import ONE, Form
from tfq_ginv.compilation.operations import describe, parameter_names
from tfq_ginv.compilation.reading import Control, WordForms
from tfq_ginv.gates import ProductFormula
from tfq_ginv.paulis import bits
from tfq_ginv.paulis import spectra as algebra
from tfq_ginv.progress import pulse, task

_OFFSET, _SLOPE = (0, 1), (0, 2)  # In a form, beside the constant at (0, 0).


class _Generator(NamedTuple):
    """exp(-i slope x terms). With no slope, a fixed gate that commutes with all that terms does."""

    terms: algebra.Sum
    slope: float = 0.0


def step_eigenvalues(
    circuit: cirq.AbstractCircuit, x: sympy.Symbol, values: Mapping[str, float], progress: bool
) -> list[np.ndarray]:
    """The distinct eigenvalues of each step's generator.

    A gate that depends on x joins the earliest step that it can commute its way back to, so the
    steps do not depend on how the circuit is packed into moments.
    """
    reader = _Reader(sorted(circuit.all_qubits()), x, values)
    with task("Reading the circuit", None, progress):
        generators = itertools.chain.from_iterable(map(reader.generators, circuit.all_operations()))
        return [*map(_eigenvalues, _steps(generators))]


def _steps(generators: Iterable[_Generator]) -> Iterable[list[_Generator]]:
    steps: defaultdict[int, list[_Generator]] = defaultdict(list)
    # For each qubit: (gate's terms, first step open after it, the highest such step so far).
    histories: defaultdict[int, list[tuple[algebra.Sum, int, int]]] = defaultdict(list)
    for generator in generators:
        pulse()
        step = 0
        touched = [histories[place] for place in algebra.support(generator.terms)]
        for history in touched:
            for terms, opened, highest in reversed(history):
                if highest <= step:
                    break
                if opened > step and not algebra.commute(terms, generator.terms):
                    step = opened
        if generator.slope:
            steps[step].append(generator)
            step += 1
        for history in touched:
            last = history[-1] if history else ((), 0, 0)
            if last[:2] != (generator.terms, step):
                history.append((generator.terms, step, max(step, last[2])))
    return steps.values()


def _eigenvalues(generators: list[_Generator]) -> np.ndarray:
    pulse()
    scale = generators[0].slope  # Steps that differ only in scale share one diagonalisation.
    terms = (
        term
        for generator in generators
        for term in algebra.scaled(generator.terms, generator.slope / scale)
    )
    return np.sort(scale * algebra.eigenvalues(algebra.collected(terms)))


class _Reader:
    """Reads gates as the engine does, but keeps each generator whole."""

    def __init__(
        self, qubits: Sequence[cirq.Qid], x: sympy.Symbol, values: Mapping[str, float]
    ) -> None:
        self._x, self._values = x, values
        self._reader = reading.Reader(qubits, self._linear_form)

    def generators(self, operation: cirq.Operation) -> Iterator[_Generator]:
        try:
            for factor in self._reader.read(operation):
                if isinstance(factor, reading.Formula):
                    yield from self._formula(*factor)
                elif isinstance(factor, reading.Constant):
                    yield from self._constant(*factor)
                else:
                    yield from self._exponential(factor.terms, factor.control)
        except ValueError as error:
            names = parameter_names(operation)
            if not names or self._x.name in names or cirq.is_measurement(operation):
                raise ValueError(f"{describe(operation)} has no spectrum. {error}") from None
            yield from _opaque(sum(self._reader.masks[qubit] for qubit in operation.qubits))

    def _exponential(self, terms: WordForms, control: Control) -> Iterator[_Generator]:
        terms = reading.projected(terms, control)
        lines = [(f.get((0, 0), 0) + f.get(_OFFSET, 0), f.get(_SLOPE, 0)) for _, f in terms]
        words = [((x, z, 1j ** (x & z).bit_count()),) for (x, z), _ in terms]
        return self._evolution(words, np.reshape(lines, (-1, 2)))

    def _constant(
        self, matrix: np.ndarray, targets: list[int], control: Control
    ) -> Iterator[_Generator]:
        if len(targets) > reading.NARROW:
            yield from _opaque(sum(targets) | control.mask)
            return
        # The gate is 1 + projector (matrix - 1), and only the second part can fail to commute.
        change = matrix - np.eye(len(matrix))
        for half in change + change.conj().T, 1j * (change - change.conj().T):
            yield from self._exponential(reading.expanded(half, targets, ONE), control)

    def _formula(self, gate: ProductFormula, targets: list[int]) -> Iterator[_Generator]:
        places = [target.bit_length() - 1 for target in targets]
        generators = [algebra.from_words(terms, places) for terms in gate.generators]
        lines = gate.schedule @ np.reshape([self._line(p) for p in gate.parameters], (-1, 2))
        # A generator that is ever fixed counts as that in each step, even where its angle is zero.
        fixed = lines[..., 0].any(axis=0)
        for factor in gate.factors:
            moving = [generators[g] for g in factor if lines[:, g, 1].any()]
            others = [generators[g] for g in factor]
            if not all(itertools.starmap(algebra.commute, itertools.product(moving, others))):
                break
        else:
            for slopes in lines[..., 1].tolist():
                for g in itertools.chain(*gate.factors):
                    if slopes[g] or fixed[g]:
                        yield _Generator(generators[g], slopes[g])
            return
        for step, factor in itertools.product(lines, gate.factors):
            yield from self._evolution([generators[g] for g in factor], step[[*factor]])

    def _evolution(self, sums: Sequence[algebra.Sum], lines: np.ndarray) -> Iterator[_Generator]:
        """The generators of exp(-i sum_k (lines[k, 0] + lines[k, 1] x) sums[k])."""
        fixed, moving = (
            algebra.collected(itertools.chain(*map(algebra.scaled, sums, column)))
            for column in lines.T.tolist()
        )
        if not algebra.commute(fixed, moving):
            raise ValueError(
                f"Its {self._x} term does not commute with the rest of its exponent, so it is no "
                "finite Fourier series. Use splitting='gates'."
            )
        yield _Generator(fixed)
        if moving:
            yield _Generator(moving, 1.0)

    def _linear_form(self, expression: cirq.TParamVal) -> Form:
        offset, slope = self._line(expression)
        if cirq.is_parameterized(expression):
            return {_OFFSET: offset, _SLOPE: slope}
        return {(0, 0): offset}

    def _line(self, angle: cirq.TParamVal) -> tuple[float, float]:
        """(a, b) for an angle a + b x. Where a depends on other symbols, it is a generic number."""
        if not isinstance(angle, sympy.Expr):
            return float(angle), 0.0
        x = sympy.Symbol(self._x.name, real=True)
        known = {**self._values, x.name: x}
        angle = angle.xreplace({s: known[s.name] for s in angle.free_symbols if s.name in known})
        angle = sympy.sympify(angle, strict=True)
        slope = angle.diff(x).expand()
        if x in slope.free_symbols or angle.has(sympy.Piecewise):
            raise ValueError(f"The angle {angle} is not linear in {x}.")
        if unknown := sorted(map(str, slope.free_symbols)):
            raise ValueError(f"Its frequency depends on {unknown}: give them in values=.")
        generic = {s: zlib.crc32(s.name.encode()) / 2**32 for s in angle.free_symbols}
        return complex(angle.subs(generic | {x: 0})).real, complex(slope).real


def _opaque(mask: int) -> Iterator[_Generator]:
    """A fixed gate on these qubits that nothing on them commutes with."""
    for bit in bits(mask):
        yield from (_Generator(((bit, 0, 1),)), _Generator(((0, bit, 1),)))
