"""Gates whose angles are a layer's features."""

from collections.abc import Iterable, Sequence

import cirq
import sympy

from tfq_ginv.gates import PauliEvolution


class Uploads:
    """Makes rotations on n line qubits, and gives each the next feature as its angle.

    Attributes:
        features: The names of the features so far, in column order.
    """

    def __init__(self, n: int) -> None:
        self.qubits = tuple(cirq.LineQubit.range(n))
        self.features: list[str] = []

    def word(self, letters: str, places: Iterable[int]) -> str:
        """The Pauli word with `letters` on the qubits `places`."""
        word = ["I"] * len(self.qubits)
        for letter, place in zip(letters, places, strict=True):
            word[place] = letter
        return "".join(word)

    def rotations(self, words: Sequence[str]) -> list[cirq.Operation]:
        """exp(-i sum_k x_k words[k] / 2) with new features x_k; no gate if there is no word."""
        first = len(self.features)
        names = [f"x_{first + k}" for k in range(len(words))]
        self.features += names
        if not words:
            return []
        return [PauliEvolution(words, map(sympy.Symbol, names), 0.5).on(*self.qubits)]
