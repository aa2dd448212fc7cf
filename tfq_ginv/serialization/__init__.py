"""The one codec for circuits, expressions and the objects of this package.

Decoding builds only whitelisted classes from numbers and names. It never evaluates text.

A class takes part by defining `_json_dict_()`, which returns its constructor's keyword arguments,
or those of a classmethod `_from_json_dict_`. Ours are listed in `names`; others need `register`.
"""

from .circuits import circuit_from_bytes, circuit_to_bytes
from .classes import register
from .formats import decode, encode

__all__ = [
    "circuit_from_bytes",
    "circuit_to_bytes",
    "decode",
    "encode",
    "register",
]
