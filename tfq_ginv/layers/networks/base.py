"""The parts that every invariant network has."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable

import cirq
import numpy as np
import sympy

from tfq_ginv import ops
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.layers.frameworks import as_tensor, keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch
from tfq_ginv.spaces.uploads import Uploads


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The arguments of `InvariantNetwork` that shape it."""

    depth: int
    units: int
    hidden: int
    outputs: str


class Weights:
    """Makes a layer's classical weights. Each comes as a function that reads its value."""

    def __init__(self, new_weight: Callable[..., Tensor], seed: int | None) -> None:
        self._new_weight = new_weight
        self._seeds = itertools.repeat(None) if seed is None else itertools.count(seed + 1)

    def normal(self, name: str, shape: tuple[int, ...], spread: float) -> Callable[[], Tensor]:
        initializer = keras.initializers.RandomNormal(0.0, spread, next(self._seeds))
        weight = self._new_weight(name, shape, initializer)
        return lambda: as_tensor(weight)

    def dense(
        self, name: str, inputs: int, units: int, *, gain: float = 1.0, offset: float | None = 0.0
    ) -> Callable[[Tensor], Tensor]:
        """x W + b on the last axis. The bias starts with the spread `offset`; None has no bias."""
        kernel = self.normal(f"{name}_kernel", (inputs, units), gain / math.sqrt(inputs))
        bias = None if offset is None else self.normal(f"{name}_bias", (units,), offset)

        def apply(x: Tensor) -> Tensor:
            # With oneDNN, TensorFlow 2.18's einsum of "...j,jk" gives wrong numbers.
            rows = ops.reshape(x, (-1, inputs)) @ kernel()
            rows = rows if bias is None else rows + bias()
            return ops.reshape(rows, (-1, *x.shape[1:-1], units))

        return apply


class Network(abc.ABC):
    """data -> angles -> a circuit's readouts -> outputs, where each step is equivariant."""

    outputs_offered: tuple[str, ...]
    qubit_count: int

    @abc.abstractmethod
    def blueprint(self) -> Blueprint: ...

    @abc.abstractmethod
    def make_weights(self, weights: Weights) -> None: ...

    @abc.abstractmethod
    def angles(self, batch: Batch) -> Tensor:
        """The blueprint's features."""

    @abc.abstractmethod
    def outputs(self, readouts: Tensor, batch: Batch) -> Tensor: ...


def silu(x: Tensor) -> Tensor:
    """x sigmoid(x), in a form whose derivatives of every order are finite."""
    half = x / 2
    return half + half * ops.tanh(half)


def pair_mask(batch: Batch) -> Tensor:
    """[batch, n, n], 1 for two different sites of which neither is padding."""
    apart = ops.like(1 - np.eye(batch.mask.shape[1]), batch.mask)
    return batch.mask[:, :, None] * batch.mask[:, None] * apart


def shared_rotations(
    uploads: Uploads, words: list[str], weight: str, scale: float = 1.0
) -> list[cirq.Operation]:
    """exp(-i weight scale sum(words) / 2), with one trainable symbol; no gate without words."""
    if not words:
        return []
    gate = PauliEvolution(words, [scale / 2] * len(words), sympy.Symbol(weight))
    return [gate.on(*uploads.qubits)]


def pauli_sum(terms: Iterable[tuple[float, str, Iterable[cirq.Qid]]]) -> cirq.PauliSum:
    """From each term's coefficient, letters and qubits."""
    gates = {"X": cirq.X, "Y": cirq.Y, "Z": cirq.Z}
    return cirq.PauliSum.from_pauli_strings(
        [
            cirq.PauliString(
                qubit_pauli_map={
                    qubit: gates[letter]
                    for letter, qubit in zip(letters, qubits, strict=True)
                    if letter != "I"
                },
                coefficient=coefficient,
            )
            for coefficient, letters, qubits in terms
        ]
    )
