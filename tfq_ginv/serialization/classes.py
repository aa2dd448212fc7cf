"""Which classes are stored by name and fields, and how they are built again."""

import functools
from typing import Any, TypeVar

import cirq
import sympy

from . import names

_Class = TypeVar("_Class", bound=type)

_REGISTERED: dict[str, type] = {}

# Cirq's own JSON reader is not used: it passes text from the data to sympy, which runs it.
_CIRQ_FAMILIES = (
    *(cirq.Gate, cirq.Operation, cirq.Qid, cirq.Moment, cirq.PauliSum, cirq.Condition),
    *(cirq.MeasurementKey, cirq.ParamResolver, cirq.Duration, cirq.ProductOfSums),
    *(cirq.SumOfProducts, cirq.VirtualTag, cirq.RoutingSwapTag),
)
# The first holds source text. The second breaks if the gate inside it comes back as a matrix.
_CIRQ_STORED_DECOMPOSED = {"BooleanHamiltonianGate", "_InverseCompositeGate"}
# Text in any other field could reach sympy in the place of an angle.
_CIRQ_TEXT_FIELDS = {
    *("name", "key", "_key", "path", "parent_path"),
    *("repetition_ids", "measurement_key_map", "tags"),
}
# Constructors allocate in proportion to these, and to 4^n_qubits.
_CIRQ_SIZE_LIMITS = {"num_qubits": 10_000, "num_copies": 10_000, "n_qubits": 8}
# Gates do not remember the tolerance that they were built with, so rounded ones need these.
_CIRQ_TOLERANCES: dict[type, dict[str, Any]] = {
    cirq.MatrixGate: {"unitary_check": False},
    cirq.GlobalPhaseGate: {"atol": 1e-3},
    cirq.AsymmetricDepolarizingChannel: {"tol": 1e-3},
}


def register(cls: _Class) -> _Class:
    """Lets `encode` and `decode` keep a class of your own; also usable as a decorator.

    The class defines `_json_dict_()`, which returns its constructor's keyword arguments.
    Register it in the process that loads, too.
    """
    if not hasattr(cls, "_json_dict_"):
        raise TypeError(f"{cls.__name__} needs a _json_dict_ method that returns its arguments.")
    _REGISTERED[f"registered.{cls.__name__}"] = cls
    stored_name.cache_clear()
    return cls


@functools.lru_cache(maxsize=1024)
def stored_name(cls: type) -> str | None:
    """The name under which instances are stored, or None if the class does not take part."""
    if _REGISTERED.get(f"registered.{cls.__name__}") is cls:
        return f"registered.{cls.__name__}"
    if cls.__module__.startswith("tfq_ginv."):
        return names.name_of(cls)
    if _is_from_cirq(cls):
        try:
            return f"cirq.{cirq.json_cirq_type(cls)}"
        except ValueError:
            return None
    return None


def fields(value: Any) -> dict[str, Any]:
    """The keyword arguments that build the value again."""
    if isinstance(value, cirq.ParamResolver):
        return {
            "param_dict": {
                key: sympy.Symbol(target) if isinstance(target, str) else target
                for key, target in value.param_dict.items()
            }
        }
    arguments = dict(value._json_dict_())
    if type(value) is cirq.PauliInteractionGate:
        arguments["exponent"] = value.exponent  # Cirq's JSON leaves it out.
    elif type(value) is cirq.MatrixGate:
        arguments["matrix"] = cirq.unitary(value)
    return arguments


def build(name: str, arguments: dict[str, Any]) -> Any:
    """An instance of the class that `stored_name` gave this name."""
    if name.startswith("cirq."):
        cls = _cirq_class(name.removeprefix("cirq."))
        _check_cirq_arguments(name, arguments)
        if cls in _CIRQ_TOLERANCES:
            return cls(**arguments, **_CIRQ_TOLERANCES[cls])
    else:
        cls = _REGISTERED.get(name) or _own_class(name)
    return getattr(cls, "_from_json_dict_", cls)(**arguments)


def _is_from_cirq(cls: Any) -> bool:
    return (
        isinstance(cls, type)
        and cls.__module__.startswith("cirq.")
        and issubclass(cls, _CIRQ_FAMILIES)
        and hasattr(cls, "_json_dict_")
        and cls.__name__ not in _CIRQ_STORED_DECOMPOSED
    )


def _own_class(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    if module == "registered":
        raise ValueError(f"pass the class {attribute} to tfq_ginv.serialization.register first")
    return names.class_of(name)


@functools.cache
def _cirq_class(name: str) -> Any:
    cls = next(filter(None, (resolve(name) for resolve in cirq.DEFAULT_RESOLVERS)), None)
    if not _is_from_cirq(cls):
        raise ValueError(f"{name} is not a class of Cirq {cirq.__version__} that may be loaded")
    return cls


def _check_cirq_arguments(name: str, arguments: dict[str, Any]) -> None:
    for field, value in arguments.items():
        if field not in _CIRQ_TEXT_FIELDS and _holds_text(value):
            raise ValueError(f"the {field} of {name} cannot be text")
        if field in _CIRQ_SIZE_LIMITS and value > _CIRQ_SIZE_LIMITS[field]:
            raise ValueError(f"the {field} of {name} is above {_CIRQ_SIZE_LIMITS[field]}")


def _holds_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_text, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_text, value))
    return isinstance(value, str)
