"""Maps that turn each qubit by an angle linear in x."""

from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.checks import one_of, positive_integer
from tfq_ginv.circuits import hardware_efficient
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.feature_maps.base import CircuitMap, feature_symbols

_ROTATIONS = {"X": cirq.rx, "Y": cirq.ry, "Z": cirq.rz}


class Rotation(CircuitMap):
    """exp(-i scale x P / 2) on each qubit, Eq. 1 of Umeano and Kyriienko (arXiv:2404.07174).

    Args:
        n: The number of qubits.
        axis: P, one of "X", "Y" and "Z". For "Z" the qubits start in the plus state.
        scale: One number, or one for each qubit.
        num_features: Qubit j reads feature j mod num_features.
    """

    def __init__(
        self,
        n: int,
        axis: str = "Y",
        scale: float | Sequence[float] = 1.0,
        *,
        num_features: int = 1,
    ) -> None:
        qubits = cirq.LineQubit.range(positive_integer(n, "n"))
        one_of(axis, "axis", _ROTATIONS)
        if np.shape(scale) not in ((), (n,)) or not np.isfinite(scale).all():
            raise ValueError(f"scale must be 1 or {n} finite numbers, but is {scale!r}.")
        if positive_integer(num_features, "num_features") > n:
            raise ValueError(f"{n} qubits cannot read {num_features} features.")
        self.axis, self.scale = axis, np.full(n, scale, float).tolist()
        features = feature_symbols(num_features)
        self._turns = cirq.Moment(
            _ROTATIONS[axis](self.scale[j] * features[j % num_features]).on(qubit)
            for j, qubit in enumerate(qubits)
        )
        start = cirq.H.on_each(qubits) if axis == "Z" else []
        super().__init__(cirq.Circuit(start, self._turns), features)


class Tower(Rotation):
    """exp(-i j x P) on qubit j = 1..N, with no half, so that the gaps reach N (N + 1).

    With several features, each has its own tower on every num_features-th qubit.
    """

    def __init__(self, n: int, axis: str = "Y", *, num_features: int = 1) -> None:
        places = np.arange(positive_integer(n, "n"))
        scale = 2 * (places // positive_integer(num_features, "num_features") + 1)
        super().__init__(n, axis, scale.tolist(), num_features=num_features)


class Reuploading(CircuitMap):
    """`depth` times a `Rotation` map and then a trainable hardware-efficient layer.

    The weights start uniform in (-pi, pi), drawn with `seed`.
    """

    def __init__(
        self,
        n: int,
        depth: int = 2,
        axis: str = "X",
        *,
        num_features: int = 1,
        seed: int = 0,
    ) -> None:
        self.depth, self.axis = positive_integer(depth, "depth"), axis
        self.seed = positive_integer(seed, "seed", or_zero=True)
        upload = Rotation(n, axis, num_features=num_features)
        circuit = upload.circuit[:-1]
        for layer in range(depth):
            circuit += cirq.Circuit(upload._turns)
            circuit += hardware_efficient(n, 1, prefix=f"upload{layer}")
        names = sorted(parameter_names(circuit) - set(map(str, upload.features)))
        values = np.random.default_rng(seed).uniform(-np.pi, np.pi, len(names))
        super().__init__(circuit, upload.features, dict(zip(names, values, strict=True)))


class Phase(CircuitMap):
    """A phase of 2 pi x / 2^j on qubit j = 1..N of the plus state, then the inverse QFT.

    An integer x becomes the basis state |x mod 2^N>. The 2^N frequencies are not degenerate.
    `fourier=False` leaves out the transform.
    """

    def __init__(self, n: int, *, fourier: bool = True) -> None:
        qubits = cirq.LineQubit.range(positive_integer(n, "n"))
        self.fourier = bool(fourier)
        (x,) = feature_symbols(1)
        circuit = cirq.Circuit(
            cirq.H.on_each(qubits),
            [cirq.Z(qubit) ** (x / 2**j) for j, qubit in enumerate(qubits)],
            cirq.inverse(cirq.decompose_once(cirq.qft(*qubits))) if fourier else [],
        )
        super().__init__(circuit, [x])
