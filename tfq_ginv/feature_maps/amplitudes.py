"""Maps that write functions of x straight into the amplitudes."""

from collections.abc import Sequence

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from tfq_ginv.checks import positive_integer
from tfq_ginv.compilation.operations import resolve_parameters
from tfq_ginv.compilation.synthesis import state_circuit
from tfq_ginv.engine.jets.parts import along, inverse_norm, normalised, product
from tfq_ginv.feature_maps.base import FeatureMap, feature_symbols, through_normalization
from tfq_ginv.hamiltonians.subspace import require_solvable


class Amplitude(FeatureMap):
    """sum_j x_j |j> / |x|. Fewer than 2^n features are padded with zeros.

    >>> Amplitude(2, num_features=3).states([[3, 0, 4]]).real
    array([[0.6, 0. , 0.8, 0. ]])
    """

    def __init__(self, n: int, *, num_features: int | None = None) -> None:
        require_solvable(positive_integer(n, "n"))
        width = 2**n if num_features is None else positive_integer(num_features, "num_features")
        if width > 2**n:
            raise ValueError(f"{n} qubits hold {2**n} features, not {width}.")
        super().__init__(cirq.LineQubit.range(n), width)

    def check(self, x: ArrayLike) -> np.ndarray:
        x = super().check(x)
        if not (nonzero := x.any(axis=1)).all():
            raise ValueError(f"Row {nonzero.argmin()} of x is the zero vector, which has no state.")
        return x

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        """Rotations and fewer than 2^n CNOTs, for up to 16 qubits."""
        return state_circuit(self.states([self._point(x)])[0], self.qubits)

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        x = x / abs(x).max(axis=1, keepdims=True)  # Squares of extreme values would overflow.
        unit = x / np.linalg.norm(x, axis=1, keepdims=True)
        return np.pad(unit, [(0, 0), (0, 2**self.n - self.num_features)])

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        size = abs(x).max(axis=1, keepdims=True)
        return through_normalization(x / size, upstream.real[:, : self.num_features]) / size

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        unit = normalised(along(x, directions) / abs(x).max(axis=1, keepdims=True))
        return np.pad(unit, [(0, 0), (0, 0), (0, 2**self.n - self.num_features)])

    def jets_gradient(
        self, x: np.ndarray, directions: Sequence[np.ndarray], upstream: np.ndarray
    ) -> np.ndarray:
        """In one pass for all features: the last part of the gradient's own jet."""
        size = abs(x).max(axis=1, keepdims=True)
        jet, pull = along(x, directions) / size, upstream.real[::-1, :, : self.num_features]
        unit = normalised(jet)
        across = pull - product(unit, product(unit, pull).sum(axis=2, keepdims=True))
        return product(across, inverse_norm(jet))[-1] / size


class Chebyshev(FeatureMap):
    """|0> / sqrt(2) + sum_{k=1}^{2^n - 1} T_k(x) |k>, normalised, for -1 <= x <= 1.

    The states at the 2^n Chebyshev nodes are orthonormal. `circuit` adds exp(i k acos x) and
    exp(-i k acos x) as a linear combination of unitaries. It leaves the state on `qubits` when
    `ancilla`, its last qubit, is found in |0>, which happens with `success_probability(x)`.
    """

    circuit: cirq.Circuit

    def __init__(self, n: int) -> None:
        require_solvable(positive_integer(n, "n"))
        super().__init__(cirq.LineQubit.range(n), 1)
        self.ancilla = cirq.LineQubit(n)
        self.features = feature_symbols(1)
        half_turns = sympy.acos(self.features[0]) / np.pi
        places = list(enumerate(reversed(self.qubits)))
        self.circuit = cirq.Circuit(
            cirq.H.on_each(*self.qubits, self.ancilla),
            [cirq.Z(qubit) ** (2**j * half_turns) for j, qubit in places],
            [cirq.CZ(qubit, self.ancilla) ** (-2 * 2**j * half_turns) for j, qubit in places],
            cirq.H(self.ancilla),
            cirq.ry(np.pi / 2).on(self.ancilla).controlled_by(*self.qubits, control_values=[0] * n),
        )

    def check(self, x: ArrayLike) -> np.ndarray:
        x = super().check(x)
        if len(outside := x[abs(x) > 1]):
            raise ValueError(f"x = {outside[0]} is outside the Chebyshev map's domain [-1, 1].")
        return x

    def success_probability(self, x: ArrayLike) -> np.ndarray:
        """The probability of finding the ancilla in |0>, [batch]. At the nodes it is 1/2."""
        return 0.5 / self.states(x)[:, 0].real ** 2 / 2**self.n

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        """The circuit on `qubits` and `ancilla`, to be post-selected."""
        return resolve_parameters(self.circuit, {self.features[0]: self._point(x)[0]})

    def _polynomials(self, x: np.ndarray) -> np.ndarray:
        values = np.cos(np.arange(2**self.n) * np.arccos(x))
        values[:, 0] = np.sqrt(0.5)
        return values

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        values = self._polynomials(x)
        return values / np.linalg.norm(values, axis=1, keepdims=True)

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        # k sin(k t) / sin(t), written so that it holds at x = 1 and x = -1 too.
        k, turns = np.arange(2**self.n), np.arccos(abs(x)) / np.pi
        slopes = k**2 * np.sinc(k * turns) / np.sinc(turns) * np.where(x < 0, -1.0, 1.0) ** (k + 1)
        return (through_normalization(self._polynomials(x), upstream.real) * slopes).sum(axis=1)

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        one = along(np.ones(x.shape), [0 * x] * len(directions))
        values = np.concatenate([one, along(x, directions)], axis=2)
        for _ in range(self.n):
            # T_{m+j} = 2 T_m T_j - T_{m-j} doubles the degree m.
            higher = 2 * product(values[..., -1:], values[..., 1:]) - values[..., -2::-1]
            values = np.concatenate([values, higher], axis=2)
        values[..., 0] *= np.sqrt(0.5)
        return normalised(values[..., :-1])
