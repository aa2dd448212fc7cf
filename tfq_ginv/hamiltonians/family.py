"""A Hamiltonian that depends linearly on features."""

from collections.abc import Sequence

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv.paulis.strings import Spelled, as_pauli_sum, spelled_out, to_pauli_sum

_SHOWN = 4


@cirq.value_equality
class Family:
    """H(x) = fixed + sum_i x_i terms[i].

    Args:
        fixed: A Hermitian Pauli sum, or 0.
        terms: One Hermitian Pauli sum for each feature. A single sum means one feature.
        qubits: By default those that the sums act on. They are sorted.

    >>> a, b = cirq.LineQubit.range(2)
    >>> family = Family(cirq.Z(a) * cirq.Z(b), cirq.X(a) + cirq.X(b))
    >>> family(0.5) == cirq.Z(a) * cirq.Z(b) + 0.5 * (cirq.X(a) + cirq.X(b))
    True
    """

    def __init__(
        self,
        fixed: cirq.PauliSumLike,
        terms: cirq.PauliSumLike | Sequence[cirq.PauliSumLike],
        qubits: Sequence[cirq.Qid] | None = None,
    ) -> None:
        varying = list(terms) if isinstance(terms, Sequence) else [terms]
        if not varying:
            raise ValueError("terms is empty: a family needs one Pauli sum for each feature.")
        named = {"fixed": fixed} | {f"terms[{i}]": term for i, term in enumerate(varying)}
        if qubits is None:
            qubits = [q for name, part in named.items() for q in as_pauli_sum(part, name).qubits]
        self.qubits = tuple(sorted(set(qubits)))
        if not self.qubits:
            raise ValueError("The Hamiltonian acts on no qubit.")
        self.operators = tuple(spelled_out(part, self.qubits, name) for name, part in named.items())

    @property
    def n(self) -> int:
        return len(self.qubits)

    @property
    def num_features(self) -> int:
        return len(self.operators) - 1

    @property
    def fixed(self) -> cirq.PauliSum:
        return to_pauli_sum(self.operators[0], self.qubits)

    @property
    def terms(self) -> list[cirq.PauliSum]:
        return [to_pauli_sum(terms, self.qubits) for terms in self.operators[1:]]

    def __call__(self, x: ArrayLike) -> cirq.PauliSum:
        """H(x) at one point."""
        point = np.atleast_1d(x)
        if point.shape != (self.num_features,) or np.iscomplexobj(point):
            raise ValueError(f"x must be {self.num_features} real numbers, but is {x!r}.")
        return sum(
            (float(value) * term for value, term in zip(point, self.terms, strict=True)), self.fixed
        )

    def _value_equality_values_(self) -> tuple[tuple[cirq.Qid, ...], tuple[Spelled, ...]]:
        return self.qubits, self.operators

    def _json_dict_(self) -> dict[str, object]:
        return {"fixed": self.fixed, "terms": self.terms, "qubits": self.qubits}

    def __repr__(self) -> str:
        return f"<Family on {self.n} qubits: {self._formula('{}{}', ' x{} ({})', '...')}>"

    def _repr_latex_(self) -> str:
        formula = self._formula("{}_{{{}}}", r" x_{{{}}} \left({}\right)", r"\dots")
        return f"$H(x) = {formula}$"

    def _formula(self, letter: str, product: str, dots: str) -> str:
        """The sums, with qubits by their index. Of each kind of word only the first few show."""
        fixed, *varying = (_spelled(terms, letter, dots) for terms in self.operators)
        return " +".join([fixed, *(product.format(i, part) for i, part in enumerate(varying))])


def _spelled(terms: Spelled, letter: str, dots: str) -> str:
    kinds: dict[str, list[str]] = {}
    for word, coefficient in sorted(terms, reverse=True):
        factors = [letter.format(pauli, j) for j, pauli in enumerate(word) if pauli != "I"]
        size = [f"{abs(coefficient):.4g}"] if abs(coefficient) != 1 or not factors else []
        sign = "-" if coefficient < 0 else "+"
        kinds.setdefault(word.replace("I", ""), []).append(" ".join([sign, *size, *factors]))

    def shortened(parts: list[str]) -> str:
        return " ".join(parts if len(parts) <= _SHOWN else [*parts[: _SHOWN - 1], f"+ {dots}"])

    return shortened([*map(shortened, kinds.values())]).removeprefix("+ ") or "0"
