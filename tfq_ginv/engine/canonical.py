"""An order of a small circuit's qubits and gates that follows from its structure alone.

Circuits that a symmetry maps to each other, such as the light cones round a ring, then come out
equal. It is a heuristic: a tie that is broken badly only leaves two of them apart.
"""

import collections
from collections.abc import Hashable, Sequence

from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Primitive, Rotation, mapped, support
from tfq_ginv.paulis import Word, bits

_Roles = dict[int, int]  # What a gate or a word does to each of its qubits.
_Part = tuple[Hashable, _Roles]


def in_canonical_order(
    circuit: Lowered, words: Sequence[Word]
) -> tuple[Lowered, list[int], list[Word]]:
    """The reordered circuit, the column that each of its values had, and the words in it."""
    gates = circuit.primitives
    depths = _depths(gates)
    parts: list[_Part] = [(0, _letters(word)) for word in words]
    for gate, depth in zip(gates, depths, strict=True):
        parts.append(((depth, *_scales(circuit, gate)), _roles(gate)))
    places = {qubit: 1 << place for place, qubit in enumerate(_ranked(circuit.n, parts))}

    def move(mask: int) -> int:
        return sum(places[qubit] for qubit in bits(mask))

    moved = [mapped(gate, move) for gate in gates]
    order = sorted(range(len(moved)), key=lambda k: (depths[k], support(moved[k])))
    ordered, columns = circuit.cut((moved[k] for k in order), (1 << circuit.n) - 1)
    return ordered, columns, [(move(x), move(z)) for x, z in words]


def _letters(word: Word) -> _Roles:
    x, z = word
    return {qubit: bool(qubit & x) + 2 * bool(qubit & z) for qubit in bits(x | z)}


def _roles(gate: Primitive | Channel) -> _Roles:
    """A rotation's letters are 1 to 3. Another gate's qubits are numbered from 4, targets first."""
    if isinstance(gate, Rotation):
        return _letters((gate.x, gate.z))
    targets = getattr(gate, "targets", ())
    roles = dict.fromkeys(bits(support(gate)), 4 + len(targets))
    return roles | {target: 4 + place for place, target in enumerate(targets)}


def _scales(circuit: Lowered, gate: Primitive | Channel) -> tuple[float, ...]:
    return tuple(circuit.slots.form(gate.slot).values()) if isinstance(gate, Rotation) else ()


def _depths(gates: Sequence[Primitive | Channel]) -> list[int]:
    """Gates of one depth commute: they share only qubits on which they have the same letter."""
    letter: dict[int, int] = {}  # of each qubit's latest run of gates
    within, before = collections.Counter[int](), collections.Counter[int]()  # the depths there
    depths = []
    for gate in gates:
        roles = _roles(gate)
        for qubit, role in roles.items():
            if role > 3 or role != letter.get(qubit):
                letter[qubit], before[qubit] = role, within[qubit]
        depths.append(1 + max((before[qubit] for qubit in roles), default=0))
        for qubit in roles:
            within[qubit] = max(within[qubit], depths[-1])
    return depths


def _ranked(n: int, parts: Sequence[_Part]) -> list[int]:
    """The qubits, by colour refinement. Where that stalls, one of a tie gets its own colour."""
    colours = dict.fromkeys(bits((1 << n) - 1), 0)
    while len(counts := collections.Counter(colours.values())) < n:
        refined = _refined(colours, parts)
        if len(set(refined.values())) == len(counts):
            tied = (qubit for qubit in colours if counts[colours[qubit]] > 1)
            chosen = min(tied, key=colours.__getitem__)
            refined[chosen] = hash((refined[chosen], 1))
        colours = refined
    return sorted(colours, key=colours.__getitem__)


def _refined(colours: dict[int, int], parts: Sequence[_Part]) -> dict[int, int]:
    """Hashes of numbers are the same in every process."""
    seen = dict.fromkeys(colours, 0)
    for label, roles in parts:
        members = sum(hash((role, colours[qubit])) for qubit, role in roles.items())
        for qubit, role in roles.items():
            seen[qubit] += hash((label, role, members))
    return {qubit: hash((colours[qubit], seen[qubit])) for qubit in colours}
