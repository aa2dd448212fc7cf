"""A gate defined by a circuit."""

from collections.abc import Iterable, Sequence, Set

import cirq

from tfq_ginv.values import detached

from .base import ValueGate


class CompositeGate(ValueGate):
    """The gate that applies `circuit`, with its k-th qubit in the place of `cirq.LineQid(k)`.

    A gate of a user's own class comes back from a saved model in this form.
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, qid_shape: Sequence[int], name: str = "Composite"
    ) -> None:
        self.circuit = detached(circuit)
        self.qid_shape = tuple(qid_shape)
        self.name = str(name)
        self._wires = cirq.LineQid.for_qid_shape(self.qid_shape)
        if stray := self.circuit.all_qubits() - set(self._wires):
            raise ValueError(f"The circuit acts on {sorted(stray)}, outside {self._wires}.")

    @classmethod
    def of(
        cls, operations: Iterable[cirq.Operation], qubits: Sequence[cirq.Qid], name: str
    ) -> "CompositeGate":
        """The operations as one gate, to be put on `qubits`."""
        shape = cirq.qid_shape(qubits)
        return cls(
            cirq.Circuit(_moved(operations, qubits, cirq.LineQid.for_qid_shape(shape))), shape, name
        )

    def _qid_shape_(self) -> tuple[int, ...]:
        return self.qid_shape

    def _decompose_(self, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation]:
        return _moved(self.circuit.all_operations(), self._wires, qubits)

    def _has_unitary_(self) -> bool:
        return all(map(cirq.has_unitary, self.circuit.all_operations()))

    def _parameter_names_(self) -> Set[str]:
        return cirq.parameter_names(self.circuit)

    def _resolve_parameters_(
        self, resolver: cirq.ParamResolver, recursive: bool
    ) -> "CompositeGate":
        resolved = cirq.resolve_parameters(self.circuit, resolver, recursive)
        return CompositeGate(resolved, self.qid_shape, self.name)

    def __pow__(self, exponent: object) -> "CompositeGate":
        if exponent == 1:
            return self
        inverse = cirq.inverse(self.circuit, None) if exponent == -1 else None
        if inverse is None:
            return NotImplemented
        return CompositeGate(cirq.Circuit(inverse), self.qid_shape, f"{self.name}**-1")

    def __str__(self) -> str:
        return self.name


def _moved(
    operations: Iterable[cirq.Operation], old: Sequence[cirq.Qid], new: Sequence[cirq.Qid]
) -> list[cirq.Operation]:
    places = dict(zip(old, new, strict=True))
    return [one.with_qubits(*(places[qubit] for qubit in one.qubits)) for one in operations]
