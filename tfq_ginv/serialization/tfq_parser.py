"""Compiled code that reads TensorFlow Quantum's protocol buffers into the arrays of a `Table`.

Every access is checked against its array's bounds. Names are known by their hashes.
"""

import functools
import math
from collections.abc import Callable

import cirq
import numpy as np

from tfq_ginv.jit import jit

from .gate_kinds import CODES, FIELD_COUNTS
from .tables import ANGLES, COLUMNS, CONTROL, CONTROL_VALUE, EXPRESSION, KIND, MOMENT, QUBIT

_GATES = {
    b"I": cirq.IdentityGate,
    b"XP": cirq.XPowGate,
    b"YP": cirq.YPowGate,
    b"ZP": cirq.ZPowGate,
    b"HP": cirq.HPowGate,
    b"XXP": cirq.XXPowGate,
    b"YYP": cirq.YYPowGate,
    b"ZZP": cirq.ZZPowGate,
    b"CZP": cirq.CZPowGate,
    b"CNP": cirq.CXPowGate,
    b"SP": cirq.SwapPowGate,
    b"ISP": cirq.ISwapPowGate,
    b"PXP": cirq.PhasedXPowGate,
    b"PISP": cirq.PhasedISwapPowGate,
    b"FSIM": cirq.FSimGate,
}
_CHANNELS: dict[bytes, tuple[Callable[..., cirq.Gate], int]] = {
    b"DP": (cirq.depolarize, 1),
    b"ADP": (cirq.asymmetric_depolarize, 3),
    b"AD": (cirq.amplitude_damp, 1),
    b"GAD": (cirq.generalized_amplitude_damp, 2),
    b"PD": (cirq.phase_damp, 1),
    b"BF": (cirq.bit_flip, 1),
    b"PF": (cirq.phase_flip, 1),
    b"RST": (cirq.ResetChannel, 0),
}
_FIRST_CHANNEL = 1000
CHANNELS = dict(enumerate(_CHANNELS.values(), _FIRST_CHANNEL))
"""Kinds past those of a table: what makes each channel, and from how many numbers."""

# What an argument is: one of the numbers, a factor of one, or one of these.
_FACTOR, _SHIFT, _GAMMA, _UNUSED, _CONTROL_QUBITS, _CONTROL_VALUES = 3, 6, 7, 8, 9, 10
_ARGUMENTS = {
    b"exponent": 0,
    b"exponent_scalar": _FACTOR,
    b"global_shift": _SHIFT,
    b"control_qubits": _CONTROL_QUBITS,
    b"control_values": _CONTROL_VALUES,
    b"phase_exponent": 1,
    b"phase_exponent_scalar": _FACTOR + 1,
    b"theta": 0,
    b"theta_scalar": _FACTOR,
    b"phi": 1,
    b"phi_scalar": _FACTOR + 1,
    b"unused": _UNUSED,
    b"p": 0,
    b"p_x": 0,
    b"p_y": 1,
    b"p_z": 2,
    b"gamma": _GAMMA,
}
_SMALLEST_GATE = 12  # bytes
_MOST_NAMES = 1024

# A field's tag is its number times 8, plus 2 for a message or text, or 5 for a float.
_FIRST, _SECOND, _THIRD, _FLOAT, _STRATEGY = 10, 18, 26, 13, 8

_checked = functools.partial(jit, boundscheck=True)
_inner = functools.partial(
    _checked, cache=False, no_cpython_wrapper=True, _nrt=False, forceinline=True
)


class UnusualError(Exception):
    """The buffer holds something that a table's row does not, or is damaged."""


@_inner
def _byte(data: np.ndarray, at: int) -> int:
    return np.int64(data[at])  # type: ignore[return-value]


@_inner
def _field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field that starts `at`, and where its contents start and stop."""
    tag, at = _byte(data, at), at + 1
    size = 4 if tag == _FLOAT else 1
    if tag & 7 == 2:
        size = 0
        for shift in range(0, 35, 7):
            size, at = size | (_byte(data, at) & 127) << shift, at + 1
            if data[at - 1] < 128:
                break
    if at + size > end:
        raise UnusualError
    return tag, at, at + size


@_inner
def _hash(data: np.ndarray, start: int, stop: int) -> int:
    total = 1
    for at in range(start, stop):
        total = (total * 1_099_511_628_211) ^ _byte(data, at)
    return total


@_inner
def _known(table: np.ndarray, data: np.ndarray, start: int, stop: int) -> int:
    """The row of `table` that starts with the hash of this name."""
    name = _hash(data, start, stop)
    for row in range(len(table)):
        if table[row, 0] == name:
            return row
    raise UnusualError


@_inner
def _listed(names: np.ndarray, data: np.ndarray, start: int, stop: int) -> int:
    """The number of a name. Row 0 of `names` counts the others: a hash, a start and a stop."""
    name = _hash(data, start, stop)
    for row in range(names[0, 0]):
        if names[row + 1, 0] == name:
            return row
    names[0, 0] += 1
    row = names[0, 0]
    names[row, 0], names[row, 1], names[row, 2] = name, start, stop
    return row - 1


@_inner
def _number(data: np.ndarray, at: int) -> float:
    word = 0
    for k in range(4):
        word |= _byte(data, at + k) << 8 * k
    return np.float64(np.uint32(word).view(np.float32))  # type: ignore[return-value]


@_inner
def _rounded(number: float) -> float:
    """As TFQ reads the numbers of a gate, but not those of a channel."""
    return np.rint(1e6 * number) / 1e6


@_inner
def _argument(
    data: np.ndarray,
    at: int,
    end: int,
    row: np.ndarray,
    values: np.ndarray,
    names: np.ndarray,
    arguments: np.ndarray,
) -> None:
    key, start, stop = _field(data, at, end)
    role = arguments[_known(arguments, data, start, stop), 1]
    value, start, stop = _field(data, stop, end)
    tag, start, stop = _field(data, start, stop)
    if key != _FIRST or value != _SECOND or stop != end:
        raise UnusualError
    if tag == _SECOND and role < _FACTOR:
        values[role], row[EXPRESSION + role] = 1.0, _listed(names[1], data, start, stop)
        return
    inner, start, stop = _field(data, start, stop)
    if tag != _FIRST or stop != end or inner != (_THIRD if role >= _CONTROL_QUBITS else _FLOAT):
        raise UnusualError
    if role < _CONTROL_QUBITS:
        values[role] = _number(data, start)
    elif start < stop and role == _CONTROL_QUBITS:
        row[CONTROL] = _listed(names[0], data, start, stop)
    elif start < stop:
        row[CONTROL_VALUE] = _byte(data, start) - ord("0") if stop == start + 1 else -1


@_checked
def _parse(
    data: np.ndarray,
    rows: np.ndarray,
    numbers: np.ndarray,
    names: np.ndarray,
    values: np.ndarray,
    gates: np.ndarray,
    arguments: np.ndarray,
) -> tuple[int, int]:
    """Fills `rows`, `numbers` and `names`, and gives the numbers of gates and of moments."""
    language, _, at = _field(data, 0, len(data))
    circuit, at, end = _field(data, at, len(data))
    strategy, _, at = _field(data, at, end)
    if language != _FIRST or circuit != _SECOND or strategy != _STRATEGY or end != len(data):
        raise UnusualError
    count = depth = 0
    while at < end:
        tag, at, moment_end = _field(data, at, end)
        if tag != _SECOND:
            raise UnusualError
        while at < moment_end:
            tag, at, gate_end = _field(data, at, moment_end)
            first, start, at = _field(data, at, gate_end)
            name, start, stop = _field(data, start, at)
            if tag != _FIRST or first != _FIRST or name != _FIRST:
                raise UnusualError
            gate, row, qubits = gates[_known(gates, data, start, stop)], rows[count], 0
            for column in range(COLUMNS):
                row[column] = 0 if column == CONTROL_VALUE else -1
            for role in range(len(values)):
                values[role] = 0.0 if role == _SHIFT else math.nan
            while at < gate_end:
                tag, start, at = _field(data, at, gate_end)
                if tag == _SECOND:
                    _argument(data, start, at, row, values, names, arguments)
                    continue
                name, start, stop = _field(data, start, at)
                if tag != _THIRD or name != _SECOND or qubits == 2:
                    raise UnusualError
                row[QUBIT + qubits], qubits = _listed(names[0], data, start, stop), qubits + 1
            shift = values[_SHIFT]
            row[KIND] = gate[1] if shift == 0 else gate[2] if shift == -0.5 else -1
            row[MOMENT] = depth
            if not math.isnan(values[_GAMMA]) and gate[3]:  # It is a channel's last number.
                values[gate[3] - 1] = values[_GAMMA]
            for k in range(ANGLES):
                number = values[k] if k < gate[3] else 0.0
                if k < gate[3] and gate[1] < _FIRST_CHANNEL:
                    number = _rounded(number) * _rounded(values[_FACTOR + k])
                numbers[count, k] = number
            count += 1
        depth += 1
    return count, depth


def _hashed(name: bytes) -> int:
    total = functools.reduce(lambda so_far, byte: so_far * 1_099_511_628_211 ^ byte, name, 1)
    return (total + 2**63) % 2**64 - 2**63


def _gate_row(name: bytes, gate: type) -> tuple[int, ...]:
    """The hash, the kinds without and with a global shift, and the number of angles."""
    plain = CODES[gate, 0.0]
    return _hashed(name), plain, CODES.get((gate, -0.5), -1), FIELD_COUNTS[plain]


_GATE_ROWS = np.array(
    [
        *(_gate_row(*pair) for pair in _GATES.items()),
        *(
            (_hashed(name), kind, -1, CHANNELS[kind][1])
            for name, kind in zip(_CHANNELS, CHANNELS, strict=True)
        ),
    ]
)
_ARGUMENT_ROWS = np.array([(_hashed(name), role) for name, role in _ARGUMENTS.items()])


def parse(data: bytes) -> tuple[int, np.ndarray, np.ndarray, list[bytes], list[bytes]]:
    """The depth, rows and numbers, not yet validated, and the names of the qubits and symbols."""
    most = len(data) // _SMALLEST_GATE
    rows, numbers = np.empty((most, COLUMNS), np.int32), np.empty((most, ANGLES))
    names = np.empty((2, 1 + _MOST_NAMES, 3), np.int64)
    names[:, 0] = 0
    tables = np.empty(_CONTROL_QUBITS), _GATE_ROWS, _ARGUMENT_ROWS
    try:
        count, depth = _parse(np.frombuffer(data, np.uint8), rows, numbers, names, *tables)
    except IndexError:
        raise UnusualError from None
    qubits, symbols = (
        [data[start:stop] for _, start, stop in one[1 : 1 + one[0, 0]].tolist()] for one in names
    )
    return depth, rows[:count].copy(), numbers[:count].copy(), qubits, symbols
