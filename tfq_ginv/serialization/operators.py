"""Pauli sums as the elements of a string tensor, in our form and in TensorFlow Quantum's.

Ours has three lines: its name and version, the qubits, and the words with their coefficients.
"""

import functools
import json
import math
from collections.abc import Iterator

import cirq

from .formats import decode, encode
from .tfq_format import NOT_INSTALLED

Term = tuple[list[tuple[cirq.Qid, str]], float]
"""The letter X, Y or Z of each qubit that has one, and a coefficient."""

_NAME = b"tfq_ginv operator "
_VERSION = b"1"
_LETTERS = frozenset("XYZ")


def operator_to_bytes(total: cirq.PauliSum) -> bytes:
    """For a sum with real coefficients."""
    qubits = total.qubits
    places = {qubit: place for place, qubit in enumerate(qubits)}
    terms = [
        [[[places[qubit], str(letter)] for qubit, letter in term.items()], term.coefficient.real]
        for term in total
    ]
    return b"\n".join([_NAME + _VERSION, _qubits_to_bytes(qubits), json.dumps(terms).encode()])


def operator_from_bytes(data: bytes) -> list[Term]:
    """The terms of an element in either form."""
    try:
        terms = [*(_ours(data) if data.startswith(_NAME) else _tfqs(data))]
        for word, coefficient in terms:
            letters = dict(word)
            if len(letters) < len(word) or not _LETTERS.issuperset(letters.values()):
                raise ValueError("a term is no Pauli word")
            if not math.isfinite(coefficient):
                raise ValueError("a coefficient is not finite")
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(
            "Expected a Pauli sum from tfq_ginv.datasets.to_tensor or tfq.convert_to_tensor, got "
            f"{data[:40]!r}: {error}"
        ) from error
    return terms


def _ours(data: bytes) -> Iterator[Term]:
    header, register, terms = data.split(b"\n")
    if header != _NAME + _VERSION:
        raise ValueError("it has a newer format version. Upgrade tfq_ginv")
    qubits = _qubits_from_bytes(register)
    for word, coefficient in json.loads(terms):
        yield [(qubits[place], letter) for place, letter in word], coefficient


@functools.lru_cache(maxsize=4096)
def _qubits_to_bytes(qubits: tuple[cirq.Qid, ...]) -> bytes:
    return json.dumps(encode(qubits), separators=(",", ":")).encode()


@functools.lru_cache(maxsize=4096)
def _qubits_from_bytes(data: bytes) -> dict[int, cirq.Qid]:
    qubits = decode(json.loads(data))
    if not all(isinstance(qubit, cirq.Qid) for qubit in qubits):
        raise ValueError("its qubits are damaged")
    return dict(enumerate(qubits))


def _tfqs(data: bytes) -> Iterator[Term]:
    try:
        from google.protobuf.message import DecodeError
        from tensorflow_quantum.core.proto import pauli_sum_pb2
    except ImportError as error:
        raise ValueError(f"it is not ours, and {NOT_INSTALLED}") from error
    try:
        total = pauli_sum_pb2.PauliSum.FromString(data)
    except DecodeError as error:
        raise ValueError(error) from error
    if data and not total.terms:
        raise ValueError("it has no terms")
    for term in total.terms:
        if not abs(term.coefficient_imag) <= 1e-6 * abs(term.coefficient_real):
            raise ValueError("it is not Hermitian")
        word = [(_tfq_qubit(one.qubit_id), one.pauli_type) for one in term.paulis]
        yield word, term.coefficient_real


@functools.lru_cache(maxsize=4096)
def _tfq_qubit(name: str) -> cirq.Qid:
    return cirq.q(*map(int, name.split("_")))
