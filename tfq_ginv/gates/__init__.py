"""Cirq gates that keep the structure of a large, regular block."""

from .composite import CompositeGate
from .pauli_evolution import PauliEvolution, ProductFormula, evolve

__all__ = [
    "CompositeGate",
    "PauliEvolution",
    "ProductFormula",
    "evolve",
    "json_resolver",
]

_JSON_TYPES = {
    f"tfq_ginv.{gate.__name__}": gate for gate in (CompositeGate, PauliEvolution, ProductFormula)
}


def json_resolver(cirq_type: str) -> type | None:
    """Finds these gates for `cirq.read_json(resolvers=[json_resolver, *cirq.DEFAULT_RESOLVERS])`.

    Cirq's JSON holds no functions such as sin(x); `tfq_ginv.serialization` does.
    """
    return _JSON_TYPES.get(cirq_type)
