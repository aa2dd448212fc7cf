"""Names the gate that keeps a circuit from treating all qubits alike."""

import collections
import math
from collections.abc import Hashable, Sequence

from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Matrix, Primitive, Rotation, rotations, support
from tfq_ginv.paulis import Word, bits
from tfq_ginv.spin.dicke import kind_of


def family(step: Primitive | Channel) -> Hashable:
    """Equal for steps that differ only in their qubits."""
    if isinstance(step, Rotation):
        return step.slot, kind_of(step.x, step.z)
    if isinstance(step, Matrix | Channel):
        return step[1].tobytes(), support(step).bit_count()
    return tuple(map(family, rotations(step)))


def blame(
    circuit: Lowered, steps: Sequence[Primitive | Channel], word: Word, unless: str = ""
) -> tuple[str, float]:
    """Why `word` stands out in a layer of `steps`, and the share of them that are in order.

    Args:
        unless: What else a gate that has no equals could have been, as the end of a sentence.
    """
    families = [*map(family, steps)]
    counts, qubits = collections.Counter(families), word[0] | word[1]
    rare = [
        step
        for step, key in zip(steps, families, strict=True)
        if 2 * counts[key] < math.comb(circuit.n, support(step).bit_count())
    ]
    same = (step for step in rare if any(one[:2] == word for one in rotations(step)))
    if (odd := next(same, None) or next((s for s in rare if support(s) & qubits), None)) is None:
        reason = f"One of its layers differs from the rest in {spelled(circuit.n, word)}"
    else:
        reason = f"{circuit.named(odd)} has no equal on all the other qubits{unless}"
    # With no gate to blame, it is not known how much else would have to change.
    nearness = 0.5 if odd is None else 1 - len(rare) / len(steps)
    return f"The circuit does not treat all qubits alike. {reason}.", nearness


def spelled(n: int, word: Word) -> str:
    """Such as "Z3 Z7", with the qubits counted from 0 in the register's order."""
    x, z = word
    qubits = [*bits(x | z)][::-1]
    letters = ("IXZY"[bool(x & bit) + 2 * bool(z & bit)] for bit in qubits)
    parts = [f"{one}{n - bit.bit_length()}" for one, bit in zip(letters, qubits, strict=True)]
    return " ".join(parts if len(parts) <= 8 else [*parts[:7], "..."])
