"""How a notebook shows groups and operators. All text is escaped here."""

import decimal
import html
from collections.abc import Iterable, Sequence

import cirq
import numpy as np

from tfq_ginv.groups.paulis import Terms

MAX_ROWS = 12
_MAX_WORDS = 8
_MAX_CHARACTERS = 200


def text(content: str) -> str:
    return html.escape(shortened(content, 5 * _MAX_CHARACTERS))


def table(title: str, detail: str, rows: Iterable[Sequence[str]] = (), left_out: int = 0) -> str:
    """A line of heading over rows of plain text, of which `left_out` more exist."""
    listed = [*rows, *([["...", f"{number(left_out)} more"]] if left_out > 0 else [])]
    cell = '<td style="text-align: left;">{}</td>'.format
    body = "".join(
        f"<tr>{''.join(cell(html.escape(shortened(item))) for item in row)}</tr>" for row in listed
    )
    heading = f"<b>{html.escape(shortened(title))}</b> {html.escape(detail)}"
    return f"<div>{heading}{f'<table>{body}</table>' if body else ''}</div>"


def counted(count: int, noun: str) -> str:
    return f"{number(count)} {noun}{'s' * (count != 1)}"


def number(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"{decimal.Decimal(count):.3e}"


def formula(terms: Terms, qubits: Sequence[cirq.Qid]) -> str:
    """The first few terms, such as "0.5 X₀ Z₁ - Y₂"."""
    parts = []
    for letters, value in zip(terms.words[:_MAX_WORDS], terms.coefficients.real, strict=False):
        name = " ".join(f"{'IXYZ'[letters[j]]}{_index(qubits[j])}" for j in np.flatnonzero(letters))
        size = f"{abs(value):.3g} "
        parts.append(f"{'-' if value < 0 else '+'} {size * (size != '1 ')}{name or 'I'}")
    if len(terms.words) > _MAX_WORDS:
        parts.append(f"+ ... ({len(terms.words):,} terms)")
    return " ".join(parts).removeprefix("+ ") or "0"


def _index(qubit: cirq.Qid) -> str:
    if isinstance(qubit, cirq.LineQubit):
        return str(qubit.x).translate(str.maketrans("-0123456789", "₋₀₁₂₃₄₅₆₇₈₉"))
    return f"({qubit.row}, {qubit.col})" if isinstance(qubit, cirq.GridQubit) else f"({qubit})"


def shortened(content: str, limit: int = _MAX_CHARACTERS) -> str:
    """Leaves out the middle, since the end of a sum says how long it is."""
    return content if len(content) <= limit else f"{content[: limit - 35]} ... {content[-30:]}"
