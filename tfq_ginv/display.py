"""How a notebook shows things: tables, formulas, circuits and figures. All text is escaped here."""

import abc
import base64
import decimal
import html
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

import cirq
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MAX_ROWS = 12
_MAX_WORDS = 8
_MAX_READOUTS = 6
_MAX_QUBITS = 16
_MAX_MOMENTS = 40
_MAX_LABEL = 60
_MAX_CHARACTERS = 200


class Plotted(abc.ABC):
    """A result whose `plot` is its picture in a notebook."""

    @abc.abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes: ...

    def _repr_png_(self) -> bytes | None:
        return _png(self.plot)


def _png(draw: Callable[[Axes], object]) -> bytes:
    # Not through pyplot, whose figures a notebook would show a second time.
    figure, image = Figure(figsize=(6, 3.7), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(image, format="png")
    return image.getvalue()


def text(content: str) -> str:
    return html.escape(shortened(content, 5 * _MAX_CHARACTERS))


def table(title: str, detail: str, rows: Iterable[Sequence[object]] = (), left_out: int = 0) -> str:
    """A line of heading over rows of plain text, of which `left_out` more exist."""
    listed = list(rows)
    if left_out > 0:
        listed.append(["...", f"{number(left_out)} more"])
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in listed)
    heading = f"<b>{html.escape(shortened(title))}</b> {html.escape(detail)}"
    return f"<div>{heading}{f'<table>{body}</table>' if body else ''}</div>"


def _cell(content: object) -> str:
    return f'<td style="text-align: left;">{html.escape(shortened(str(content)))}</td>'


def summary(
    title: str, rows: Mapping[str, object], draw: Callable[[Axes], object] | None = None
) -> str:
    """A table of named values, beside the picture that `draw` puts on Matplotlib axes."""
    parts = table(title, "", rows.items())
    if draw is not None:
        data = base64.b64encode(_png(draw)).decode()
        parts += f'<img alt="{html.escape(title)}" src="data:image/png;base64,{data}">'
    style = "display: flex; flex-wrap: wrap; align-items: start; gap: 2em"
    return f'<div style="{style}">{parts}</div>'


def listing(title: str, counts: Mapping[str, int], lines: Iterable[str]) -> str:
    """A heading with the counts that are not 0, over lines of text in a box that scrolls."""
    heading = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    body = html.escape("\n".join(lines))
    style = "overflow: auto; white-space: pre;"
    return f'<b>{html.escape(title)}</b>: {heading}<pre style="{style}">{body}</pre>'


def counted(count: int, noun: str) -> str:
    return f"{number(count)} {noun}{'s' * (count != 1)}"


def number(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"{decimal.Decimal(count):.3e}"


def shortened(content: str, limit: int = _MAX_CHARACTERS) -> str:
    """Leaves out the middle, since the end of a sum says how long it is."""
    return content if len(content) <= limit else f"{content[: limit - 35]} ... {content[-30:]}"


def formula(words: np.ndarray, coefficients: np.ndarray, qubits: Sequence[cirq.Qid]) -> str:
    """The first few terms of `paulis.sums.Terms`, such as "0.5 X₀ Z₁ - Y₂"."""
    parts = []
    for letters, value in zip(words[:_MAX_WORDS], coefficients.real, strict=False):
        name = " ".join(f"{'IXYZ'[letters[j]]}{_index(qubits[j])}" for j in np.flatnonzero(letters))
        sign, size = "-" if value < 0 else "+", f"{abs(value):.3g}"
        factor = "" if size == "1" else f"{size} "
        parts.append(f"{sign} {factor}{name or 'I'}")
    if len(words) > _MAX_WORDS:
        parts.append(f"+ ... ({len(words):,} terms)")
    return " ".join(parts).removeprefix("+ ") or "0"


def _index(qubit: cirq.Qid) -> str:
    if isinstance(qubit, cirq.LineQubit):
        return str(qubit.x).translate(str.maketrans("-0123456789", "₋₀₁₂₃₄₅₆₇₈₉"))
    return f"({qubit.row}, {qubit.col})" if isinstance(qubit, cirq.GridQubit) else f"({qubit})"


def diagram(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> list[str]:
    """Lines of text that draw the start of a circuit."""
    qubits = qubits[:_MAX_QUBITS]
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
    return info.with_wire_symbols([shortened(label, _MAX_LABEL) for label in info.wire_symbols])


def readout_lines(readout: Sequence[object] | None, unitaries: bool = False) -> list[str]:
    if readout is None:
        return ["outputs the unitary" if unitaries else "outputs the state"]
    if not readout:
        return ["reads each sample's own operators"]
    lines = []
    for item in readout[:_MAX_READOUTS]:
        if isinstance(item, cirq.PauliSum):
            start = cirq.PauliSum.from_pauli_strings([*itertools.islice(item, _MAX_WORDS)])
            lines.append(f"reads {start}{' + ...' * (len(item) > _MAX_WORDS)}")
        else:
            lines.append(f"reads {shortened(str(item), _MAX_LABEL)}")
    if left := len(readout[_MAX_READOUTS:]):
        lines.append(f"and {left:,} more")
    return lines
