"""Layers that run a circuit of the user's."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import cirq
import sympy

from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine.program import symbol_names
from tfq_ginv.layers.arguments import Backend, Readout, as_readout, used_qubits
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.values import detached

Features: TypeAlias = Sequence[sympy.Symbol | str] | sympy.Symbol | str


class CircuitLayer(QuantumLayer):
    """A layer whose circuit is known at once. Without a readout it outputs the state."""

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout | None,
        features: Features,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.readout = None if readout is None else as_readout(readout)
        used = used_qubits(circuit, self.readout)
        self._circuit = detached(circuit)
        self.features = symbol_names(features)
        if unknown := sorted(set(self.features) - parameter_names(self._circuit)):
            raise ValueError(f"Unknown symbols {unknown} in `features`: the circuit has none such.")
        self.qubits = tuple(used if self.qubits is None else self.qubits)
        self.feed = Feed(len(self.features))
        self.set_size(len(self.qubits))
        self._connect(self._options)

    def blueprint_for(self, n: int) -> Blueprint:
        return Blueprint(self.register_for(n), self._circuit, self.readout, tuple(self.features))


class PQC(CircuitLayer):
    """Expectations after a parameterised circuit: Tr[U rho U^dagger O_k], [batch, readouts].

    Args:
        circuit: U, any circuit, with or without channels. Its angles may be sympy expressions.
        readout: The O_k: one Pauli sum or observable, or a list.
        features: The symbols that are read from the input's columns, with rho = |0...0>. Without
            them the input is quantum data; for both, pass [quantum_data, features]. Every other
            symbol is a trainable weight, at first uniform in [0, 2 pi).
        **kwargs: See `QuantumLayer`, also for `backend`, `repetitions` and `noise`.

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

    The output is complex [batch, 2^n], or [batch, 2^n, 2^n] for density matrices and under noise.
    The arguments are those of `PQC`.
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, features: Features = (), **kwargs: Any
    ) -> None:
        super().__init__(circuit, None, features, **kwargs)
