"""Objects that are their constructor's arguments, and that nobody else can change afterwards."""

import copy
import copyreg
import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, SupportsIndex, TypeVar

import cirq
import joblib
import numpy as np

_Value = TypeVar("_Value")

USER_CLASSES: dict[tuple[str, str], type] = {}
"""Users' classes that may be stored, by module and name."""


def per_class(function: Callable[[type], _Value]) -> Callable[[type], _Value]:
    """Caches a function of a class."""
    return functools.cache(function)


class Storable:
    """An object that is saved as the attributes named like its constructor's arguments.

    Those attributes are copies of what was assigned. A subclass can be saved without being
    registered, and loads in any process that has defined it.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not is_ours(cls):
            USER_CLASSES[cls.__module__, cls.__name__] = cls

    def __setattr__(self, name: str, value: object) -> None:
        if name in argument_names(type(self)):
            value = detached(value, frozen=is_ours(type(self)))
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Without private caches: compiled programs cannot be pickled, and are made again."""
        return {
            name: value
            for name, value in vars(self).items()
            if name[0] != "_"
            or not isinstance(getattr(type(self), name, None), functools.cached_property)
        }

    def _json_dict_(self) -> dict[str, Any]:
        return arguments_of(self, _passed_on(type(self)))


class Rebuilt:
    """An object that holds compiled functions, and so is pickled as the call that made it."""

    _call: tuple[tuple, dict[str, Any]] | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__new__(cls)
        made._call = detached((args, kwargs), frozen=False)
        return made

    def __copy__(self) -> Any:
        """A shallow copy is made in order to be changed, so the call does not describe it."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _call=None)
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        if self._call is None:
            return super().__reduce_ex__(protocol)
        args, kwargs = self._call
        return functools.partial(type(self), *args, **kwargs), ()


class Copied(Generic[_Value]):
    """An attribute, a circuit or a dict, of which each reader gets a copy."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: _Value) -> None:
        vars(instance)[self._name] = detached(value)

    def __get__(self, instance: object, owner: type) -> _Value:
        value: Any = self if instance is None else vars(instance)[self._name]
        own: Any = value.unfreeze() if isinstance(value, cirq.FrozenCircuit) else copy.copy(value)
        return own


class FrozenSum(cirq.PauliSum):
    """A Pauli sum on which `+=` and its like give a new sum, as they do on a tuple."""

    def copy(self) -> cirq.PauliSum:
        return cirq.PauliSum(self._linear_dict.copy())

    def __iadd__(self, other: Any) -> cirq.PauliSum:
        return self.copy().__iadd__(other)

    def __isub__(self, other: Any) -> cirq.PauliSum:
        return self.copy().__isub__(other)

    def __imul__(self, other: Any) -> cirq.PauliSum:  # type: ignore[misc]
        return self.copy().__imul__(other)


def _sum_of(cls: type[cirq.PauliSum], terms: dict) -> cirq.PauliSum:
    return cls(cirq.LinearDict(terms))


def _reduced_sum(total: cirq.PauliSum) -> tuple:
    return _sum_of, (type(total), dict(total._linear_dict))


# In Cirq 1.5 a sum holds a lambda, so that nothing that holds a sum could be pickled.
copyreg.pickle(cirq.PauliSum, _reduced_sum)
copyreg.pickle(FrozenSum, _reduced_sum)


def state_with_closures(value: object) -> dict[str, Any]:
    """A `__getstate__` for an object that keeps local functions, which pickle alone refuses."""
    wrap = functools.partial(joblib.wrap_non_picklable_objects, keep_wrapper=False)
    return {
        name: wrap(one) if inspect.isfunction(one) else one for name, one in vars(value).items()
    }


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("tfq_ginv.")


@per_class
def argument_names(cls: type) -> tuple[str, ...]:
    """The arguments of the class's constructor, without `**kwargs`."""
    if cls.__init__ is object.__init__:  # type: ignore[misc]
        return ()
    _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
    return tuple(one.name for one in parameters if one.kind is not one.VAR_KEYWORD)


@per_class
def _passed_on(cls: type) -> tuple[str, ...]:
    """The constructor's arguments, with those of the bases that its `**kwargs` reach."""
    names: list[str] = []
    for base in cls.__mro__:
        if "__init__" in vars(base):
            names += argument_names(base)
            if not inspect.getfullargspec(vars(base)["__init__"]).varkw:
                break
    return tuple(dict.fromkeys(names))


def arguments_of(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    """The attributes with these names."""
    if missing := [name for name in names if not hasattr(value, name)]:
        raise TypeError(
            f"Cannot store {type(value).__name__}: it must keep its constructor's arguments "
            f"{missing} in attributes of the same names."
        )
    return {name: getattr(value, name) for name in names}


def detached(value: Any, *, frozen: bool = True) -> Any:
    """An equal value that shares nothing changeable with `value`.

    With `frozen`, sums, arrays, circuits and lists become kinds that cannot be changed at all.
    """
    if isinstance(value, FrozenSum):
        return value
    if isinstance(value, cirq.PauliSum):
        return FrozenSum(value._linear_dict.copy()) if frozen else value.copy()
    if isinstance(value, cirq.MutablePauliString | cirq.MutableDensePauliString):
        return value.frozen() if frozen else value.mutable_copy()
    if isinstance(value, np.ndarray):
        array = value.copy()
        array.flags.writeable = not frozen
        return array
    if isinstance(value, cirq.AbstractCircuit):
        return _detached_circuit(value, frozen=frozen)
    if type(value) in (list, tuple):
        kind = tuple if frozen else type(value)
        return kind(detached(item, frozen=frozen) for item in value)
    if type(value) is dict:
        return {key: detached(item, frozen=frozen) for key, item in value.items()}
    if isinstance(value, Storable) and not is_ours(type(value)):
        twin = copy.copy(value)
        for name in vars(value).keys() & argument_names(type(value)):
            vars(twin)[name] = detached(vars(value)[name], frozen=False)
        return twin
    is_gate = isinstance(value, cirq.Gate | cirq.Operation)
    return copy.deepcopy(value) if is_gate and _holds_arrays(value) else value


def _detached_circuit(circuit: cirq.AbstractCircuit, *, frozen: bool) -> cirq.AbstractCircuit:
    stays_open = isinstance(circuit, cirq.Circuit) and not frozen
    if _holds_arrays(circuit):
        copies: dict[int, Any] = {}  # A gate that is used many times is copied once.
        circuit = circuit.unfreeze()
        circuit[:] = [
            cirq.Moment(copy.deepcopy(op, copies) if _holds_arrays(op) else op for op in moment)
            for moment in circuit
        ]
    return circuit.unfreeze() if stays_open else circuit.freeze()


def _holds_arrays(value: object) -> bool:
    """Cirq's `MatrixGate` and channels keep the arrays that they were given."""
    if type(value) is cirq.GateOperation:
        value = value.gate
    if isinstance(value, cirq.EigenGate):
        return False
    if isinstance(value, cirq.AbstractCircuit):
        return any(map(_holds_arrays, value.all_operations()))
    if isinstance(value, cirq.Gate | cirq.Operation):
        return any(map(_holds_arrays, vars(value).values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_arrays, value))
    return isinstance(value, np.ndarray) and value.flags.writeable
