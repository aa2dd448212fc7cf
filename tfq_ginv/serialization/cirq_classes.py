"""The classes of Cirq and cirq-google that are stored, and the types of their fields.

Cirq's own JSON reader is not used: it passes text from the data to sympy, which runs it.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cirq
import sympy

from tfq_ginv import limits
from tfq_ginv.values import argument_names, arguments_of

from .declared import Numeric, check_field, check_sizes

_FAMILIES = (
    *(cirq.Gate, cirq.Operation, cirq.Qid, cirq.Moment, cirq.PauliSum, cirq.Condition),
    *(cirq.MeasurementKey, cirq.ParamResolver, cirq.Duration, cirq.ProductOfSums),
    *(cirq.SumOfProducts, cirq.NoiseModel),
)
# The first holds source text. The second breaks if the gate inside it comes back as a matrix.
_STORED_DECOMPOSED = {"BooleanHamiltonianGate", "_InverseCompositeGate"}

_OBJECT_FIELDS = """
    gate gate_type sub_gate qubit_noise_gate observable pauli pauli0 pauli1 dense_pauli_string
    operations sub_operation pauli_string circuit ops_added repeat_until control_values
    qubit qubit0 qubit1 qubits controls qubit_map qubit_pauli_map duration hold_time rise_time
    padding_time noise_properties fsim_errors length w g_0 g_max target_freq prev_freq
    neighbor_qubits_freq prev_neighbor_qubits_freq
"""
_RATE_FIELDS = """
    gate_durations_ns heat_rate_GHz cool_rate_GHz dephase_rate_GHz
    depol_probs bitflip_probs decay_probs gate_times_ns t1_ns tphi_ns readout_errors
    gate_pauli_errors
"""
# Cirq's fields mean the same in every class. One that is not listed is `Numeric`.
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(_OBJECT_FIELDS.split(), Any),
    **dict.fromkeys(_RATE_FIELDS.split(), Mapping[Any, Numeric] | Numeric),
    **dict.fromkeys(["name", "token", "protocol", "unit"], str),
    **dict.fromkeys(["key", "_key"], str | cirq.MeasurementKey),
    **dict.fromkeys(["path", "parent_path", "repetition_ids"], Sequence[str]),
    **dict.fromkeys(["neighbor_coupler_g_dict", "prev_neighbor_coupler_g_dict"], Mapping[str, Any]),
    "conditions": Sequence[cirq.Condition],
    "error_probabilities": Mapping[str, Numeric],
    "items": Sequence[tuple[Any, Numeric]],
    "measurement_key_map": Mapping[str, str],
    "param_dict": Mapping[str | sympy.Expr, Numeric],
    "param_resolver": cirq.ParamResolver,
    "tags": object,
}
# Their fields are labels for the hardware, and are never computed with.
_FREE_FIELDS = {"InternalGate", "InternalTag"}
# A constructor allocates n^2 or 4^n_qubits, and a unit such as "ns^999999999" is multiplied out.
_LARGEST = {"n": 1000, "n_qubits": 8, "num_qubits": 10_000, "num_copies": 10_000}
_LONGEST_UNIT = 6
# Gates do not remember the tolerance that they were built with, so rounded ones need these.
_TOLERANCES: dict[type, dict[str, Any]] = {
    cirq.MatrixGate: {"unitary_check": False},
    cirq.GlobalPhaseGate: {"atol": 1e-3},
    cirq.AsymmetricDepolarizingChannel: {"tol": 1e-3},
}


def _thermal_arguments(model: cirq.devices.ThermalNoiseModel) -> dict[str, Any]:
    rates = model.rate_matrix_GHz
    return {
        "qubits": set(rates),
        "gate_durations_ns": model.gate_durations_ns,
        "heat_rate_GHz": {qubit: matrix[1, 0] for qubit, matrix in rates.items()},
        "cool_rate_GHz": {qubit: matrix[0, 1] for qubit, matrix in rates.items()},
        "dephase_rate_GHz": {qubit: matrix[1, 1] for qubit, matrix in rates.items()},
        "require_physical_tag": model.require_physical_tag,
        "skip_measurements": model.skip_measurements,
        "prepend": model._prepend,
    }


def _simple_noise_arguments(model: cirq.NoiseModel) -> dict[str, Any]:
    readers = {
        "qubit_noise_gate": lambda gate: {"depol_prob": gate.p},
        "readout_noise_gate": lambda gate: {"bitflip_prob": gate.p},
        "readout_decay_gate": lambda gate: {"decay_prob": gate.gamma},
        "_prepend": lambda prepend: {"prepend": prepend},
    }
    parts = [read(getattr(model, name)) for name, read in readers.items() if hasattr(model, name)]
    return {field: value for part in parts for field, value in part.items()}


def _constructor_arguments(value: object) -> dict[str, Any]:
    return arguments_of(value, argument_names(type(value)))


def _properties_arguments(model: cirq.devices.NoiseModelFromNoiseProperties) -> dict[str, Any]:
    return {"noise_properties": model._noise_properties}


_SIMPLE_NOISE = """
    Depolarizing Readout DampedReadout DepolarizingWithReadout DepolarizingWithDampedReadout
"""
# Classes whose JSON is missing or broken in some release: their module, and their arguments.
_WITHOUT_JSON: dict[str, tuple[str, Callable[[Any], dict[str, Any]]]] = {
    **{
        f"{kind}NoiseModel": ("cirq.contrib.noise_models", _simple_noise_arguments)
        for kind in _SIMPLE_NOISE.split()
    },
    "ThermalNoiseModel": ("cirq.devices", _thermal_arguments),
    "NoiseModelFromNoiseProperties": ("cirq.devices", _properties_arguments),
    "NoiseModelFromGoogleNoiseProperties": ("cirq_google", _properties_arguments),
    "PerQubitDepolarizingWithDampedReadoutNoiseModel": (
        "cirq_google.experimental.noise_models",
        _constructor_arguments,
    ),
    "GoogleNoiseProperties": ("cirq_google", _constructor_arguments),
    "OpIdentifier": (
        "cirq.devices",
        lambda op: {"gate_type": op.gate_type, "qubits": op.qubits},
    ),
    "DynamicalDecouplingTag": ("cirq_google.ops", _constructor_arguments),
    "WaitGateWithUnit": (
        "cirq_google.ops",
        lambda gate: {"duration": gate._duration, "qid_shape": cirq.qid_shape(gate)},
    ),
    "Value": ("tunits", lambda number: {"value": number.value, "unit": number.units}),
}
PACKAGES = ("cirq", "cirq_google", "tunits")


def name_of(cls: type) -> str | None:
    """The stored name of a class of one of `PACKAGES`, or None for any that is not stored."""
    package = cls.__module__.partition(".")[0]
    if package == "tunits_core":
        return "tunits.Value" if issubclass(cls, class_of("tunits.Value")) else None
    if package not in PACKAGES:
        return None
    if cls.__name__ in _WITHOUT_JSON:
        return f"{package}.{cls.__name__}"
    try:
        # Every gate of Cirq's inherits a JSON method, but only some can be found again by name.
        name = f"{package}.{cirq.json_cirq_type(cls)}"
        return name if _is_stored(cls) and class_of(name) is cls else None
    except ValueError:
        return None


@functools.cache
def class_of(name: str) -> type:
    package, _, short = name.partition(".")
    if short in _WITHOUT_JSON:
        return pkgutil.resolve_name(f"{_WITHOUT_JSON[short][0]}:{short}")
    importlib.import_module(package)  # cirq-google adds itself to Cirq's resolvers.
    cls = next(filter(None, (resolve(short) for resolve in cirq.DEFAULT_RESOLVERS)), None)
    if not isinstance(cls, type) or not _is_stored(cls):
        raise ValueError(f"{name} is not a class of Cirq {cirq.__version__} that may be loaded")
    return cls


def fields(value: Any, name: str) -> dict[str, Any]:
    """The keyword arguments that build the value again."""
    if (short := name.partition(".")[2]) in _WITHOUT_JSON:
        return _WITHOUT_JSON[short][1](value)
    if isinstance(value, cirq.ParamResolver):
        targets = {
            key: sympy.Symbol(target) if isinstance(target, str) else target
            for key, target in value.param_dict.items()
        }
        return {"param_dict": targets}
    arguments = dict(value._json_dict_())
    # Cirq's JSON leaves out the next two.
    if type(value) is cirq.PauliInteractionGate:
        arguments["exponent"] = value.exponent
    elif type(value) is cirq.ConstantQubitNoiseModel:
        arguments["prepend"] = value._prepend
    elif type(value) is cirq.MatrixGate:
        arguments["matrix"] = cirq.unitary(value)
    return arguments


def build(name: str, arguments: dict[str, Any]) -> Any:
    cls = class_of(name)
    if cls.__name__ not in _FREE_FIELDS:
        for field, value in arguments.items():
            check_field(cls, field, value, _FIELD_TYPES.get(field, Numeric))
    _check_cost(cls, arguments)
    if cls in _TOLERANCES:
        return cls(**arguments | _TOLERANCES[cls])
    if cls is cirq.devices.OpIdentifier:
        return cls(arguments["gate_type"], *arguments["qubits"])
    if cls is cirq.KeyCondition:  # Cirq's reader drops the index.
        return cls(**arguments)
    if cls.__name__ in _WITHOUT_JSON:
        return (
            cls(arguments["value"], arguments["unit"])
            if name == "tunits.Value"
            else cls(**arguments)
        )
    return getattr(cls, "_from_json_dict_", cls)(**arguments)


def _is_stored(cls: type) -> bool:
    return (
        cls.__module__.partition(".")[0] in PACKAGES
        and (issubclass(cls, _FAMILIES) or cls.__name__.endswith("Tag"))
        and hasattr(cls, "_json_dict_")
        and cls.__name__ not in _STORED_DECOMPOSED
    )


def _check_cost(cls: type, arguments: dict[str, Any]) -> None:
    check_sizes(cls, arguments)
    for field in arguments.keys() & _LARGEST:
        if (arguments[field] or 0) > _LARGEST[field]:
            raise ValueError(f"the {field} of {cls.__name__} is above {_LARGEST[field]:,}")
    if cls.__name__ == "Value" and len(arguments["unit"]) > _LONGEST_UNIT:
        raise ValueError(f"the unit {arguments['unit']!r:.40} is not a simple one")
    if cls is cirq.CircuitOperation and not arguments.get("repetition_ids"):
        # Without a list of ids, Cirq makes one string for each repetition.
        repetitions = arguments.get("repetitions")
        uses_ids = arguments.get("use_repetition_ids") is not False
        if uses_ids and isinstance(repetitions, int | float):
            limits.require_at_most(int(abs(repetitions)), limits.STORED_IDS, "repetitions with ids")
