"""The Cirq protocols that our gates share."""

from functools import cached_property
from typing import Any

import cirq
from cirq._compat import proper_repr

from tfq_ginv.values import argument_names, arguments_of

_MAX_LABEL = 60


class ValueGate(cirq.Gate):
    """An immutable gate whose equality, hash and repr follow from its constructor's arguments."""

    def _json_dict_(self) -> dict[str, Any]:
        """The constructor's keyword arguments."""
        return arguments_of(self, argument_names(type(self)))

    @classmethod
    def _json_namespace_(cls) -> str:
        return "tfq_ginv"

    @cached_property
    def _value(self) -> tuple:
        return tuple(self._json_dict_().values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ValueGate):
            return NotImplemented
        return type(self) is type(other) and self._value == other._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        arguments = ", ".join(
            f"{name}={_expression(value)}" for name, value in self._json_dict_().items()
        )
        return f"tfq_ginv.gates.{type(self).__name__}({arguments})"

    def _is_parameterized_(self) -> bool:
        return bool(cirq.parameter_names(self))

    def _circuit_diagram_info_(self, args: cirq.CircuitDiagramInfoArgs) -> tuple[str, ...] | None:
        width, label = cirq.num_qubits(self), " ".join(str(self).split())
        if len(label) > _MAX_LABEL:
            label = f"{label[: _MAX_LABEL - 3]}..."
        return (label, *(f"#{wire + 1}" for wire in range(1, width))) if width else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """For IPython. The repr can hold thousands of words or steps."""
        printer.text(str(self))


def _expression(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_expression, value))}{',' * (len(value) == 1)})"
    return proper_repr(value)
