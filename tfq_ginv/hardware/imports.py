"""Bits and counts from elsewhere, and those in a checkpoint folder of version 0.1.0."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.checks import integer

_PART = re.compile(r"circuit_(\d+)_part_(\d+)\.npy")


def as_bits(given: Any, width: int, index: int, *, last_first: bool = False) -> np.ndarray:
    """[shots, width], from such an array, a `cirq.Result` or counts by outcome."""
    if isinstance(given, cirq.Result):
        given = np.hstack([*given.measurements.values()])
    elif isinstance(given, Mapping):
        counts = [integer(count, "A count", least=0) for count in given.values()]
        limits.require_memory(sum(counts) * width, f"The shots of circuit {index}")
        rows = np.array([_outcome(key, width, index) for key in given], np.uint8)
        given = rows.reshape(len(counts), width).repeat(counts, axis=0)
    bits = np.asarray(given)
    if bits.ndim != 2 or bits.shape[1] != width or not len(bits):
        raise ValueError(
            f"Circuit {index} measures {width} qubits, so its bits must have the shape "
            f"[shots, {width}] with at least one shot, but have {list(bits.shape)}."
        )
    if not np.isin(bits, (0, 1)).all():
        raise ValueError(f"The bits of circuit {index} must be 0 or 1.")
    return np.array(bits[:, ::-1] if last_first else bits, np.uint8)


def _outcome(key: Any, width: int, index: int) -> list[int]:
    if isinstance(key, int | np.integer):
        text = f"{key:0{width}b}"
    else:
        text = key.replace(" ", "") if isinstance(key, str) else "".join(map(str, map(int, key)))
    if not re.fullmatch(f"[01]{{{width}}}", text):
        raise ValueError(
            f"Circuit {index} measures {width} qubits, so {key!r} is no outcome of it."
        )
    return [*map(int, text)]


def checkpoint_parts(folder: Path) -> dict[str, tuple[int, np.ndarray]]:
    """Each batch's circuit and bits, by a name that is the same in any copy of the folder."""
    matches = filter(None, (_PART.fullmatch(path.name) for path in folder.glob("circuit_*")))
    parts = {}
    for match in sorted(matches, key=lambda one: (int(one[1]), int(one[2]))):
        manifest = json.loads((folder / "shots.json").read_text())
        if manifest.get("format") != 1:
            raise ValueError(f"The checkpoint {folder} has an unknown format.")
        bits = np.load(folder / match[0], allow_pickle=False)
        digest = hashlib.sha256(f"{manifest['circuits']} {match[0]}".encode() + bits.tobytes())
        parts[f"checkpoint-{digest.hexdigest()[:32]}"] = int(match[1]), bits
    return parts
