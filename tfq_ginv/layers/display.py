"""How a notebook shows a layer."""

import html
import itertools

import cirq

from tfq_ginv.measurement.blueprint import Blueprint

_MAX_QUBITS, _MAX_MOMENTS, _MAX_READOUTS, _MAX_WORDS, _MAX_LABEL = 16, 40, 6, 8, 60


def blueprint_html(title: str, blueprint: Blueprint, weights: int) -> str:
    """A heading, then the start of the circuit and of the readouts, in a box that scrolls."""
    counts = {"qubit": len(blueprint.qubits), "weight": weights, "feature": len(blueprint.features)}
    heading = ", ".join(f"{k:,} {noun}{'s' * (k != 1)}" for noun, k in counts.items() if k)
    parts = [*_diagram(blueprint), *_readouts(blueprint)]
    return (
        f"<b>{html.escape(title)}</b>: {heading}"
        f'<pre style="overflow: auto; white-space: pre;">{html.escape(chr(10).join(parts))}</pre>'
    )


def _diagram(blueprint: Blueprint) -> list[str]:
    circuit, qubits = blueprint.circuit, blueprint.qubits[:_MAX_QUBITS]
    if not circuit:
        return []
    shown = cirq.Circuit(
        cirq.Moment(op for op in moment if not set(op.qubits).isdisjoint(qubits))
        for moment in circuit[:_MAX_MOMENTS]
    )

    order = cirq.QubitOrder.explicit(qubits, fallback=cirq.QubitOrder.DEFAULT)
    drawer = shown.to_text_diagram_drawer(qubit_order=order, get_circuit_diagram_info=_labels)
    lines = [drawer.render(horizontal_spacing=3)]
    if len(circuit) > _MAX_MOMENTS:
        lines.append(f"(only the first {_MAX_MOMENTS} of {len(circuit):,} moments)")
    if len(shown.all_qubits()) < len(circuit.all_qubits()):
        lines.append(f"(only gates that touch the first {_MAX_QUBITS} qubits)")
    return [*lines, ""]


def _labels(op: cirq.Operation, args: cirq.CircuitDiagramInfoArgs) -> cirq.CircuitDiagramInfo:
    info = cirq.circuit_diagram_info(op, args, None) or cirq.CircuitDiagramInfo(
        [str(op.gate or op), *(f"#{k + 1}" for k in range(1, len(op.qubits)))]
    )
    return info.with_wire_symbols([_short(label) for label in info.wire_symbols])


def _readouts(blueprint: Blueprint) -> list[str]:
    if blueprint.readout is None:
        return ["outputs the state"]
    lines = []
    for item in blueprint.readout[:_MAX_READOUTS]:
        if isinstance(item, cirq.PauliSum):
            start = cirq.PauliSum.from_pauli_strings([*itertools.islice(item, _MAX_WORDS)])
            lines.append(f"reads {start}{' + ...' * (len(item) > _MAX_WORDS)}")
        else:
            lines.append(f"reads {_short(str(item))}")
    if left := len(blueprint.readout[_MAX_READOUTS:]):
        lines.append(f"and {left:,} more")
    return lines


def _short(text: str) -> str:
    return text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 3] + "..."
