"""Pauli sums as the elements of a string tensor, in our form and in TensorFlow Quantum's.

Ours has three lines: its name and version, the qubits, and the words with their coefficients.
"""

import functools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import cirq

from .formats import decode, encode

Term = tuple[int, int, float]
"""A word's masks x and z, and its coefficient."""

_NAME = b"tfq_ginv operator "
_VERSION = b"1"
_LETTERS = {"I": (0, 0), "X": (1, 0), "Y": (1, 1), "Z": (0, 1)}
_KEPT = 1 << 14


class _ForeignQubitError(Exception):
    """An operator acts outside the register."""


def operator_to_bytes(total: cirq.PauliSum) -> bytes:
    """For a sum with real coefficients."""
    qubits = total.qubits
    places = {qubit: place for place, qubit in enumerate(qubits)}
    words = (" ".join(f"{gate}{places[qubit]}" for qubit, gate in term.items()) for term in total)
    terms = [*zip(words, (complex(term.coefficient).real for term in total), strict=True)]
    return b"\n".join([_NAME + _VERSION, _qubits_to_bytes(qubits), json.dumps(terms).encode()])


@functools.lru_cache(_KEPT)
def _qubits_to_bytes(qubits: tuple[cirq.Qid, ...]) -> bytes:
    return json.dumps(encode(qubits), separators=(",", ":")).encode()


class OperatorReader:
    """Reads elements in either form, onto a register whose qubits have these `masks`."""

    def __init__(self, masks: Mapping[cirq.Qid, int]) -> None:
        self._masks = masks
        self._register = functools.lru_cache(_KEPT)(self._read_register)
        self._our_word = functools.lru_cache(_KEPT)(self._read_word)
        self._tfq_mask = functools.lru_cache(_KEPT)(self._read_tfq_qubit)

    def terms(self, data: bytes) -> list[Term]:
        try:
            terms = [*(self._ours(data) if data.startswith(_NAME) else self._tfqs(data))]
            if not all(math.isfinite(term[2]) for term in terms):
                raise ValueError("a coefficient is not finite")
        except _ForeignQubitError as error:
            raise ValueError(
                f"An operator acts on {error.args[0]!r}, which the layer's qubits {[*self._masks]} "
                "do not include. Pass them all as `qubits=`."
            ) from None
        except Exception as error:  # Each parser has its own kinds.
            raise ValueError(
                "Expected a Pauli sum from tfq_ginv.datasets.to_tensor or tfq.convert_to_tensor, "
                f"got {data[:40]!r}: {error}"
            ) from error
        return terms

    def _mask(self, qubit: cirq.Qid) -> int:
        if qubit not in self._masks:
            raise _ForeignQubitError(qubit)
        return self._masks[qubit]

    def _ours(self, data: bytes) -> Iterator[Term]:
        header, register, terms = data.split(b"\n")
        if header != _NAME + _VERSION:
            raise ValueError("it has a newer format version. Upgrade tfq_ginv")
        for word, coefficient in json.loads(terms.decode()):
            yield *self._our_word(register, word), coefficient

    def _read_register(self, data: bytes) -> dict[str, int]:
        return {str(k): self._mask(qubit) for k, qubit in enumerate(decode(json.loads(data)))}

    def _read_word(self, register: bytes, word: str) -> tuple[int, int]:
        masks = self._register(register)
        return _word((masks[part[1:]], part[0]) for part in word.split())

    def _tfqs(self, data: bytes) -> Iterator[Term]:
        total = _tfq_message().FromString(data)
        if data and not total.terms:
            raise ValueError("it has no terms")
        for term in total.terms:
            if not abs(term.coefficient_imag) <= 1e-6 * abs(term.coefficient_real):
                raise ValueError("it is not Hermitian")
            letters = [(self._tfq_mask(one.qubit_id), one.pauli_type) for one in term.paulis]
            yield *_word(letters), term.coefficient_real

    def _read_tfq_qubit(self, name: str) -> int:
        return self._mask(cirq.q(*map(int, name.split("_"))))


def _word(letters: Iterable[tuple[int, str]]) -> tuple[int, int]:
    x = z = 0
    for mask, letter in letters:
        if (x | z) & mask:
            raise ValueError("a word has a qubit twice")
        has_x, has_z = _LETTERS[letter]
        x, z = x | mask * has_x, z | mask * has_z
    return x, z


@functools.cache
def _tfq_message() -> Any:
    """The class of TFQ's protocol buffer for a sum, so that TFQ need not be installed."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    text, number = {"type": kinds.TYPE_STRING}, {"type": kinds.TYPE_FLOAT}
    pairs, terms = ({"type_name": name, "label": kinds.LABEL_REPEATED} for name in ("Pair", "Term"))
    messages: dict[str, dict[str, Any]] = {
        "Pair": {"qubit_id": text, "pauli_type": text},
        "Term": {"coefficient_real": number, "coefficient_imag": number, "paulis": pairs},
        "Sum": {"terms": terms},
    }
    file = descriptor_pb2.FileDescriptorProto(name="sum.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for place, (field, kind) in enumerate(fields.items(), 1):
            message.field.add(name=field, number=place, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Sum"))
