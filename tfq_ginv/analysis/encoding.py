"""Reads a circuit as fixed gates between steps exp(-i x G), as in Eq. 5 of arXiv:2404.07174."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv import paulis
from tfq_ginv.compilation.expressions import Expressions, Form
from tfq_ginv.compilation.lowering import Lowering, Terms, describe, projected
from tfq_ginv.gates import PauliEvolution, ProductFormula
from tfq_ginv.paulis import Word, bits
from tfq_ginv.paulis import spectra as algebra
from tfq_ginv.paulis.dense import walsh_hadamard
from tfq_ginv.progress import pulse, task

_MAX_EXPANDED_QUBITS = 4
_DIAGONAL_GATES = (cirq.DiagonalGate, cirq.TwoQubitDiagonalGate, cirq.ThreeQubitDiagonalGate)
_OFFSET, _SLOPE = (0, 1), (0, 2)  # In a form, beside the constant at (0, 0).


class _Block(NamedTuple):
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
        blocks = itertools.chain.from_iterable(map(reader.blocks, circuit.all_operations()))
        return [*map(_eigenvalues, _steps(blocks))]


def _steps(blocks: Iterable[_Block]) -> Iterable[list[_Block]]:
    steps: defaultdict[int, list[_Block]] = defaultdict(list)
    # For each qubit: (gate's terms, first step open after it, the highest such step so far).
    histories: defaultdict[int, list[tuple[algebra.Sum, int, int]]] = defaultdict(list)
    for block in blocks:
        pulse()
        step = 0
        touched = [histories[place] for place in algebra.support(block.terms)]
        for history in touched:
            for terms, opened, highest in reversed(history):
                if highest <= step:
                    break
                if opened > step and not algebra.commute(terms, block.terms):
                    step = opened
        if block.slope:
            steps[step].append(block)
            step += 1
        for history in touched:
            last = history[-1] if history else ((), 0, 0)
            if last[:2] != (block.terms, step):
                history.append((block.terms, step, max(step, last[2])))
    return steps.values()


def _eigenvalues(blocks: list[_Block]) -> np.ndarray:
    pulse()
    scale = blocks[0].slope  # Steps that differ only in scale share one diagonalisation.
    terms = (term for block in blocks for term in algebra.scaled(block.terms, block.slope / scale))
    return np.sort(scale * algebra.eigenvalues(algebra.collected(terms)))


class _Reader(Lowering):
    """The engine's reading of gates, stopped at whole generators, before it splits them up."""

    def __init__(
        self, qubits: Sequence[cirq.Qid], x: sympy.Symbol, values: Mapping[str, float]
    ) -> None:
        super().__init__(qubits, Expressions([]))
        self._x, self._values, self._form = x, values, self._linear_form

    def blocks(self, operation: cirq.Operation) -> Iterator[Any]:
        try:
            yield from self._lower(operation.untagged)
        except ValueError as error:
            names = cirq.parameter_names(operation)
            if not names or self._x.name in names or cirq.is_measurement(operation):
                raise ValueError(f"{describe(operation)} has no spectrum. {error}") from None
            yield from _opaque(sum(self.masks[qubit] for qubit in operation.qubits))

    def _lower(self, operation: cirq.Operation, control: Word = (0, 0)) -> Iterator[Any]:
        gate, targets = operation.gate, [self.masks[qubit] for qubit in operation.qubits]
        if isinstance(gate, ProductFormula) and not control[0]:
            return self._formula(gate, [target.bit_length() - 1 for target in targets])
        if isinstance(gate, _DIAGONAL_GATES):
            # Its decomposition has CNOTs between the phases, which would split one step into many.
            lines = walsh_hadamard(np.array([*map(self._line, gate.diag_angles_radians)]))
            terms = [
                ((0, paulis.spread(z, targets)), {_OFFSET: offset, _SLOPE: slope})
                for z, (offset, slope) in enumerate((-lines / len(lines)).tolist())
            ]
            return self._exponential(terms, control)
        if isinstance(gate, PauliEvolution):
            return self._exponential(self._generator(gate, targets) or [], control)
        return super()._lower(operation, control)

    def _exponential(self, terms: Terms, control: Word) -> Iterator[Any]:
        terms = projected(terms, control)
        lines = [(f.get((0, 0), 0) + f.get(_OFFSET, 0), f.get(_SLOPE, 0)) for _, f in terms]
        words = [((x, z, 1j ** (x & z).bit_count()),) for (x, z), _ in terms]
        return self._evolution(words, np.reshape(lines, (-1, 2)))

    def _matrix(self, matrix: np.ndarray, targets: list[int], control: Word) -> Iterator[Any]:
        if len(targets) > _MAX_EXPANDED_QUBITS:
            yield from _opaque(sum(targets) | control[0])
            return
        # The gate is 1 + projector (matrix - 1), and only the second part can fail to commute.
        change = matrix - np.eye(len(matrix))
        for half in change + change.conj().T, 1j * (change - change.conj().T):
            terms = self._placed(paulis.expansion(half), targets, {(0, 0): 1.0})
            yield from self._exponential(terms, control)

    def _formula(self, gate: ProductFormula, places: list[int]) -> Iterator[_Block]:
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
                        yield _Block(generators[g], slopes[g])
            return
        for step, factor in itertools.product(lines, gate.factors):
            yield from self._evolution([generators[g] for g in factor], step[[*factor]])

    def _evolution(self, sums: Sequence[algebra.Sum], lines: np.ndarray) -> Iterator[_Block]:
        """The blocks of exp(-i sum_k (lines[k, 0] + lines[k, 1] x) sums[k])."""
        fixed, moving = (
            algebra.collected(itertools.chain(*map(algebra.scaled, sums, column)))
            for column in lines.T.tolist()
        )
        if not algebra.commute(fixed, moving):
            raise ValueError(
                f"Its {self._x} term does not commute with the rest of its exponent, so it is no "
                "finite Fourier series. Use splitting='gates'."
            )
        yield _Block(fixed)
        if moving:
            yield _Block(moving, 1.0)

    def _linear_form(self, expression: Any) -> Form:
        offset, slope = self._line(expression)
        if cirq.is_parameterized(expression):
            return {_OFFSET: offset, _SLOPE: slope}
        return {(0, 0): offset}

    def _line(self, angle: Any) -> tuple[float, float]:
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


def _opaque(mask: int) -> Iterator[_Block]:
    """A fixed gate on these qubits that nothing on them commutes with."""
    for bit in bits(mask):
        yield from (_Block(((bit, 0, 1),)), _Block(((0, bit, 1),)))
