"""Layers that run a circuit of the user's."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import cirq
import sympy

from tfq_ginv.checks import positive_integer
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine.program import symbol_names
from tfq_ginv.layers.arguments import Backend, Readout, as_readout, used_qubits
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed, OperatorFeed
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables import Probabilities
from tfq_ginv.values import detached

Features: TypeAlias = Sequence[sympy.Symbol | str] | sympy.Symbol | str


class CircuitLayer(QuantumLayer):
    """A layer whose circuit is known at once. Without a readout it outputs the state."""

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout | None,
        features: Features,
        *,
        data_symbols: Features = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.readout = None if readout is None else as_readout(readout)
        used = used_qubits(circuit, self.readout)
        self._circuit = detached(circuit)
        self.features = symbol_names(features)
        self.data_symbols = tuple(dict.fromkeys(symbol_names(data_symbols)))
        known = {*parameter_names(self._circuit), *self.data_symbols}
        if unknown := sorted(set(self.features) - known):
            raise ValueError(f"Unknown symbols {unknown} in `features`: the circuit has none such.")
        self.qubits = tuple(used if self.qubits is None else self.qubits)
        self.feed = Feed(len(self.features))
        self.set_size(len(self.qubits))
        self._connect(self._options)

    def blueprint_for(self, n: int) -> Blueprint:
        parts = self.register_for(n), self._circuit, self.readout, tuple(self.features)
        return Blueprint(*parts, data_symbols=tuple(self.data_symbols))


class PQC(CircuitLayer):
    """Expectations after a parameterised circuit: Tr[U rho U^dagger O_k], [batch, readouts].

    Args:
        circuit: U, any circuit, with or without channels, measurements and classical controls.
            Its angles may be sympy expressions.
        readout: The O_k: a Pauli sum, Cirq's projectors, a Hermitian matrix or an observable, or a
            list of them.
        features: The symbols that are read from the input's columns, with rho = |0...0>. Without
            them the input is quantum data; for both, pass [quantum_data, features]. Every other
            symbol is a trainable weight, at first uniform in [0, 2 pi).
        **kwargs: See `QuantumLayer`, also for `backend`, `repetitions` and `noise`. And
            `data_symbols`, the symbols that circuits given as data may hold. Like those of
            `circuit`, each is a weight unless it is among `features`.

    >>> q, (x, w) = cirq.LineQubit(0), sympy.symbols("x w")
    >>> layer = PQC(cirq.Circuit(cirq.rx(w * x).on(q)), cirq.Z(q), features=[x])
    >>> layer.set_symbol_values({w: 2.0})
    >>> import numpy as np
    >>> layer(np.array([[np.pi / 2]])).numpy().round(4).tolist()
    [[-1.0]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout,
        features: Features = (),
        backend: Backend = "native",
        repetitions: int | None = None,
        noise: cirq.NOISE_MODEL_LIKE = None,
        **kwargs: Any,
    ) -> None:
        options = {"backend": backend, "repetitions": repetitions, "noise": noise}
        super().__init__(circuit, as_readout(readout), features, **options, **kwargs)


class State(CircuitLayer):
    """The state after a circuit, differentiable, for a next quantum layer.

    The output is complex [batch, 2^n], or [batch, 2^n, 2^n] for density matrices, under noise and
    after a measurement. The arguments are those of `PQC`.
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, features: Features = (), **kwargs: Any
    ) -> None:
        super().__init__(circuit, None, features, **kwargs)


class Expectation(CircuitLayer):
    """`PQC` with readouts that differ from sample to sample, [batch, readouts].

    The input is [quantum_data, features, operators], without those of the first two that the layer
    does not need. The operators are a string tensor [batch, readouts] of Pauli sums, from
    `tg.datasets.to_tensor` or TensorFlow Quantum. The arguments are those of `PQC`.

    >>> q = cirq.LineQubit(0)
    >>> operators = tg.datasets.to_tensor([[cirq.X(q)], [cirq.Z(q) + 2]])
    >>> Expectation(cirq.Circuit(cirq.H(q)))(operators).numpy().round(4).tolist()
    [[1.0], [2.0]]
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, features: Features = (), **kwargs: Any
    ) -> None:
        super().__init__(circuit, None, features, **kwargs)
        self.feed = OperatorFeed(len(self.features))

    def blueprint_for(self, n: int) -> Blueprint:
        plain = super().blueprint_for(n)
        names = {qubit: qubit for qubit in plain.qubits}
        return dataclasses.replace(plain, readout=(), operator_qubits=names)


class Sample(CircuitLayer):
    """The bits of every qubit after a circuit, int8 [batch, repetitions, n].

    Shots are independent, also under noise, and have the noise model's readout errors. Bits have
    no gradient, so the weights are not trainable: see `set_symbol_values`, and for training
    `tg.observables.Probabilities`. The other arguments are those of `PQC`.

    >>> a, b = cirq.LineQubit.range(2)
    >>> Sample(cirq.Circuit(cirq.X(a), cirq.I(b)), repetitions=3)().numpy().tolist()
    [[[1, 0], [1, 0], [1, 0]]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        repetitions: int,
        features: Features = (),
        **kwargs: Any,
    ) -> None:
        self._draws = positive_integer(repetitions, "`repetitions`")
        # On the engine the shots are only a shape, so that the layer can join a chain.
        if kwargs.get("backend", "native") != "native" or kwargs.get("mitigation"):
            kwargs["repetitions"] = repetitions
        super().__init__(circuit, Probabilities(), features, **{"trainable": False, **kwargs})

    @property
    def repetitions(self) -> int:  # type: ignore[override]
        return self._draws

    def blueprint_for(self, n: int) -> Blueprint:
        return dataclasses.replace(super().blueprint_for(n), draws=self._draws)

    def _stored_arguments(self) -> dict[str, Any]:
        return super()._stored_arguments() | {"repetitions": self._draws}


class Unitary(CircuitLayer):
    """The matrix U of a circuit, global phase included, complex [batch, 2^n, 2^n].

    It is differentiable, and takes the time and memory of a state of 2 n qubits. Given circuits or
    unitaries W as data, it gives U W. The arguments are those of `PQC`.

    >>> q = cirq.LineQubit(0)
    >>> np.allclose(Unitary(cirq.Circuit(cirq.S(q)))()[0], np.diag([1, 1j]), atol=1e-6)
    True
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, features: Features = (), **kwargs: Any
    ) -> None:
        super().__init__(circuit, None, features, **kwargs)

    def blueprint_for(self, n: int) -> Blueprint:
        return dataclasses.replace(super().blueprint_for(n), unitaries=True)
