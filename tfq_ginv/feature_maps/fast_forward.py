"""The ground state in one rotation: Appendix A of Umeano and Kyriienko (arXiv:2404.07174)."""

import itertools
from collections.abc import Sequence

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import limits
from tfq_ginv.checks import optional_positive_integer
from tfq_ginv.engine.jets.parts import elementwise, normalised, product
from tfq_ginv.feature_maps.base import FeatureMap, as_family, through_normalization
from tfq_ginv.feature_maps.ground_states import GroundState
from tfq_ginv.gates import ProductFormula
from tfq_ginv.hamiltonians import Family
from tfq_ginv.paulis.strings import Spelled, to_pauli_sum
from tfq_ginv.progress import pulse

_NEGLIGIBLE = 1e-13


class FastForward(FeatureMap):
    """exp(-i pi G(x) / 2) |0...0>|0>, with G(x) = |psi(x), 1><0...0, 0| + its adjoint.

    The rotation ends in -i |psi(x)>|1>, where the last qubit is `ancilla`. `states` gives the
    other qubits once the ancilla is found in |1>, without the -i. Matrices and the Trotter form
    are for up to 11 qubits; Pauli words, of which there are up to 2 * 4^n, for up to 7.

    Args:
        source: A family, whose ground state is psi(x), or any feature map.
        steps: None for the exact rotation of Eq. 8, or the number of Trotter steps in Eq. 9.
    """

    def __init__(self, source: Family | FeatureMap, steps: int | None = None) -> None:
        self.source = source if isinstance(source, FeatureMap) else GroundState(as_family(source))
        super().__init__(self.source.qubits, self.source.num_features)
        self.steps = optional_positive_integer(steps, "steps")
        if steps is not None:
            self._require_at_most(limits.FAST_FORWARD_QUBITS)
        last = self.qubits[-1]
        self.ancilla = last + 1 if isinstance(last, cirq.LineQubit) else cirq.NamedQubit("~ancilla")

    def generator(self, x: ArrayLike) -> np.ndarray:
        """G(x) at one point, as a matrix on (*qubits, ancilla)."""
        self._require_at_most(limits.FAST_FORWARD_QUBITS)
        target = np.kron(self._target(x), [0, 1])
        matrix = np.zeros((len(target), len(target)), complex)
        matrix[:, 0], matrix[0] = target, target.conj()
        return matrix

    def unitary(self, x: ArrayLike, angle: float = np.pi / 2) -> np.ndarray:
        """exp(-i angle G(x)) = 1 - G^2 + cos(angle) G^2 - i sin(angle) G, Eq. 8."""
        generator = self.generator(x)
        square = generator[:, :1] * generator[:1]
        square[0, 0] = 1
        return np.eye(len(square)) + (np.cos(angle) - 1) * square - 1j * np.sin(angle) * generator

    def pauli_decomposition(self, x: ArrayLike) -> cirq.PauliSum:
        """G(x) = sum_k phi_k(x) P_k."""
        return to_pauli_sum(itertools.chain(*self._groups(x)), (*self.qubits, self.ancilla))

    def commuting_groups(self, x: ArrayLike) -> list[cirq.PauliSum]:
        """G(x) as at most 2 * 2^n sums of commuting words, in the order that Eq. 9 applies them.

        A group holds the words that flip the same qubits and are all real, or all imaginary.
        """
        return [to_pauli_sum(terms, (*self.qubits, self.ancilla)) for terms in self._groups(x)]

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        """Eq. 9 on (*qubits, ancilla), or without `steps` one matrix gate for Eq. 8."""
        if self.steps is None:
            gate: cirq.Gate = cirq.MatrixGate(self.unitary(x), name="FastForward")
        else:
            groups = self._groups(x)
            schedule = np.full((self.steps, len(groups), 1), np.pi / 2 / self.steps)
            gate = ProductFormula(groups, [[k] for k in range(len(groups))], schedule, [1.0])
        return cirq.Circuit(gate.on(*self.qubits, self.ancilla))

    def success_probability(self, x: ArrayLike) -> np.ndarray:
        """The probability of finding the ancilla in |1>, [batch]. Without `steps` it is 1."""
        targets = self.source.states(x)
        return (abs(targets if self.steps is None else self._rotated(targets)[1]) ** 2).sum(axis=1)

    def check(self, x: ArrayLike) -> np.ndarray:
        return self.source.check(x)

    @property
    def chunk_size(self) -> int:
        # The Trotter form loops over amplitudes, at much the same cost for any number of points.
        return self.source.chunk_size if self.steps is None else super().chunk_size

    def _target(self, x: ArrayLike) -> np.ndarray:
        return self.source.states([self._point(x)])[0]

    def _groups(self, x: ArrayLike) -> list[Spelled]:
        self._require_at_most(limits.FAST_FORWARD_WORD_QUBITS)
        target = self._target(x)
        groups: list[Spelled] = []
        for flips, amplitude in enumerate(target):
            letters = ["XY" if bit == "1" else "IZ" for bit in f"{flips:0{self.n}b}1"]
            words = list(map("".join, itertools.product(*letters)))
            for parity, part in enumerate([amplitude.real, amplitude.imag]):
                if abs(part) > _NEGLIGIBLE:
                    groups.append(
                        tuple(
                            (word, (-1) ** (word.count("Y") // 2) * part / len(target))
                            for word in words
                            if word.count("Y") % 2 == parity
                        )
                    )
        return groups

    def _turns(self, targets: np.ndarray) -> list[tuple[int, complex, np.ndarray]]:
        """One Trotter step. Group j turns |0...0, 0> towards phase |j, 1> by an angle."""
        angles = targets.T * np.pi / 2 / (self.steps or 1)
        return [
            (j, phase, part)
            for j, angle in enumerate(angles)
            for phase, part in ((1, angle.real), (1j, angle.imag))
        ]

    def _rotated(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After Eq. 9: the amplitude of |0...0, 0>, and i times those of each |j, 1>."""
        origin, reached = np.ones(len(targets), complex), np.zeros_like(targets)
        for j, phase, angle in self._turns(targets) * (self.steps or 1):
            origin, reached[:, j] = _turned(origin, reached[:, j], phase, angle)
            pulse()
        return origin, reached

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        targets = self.source.states(x)
        if self.steps is None:
            return targets
        _, reached = self._rotated(targets)
        return reached / np.linalg.norm(reached, axis=1, keepdims=True)

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        if self.steps is None:
            return self.source.gradient(x, upstream)
        targets = self.source.states(x)
        origin, reached = self._rotated(targets)
        origin_pull, pull = np.zeros_like(origin), through_normalization(reached, upstream)
        target_pull = np.zeros_like(targets)
        for j, phase, angle in self._turns(targets)[::-1] * self.steps:
            slope = (
                pull[:, j].conj() * phase * origin - origin_pull.conj() * reached[:, j] / phase
            ).real
            target_pull[:, j] += phase * slope * np.pi / 2 / self.steps
            origin, reached[:, j] = _turned(origin, reached[:, j], phase, -angle)
            origin_pull, pull[:, j] = _turned(origin_pull, pull[:, j], phase, -angle)
            pulse()
        return self.source.gradient(x, target_pull)

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        targets = self.source.jets(x, directions)
        if self.steps is None:
            return targets
        turns = [(j, phase, _phasor(angle.T)) for j, phase, angle in self._turns(targets)]
        origin, reached = np.zeros(targets.shape[:2], complex), np.zeros_like(targets)
        origin[0] = 1
        for j, phase, turn in turns * self.steps:
            cos, sin, other = turn.real, turn.imag, reached[..., j].copy()
            reached[..., j] = product(cos, other) + product(sin, origin) * phase
            origin = product(cos, origin) - product(sin, other) / phase
            pulse()
        return normalised(reached)

    def _require_at_most(self, limit: int) -> None:
        limits.require_at_most(self.n, limit, "qubits")


def _turned(
    origin: np.ndarray, other: np.ndarray, phase: complex, angle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * origin - sin * other / phase, cos * other + sin * phase * origin


def _phasor(angle: np.ndarray) -> np.ndarray:
    """exp(i angle), for a jet."""
    return elementwise(lambda order: 1j**order * np.exp(1j * angle[0]), angle)
