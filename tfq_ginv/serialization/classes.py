"""Which classes are stored by name and fields, and how they are built again."""

import functools
import importlib
from typing import Any, TypeVar

import cirq

from tfq_ginv.values import USER_CLASSES, FrozenSum, argument_names, arguments_of, is_ours

from . import cirq_classes, names
from .declared import check_arguments

_Class = TypeVar("_Class", bound=type)

_USERS = "registered"


def register(cls: _Class) -> _Class:
    """Lets `encode` and `decode` keep a class of your own; also usable as a decorator.

    The class defines `_json_dict_()`, which returns its constructor's keyword arguments.
    Register it in the process that loads, too. Subclasses of `Observable`, `FeatureMap` and
    `Group` need neither.
    """
    if not hasattr(cls, "_json_dict_"):
        raise TypeError(f"{cls.__name__} needs a _json_dict_ method that returns its arguments.")
    USER_CLASSES[cls.__module__, cls.__name__] = cls
    return cls


def stored_name(cls: type) -> str | None:
    """The name under which instances are stored, or None if the class does not take part."""
    # By name, since a notebook's cell that runs again makes a new class for older objects too.
    if (cls.__module__, cls.__name__) in USER_CLASSES:
        return f"{_USERS}.{cls.__module__}.{cls.__name__}"
    return _known_name(cirq.PauliSum if cls is FrozenSum else cls)


def is_users(name: str) -> bool:
    return name.startswith(f"{_USERS}.")


def fields(value: Any, name: str) -> dict[str, Any]:
    """The keyword arguments that build the value again."""
    if name.partition(".")[0] in cirq_classes.PACKAGES:
        return cirq_classes.fields(value, name)
    arguments = dict(value._json_dict_())
    is_inherited = value._json_dict_.__module__.partition(".")[0] in ("cirq", "tfq_ginv")
    if is_users(name) and is_inherited and not hasattr(value, "_from_json_dict_"):
        # The method that a gate or a group inherits knows nothing of the subclass's arguments.
        added = tuple(one for one in argument_names(type(value)) if one not in arguments)
        return arguments | arguments_of(value, added)
    return arguments


def build(name: str, arguments: dict[str, Any]) -> Any:
    """An instance of the class that `stored_name` gave this name."""
    if name.partition(".")[0] in cirq_classes.PACKAGES:
        return cirq_classes.build(name, arguments)
    cls = _user_class(name) if is_users(name) else names.class_of(name)
    check_arguments(cls, arguments)
    arguments = names.FORMER_DEFAULTS.get(name, {}) | arguments
    return getattr(cls, "_from_json_dict_", cls)(**arguments)


def gate_class(package: str, name: str) -> type:
    """A gate's class as a value, which noise models use to say what they act on."""
    if package in cirq_classes.PACKAGES:
        cls = getattr(importlib.import_module(package), name, None)
        if isinstance(cls, type) and issubclass(cls, cirq.Gate):
            return cls
    raise TypeError(f"Cannot store the class {name}: it is not one of Cirq's public gates.")


@functools.lru_cache(maxsize=1024)
def _known_name(cls: type) -> str | None:
    return names.name_of(cls) if is_ours(cls) else cirq_classes.name_of(cls)


def _user_class(name: str) -> type:
    """The module only tells namesakes apart, as that of a script changes when it is imported."""
    module, _, short = name.removeprefix(f"{_USERS}.").rpartition(".")
    found = {place: cls for (place, other), cls in USER_CLASSES.items() if other == short}
    if module in found:
        return found[module]
    if len(found) == 1:
        return found.popitem()[1]
    if found:
        raise ValueError(f"{module}.{short} could be the class of any of {sorted(found)}")
    raise ValueError(
        f"define the class {short} first, and pass it to tfq_ginv.serialization.register unless it "
        "is an observable, a feature map or a group"
    )
