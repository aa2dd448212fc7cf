"""Reads a circuit as fixed gates between steps exp(-i x G), as in Eq. 5 of arXiv:2404.07174."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.analysis import pauli_algebra as algebra
from tfq_ginv.feature_maps.preparation import walsh_hadamard
from tfq_ginv.gates import PauliEvolution, ProductFormula

_MAX_EXPANDED_QUBITS = 4
_DIAGONAL_GATES = (cirq.DiagonalGate, cirq.TwoQubitDiagonalGate, cirq.ThreeQubitDiagonalGate)


class _Block(NamedTuple):
    """exp(-i slope x terms). With no slope, a fixed gate that commutes with all that terms does."""

    terms: algebra.Sum
    slope: float = 0.0


def step_eigenvalues(
    circuit: cirq.AbstractCircuit, x: sympy.Symbol, values: Mapping[str, float]
) -> list[np.ndarray]:
    """The distinct eigenvalues of each step's generator.

    A gate that depends on x joins the earliest step that it can commute its way back to, so the
    steps do not depend on how the circuit is packed into moments.
    """
    reader = _Reader(sorted(circuit.all_qubits()), x, values)
    steps: defaultdict[int, list[_Block]] = defaultdict(list)
    # For each qubit: (gate's terms, first step open after it, the highest such step so far).
    histories: defaultdict[int, list[tuple[algebra.Sum, int, int]]] = defaultdict(list)
    for block in itertools.chain.from_iterable(map(reader.blocks, circuit.all_operations())):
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
    return [_eigenvalues(blocks) for blocks in steps.values()]


def _eigenvalues(blocks: list[_Block]) -> np.ndarray:
    scale = blocks[0].slope  # Steps that differ only in scale share one diagonalisation.
    terms = (term for block in blocks for term in algebra.scaled(block.terms, block.slope / scale))
    return np.sort(scale * algebra.eigenvalues(algebra.collected(terms)))


class _Reader:
    def __init__(
        self, qubits: Sequence[cirq.Qid], x: sympy.Symbol, values: Mapping[str, float]
    ) -> None:
        self._places = {qubit: place for place, qubit in enumerate(qubits)}
        self._x, self._values = x, values

    def blocks(self, operation: cirq.Operation) -> Iterator[_Block]:
        operation, gate = operation.untagged, operation.gate
        places = [self._places[qubit] for qubit in operation.qubits]
        if isinstance(gate, ProductFormula):
            yield from self._formula(gate, places)
        elif isinstance(gate, PauliEvolution):
            words = [algebra.from_words([(word, 1)], places) for word in gate.words]
            lines = [self._line(gate.time * weight, gate) for weight in gate.coefficients]
            yield from self._evolution(words, np.array(lines), gate)
        elif isinstance(gate, _DIAGONAL_GATES):
            # Not by decomposition: Cirq's is wrong for three qubits that are out of order.
            patterns = itertools.product("IZ", repeat=len(places))
            words = [algebra.from_words([("".join(word), 1)], places) for word in patterns]
            lines = [self._line(angle, gate) for angle in gate.diag_angles_radians]
            yield from self._evolution(words, -walsh_hadamard(np.array(lines)) / len(words), gate)
        elif (
            isinstance(gate, cirq.EigenGate)
            and len(places) <= _MAX_EXPANDED_QUBITS
            and not cirq.is_parameterized(getattr(gate, "phase_exponent", 0))
        ):
            components = gate._eigen_components()
            generator = sum(-np.pi * (shift + gate.global_shift) * p for shift, p in components)
            yield _Block(
                _expanded(np.asarray(generator), places), self._line(gate.exponent, gate)[1]
            )
        elif isinstance(gate, cirq.GlobalPhaseGate):
            phase = sympy.sympify(gate.coefficient, strict=True)
            angle = sympy.I * sympy.expand_log(sympy.log(phase), force=True)
            yield _Block(((0, 0, 1),), self._line(angle, gate)[1])
        elif cirq.is_measurement(operation) or not (
            cirq.is_parameterized(operation) or cirq.has_unitary(operation)
        ):
            raise ValueError(f"{operation} is not unitary, so the circuit has no spectrum.")
        elif isinstance(operation, cirq.ControlledOperation):
            projector = self._projector(operation)
            for terms, slope in self.blocks(operation.sub_operation):
                product = itertools.starmap(algebra.times, itertools.product(projector, terms))
                yield _Block(algebra.collected(product), slope)
        elif isinstance(gate, cirq.PauliStringPhasorGate):
            word = gate.dense_pauli_string
            letters = "".join("IXYZ"[code] for code in word.pauli_mask)
            plus, minus = gate.exponent_pos, gate.exponent_neg
            angles = [-np.pi * (plus + minus) / 2, -np.pi * (plus - minus) / 2]
            evolution = PauliEvolution(["I" * len(letters), letters], angles)
            yield from self.blocks(evolution.on(*operation.qubits))
        elif len(places) <= _MAX_EXPANDED_QUBITS and cirq.has_unitary(operation):
            yield _Block(_expanded(cirq.unitary(operation), places))
        elif (parts := cirq.decompose_once(operation, None)) is not None:
            for part in parts:
                yield from self.blocks(part)
        elif self._x.name in cirq.parameter_names(operation):
            raise ValueError(f"No spectrum can be found: {operation} has no known generator.")
        else:
            for place, letter in itertools.product(places, "XZ"):
                yield _Block(algebra.from_words([(letter, 1)], [place]))

    def _formula(self, gate: ProductFormula, places: list[int]) -> Iterator[_Block]:
        generators = [algebra.from_words(terms, places) for terms in gate.generators]
        lines = gate.schedule @ np.reshape([self._line(p, gate) for p in gate.parameters], (-1, 2))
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
            yield from self._evolution([generators[g] for g in factor], step[[*factor]], gate)

    def _evolution(self, sums: list[algebra.Sum], lines: np.ndarray, gate: Any) -> Iterator[_Block]:
        """The blocks of exp(-i sum_k (lines[k, 0] + lines[k, 1] x) sums[k])."""
        fixed, moving = (
            algebra.collected(itertools.chain(*map(algebra.scaled, sums, column)))
            for column in lines.T.tolist()
        )
        if not algebra.commute(fixed, moving):
            raise ValueError(
                f"{gate} has no spectrum: its {self._x} term does not commute with the rest of "
                "its exponent, so it is no finite Fourier series. Use splitting='gates'."
            )
        yield _Block(fixed)
        if moving:
            yield _Block(moving, 1.0)

    def _line(self, angle: Any, gate: Any) -> tuple[float, float]:
        """(a, b) for an angle a + b x. Where a depends on other symbols, it is a generic number."""
        if not isinstance(angle, sympy.Expr):
            return float(angle), 0.0
        x = sympy.Symbol(self._x.name, real=True)
        known = {**self._values, x.name: x}
        angle = angle.xreplace({s: known[s.name] for s in angle.free_symbols if s.name in known})
        angle = sympy.sympify(angle, strict=True)
        slope = angle.diff(x).expand()
        if x in slope.free_symbols or angle.has(sympy.Piecewise):
            raise ValueError(f"{gate} has no spectrum: the angle {angle} is not linear in {x}.")
        if unknown := sorted(map(str, slope.free_symbols)):
            raise ValueError(f"The spectrum depends on {unknown}: give them in values=.")
        generic = {s: zlib.crc32(s.name.encode()) / 2**32 for s in angle.free_symbols}
        return complex(angle.subs(generic | {x: 0})).real, complex(slope).real

    def _projector(self, operation: cirq.ControlledOperation) -> algebra.Sum:
        places = [self._places[qubit] for qubit in operation.controls]
        patterns = list(operation.control_values.expand())
        return algebra.from_words(
            (
                ("".join("IZ"[z] for z in word), (-1) ** np.dot(word, pattern) / 2 ** len(places))
                for word in itertools.product((0, 1), repeat=len(places))
                for pattern in patterns
            ),
            places,
        )


def _expanded(matrix: np.ndarray, places: list[int]) -> algebra.Sum:
    basis = cirq.kron_bases(cirq.PAULI_BASIS, repeat=len(places))
    expansion = cirq.expand_matrix_in_orthogonal_basis(matrix, basis)
    return algebra.from_words(((word, complex(c)) for word, c in expansion.items()), places)
