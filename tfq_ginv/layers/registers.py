"""States pass from layer to layer by position, so the layers' names for the qubits must agree.

A tensor of states carries the registers of the layers that made it, as Keras's own carry masks.
Registers that share no qubit are two namings of the same wires, and cannot disagree.
"""

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import cirq
import tensorflow as tf

from tfq_ginv.layers.arguments import named_qubits
from tfq_ginv.layers.marks import Marks

if TYPE_CHECKING:
    from tfq_ginv.layers.base import QuantumLayer


class Register(NamedTuple):
    qubits: tuple[cirq.Qid, ...]
    layer: str
    ignores_names: bool


_MAKERS = Marks[tuple[Register, ...]]()


def carry_names(layer: "QuantumLayer", inputs: Any, outputs: Any) -> Any:
    """Checks the layer against those that made its inputs, and marks the states that it outputs."""
    earlier = [one for tensor in tf.nest.flatten(inputs) for one in _MAKERS.get(tensor) or ()]
    later = follow(layer, tuple(earlier))
    if layer.blueprint.readout is None:
        for tensor in tf.nest.flatten(outputs):
            _MAKERS[tensor] = later
    return outputs


def follow(layer: "QuantumLayer", earlier: tuple[Register, ...]) -> tuple[Register, ...]:
    """The registers of the layer's output, given those of its input."""
    named = earlier
    if qubits := _named_input(layer):
        named += (Register(qubits, layer.name, layer.ignores_names),)
    # Only one of equal registers is kept, so that a deep stack takes linear time.
    named = tuple({(one.qubits, one.ignores_names): one for one in named}.values())
    for first, second in itertools.combinations(named, 2):
        _compare(first, second)
    if members := getattr(layer, "layers", ()):
        for member in members:
            named = follow(member, named)
        return named
    if layer.blueprint.kept:  # The next layer may name the remaining qubits anew.
        return ()
    if layer.blueprint.source is None:
        return named
    return (Register(layer.blueprint.qubits, layer.name, layer.ignores_names),)


def _named_input(layer: "QuantumLayer") -> tuple[cirq.Qid, ...] | None:
    """None for a layer that takes any qubits, such as `SwapTest()`."""
    if layer.qubits is not None:
        return tuple(layer.qubits)
    readout = getattr(layer, "readout", None) or ()
    reads_by_name = bool(named_qubits(readout))
    return layer.blueprint.qubits if reads_by_name and layer.blueprint.source is None else None


def _compare(first: Register, second: Register) -> None:
    if first.qubits == second.qubits or set(first.qubits).isdisjoint(second.qubits):
        return
    if first.ignores_names and second.ignores_names:
        return
    pairs = itertools.zip_longest(first.qubits, second.qubits)
    place, (one, other) = next((k, pair) for k, pair in enumerate(pairs) if pair[0] != pair[1])
    raise ValueError(
        f"Layers are joined by the position of their qubits, but at position {place} the layer "
        f"{first.layer!r} has {one} and {second.layer!r} has {other}. Give both the same `qubits=`."
    )
