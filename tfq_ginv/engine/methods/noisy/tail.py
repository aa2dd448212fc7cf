"""Folds the end of a noisy circuit into its readouts, where only the diagonal matters."""

from collections.abc import Mapping, Sequence

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv.compilation.channels import Channel, Step

_LARGEST_TABLE = 1 << 20
_DIAGONAL_GATES = (cirq.ZPowGate, cirq.CZPowGate, cirq.ZZPowGate, cirq.CCZPowGate)


def without_tail(
    steps: Sequence[Step], traces: scipy.sparse.csr_array, masks: Mapping[cirq.Qid, int]
) -> tuple[Sequence[Step], scipy.sparse.csr_array]:
    """Fewer steps, and the `traces` that give the same outputs after them.

    If the readouts are diagonal, so are those before a step that only flips bits at random. They
    then have 2^n entries, where the step would have run on 4^n.
    """
    side, count = 1 << len(masks), traces.shape[0]
    if count * side > _LARGEST_TABLE or (traces.indices % (side + 1)).any():
        return steps, traces
    diagonal = np.arange(side) * (side + 1)
    table = traces[:, diagonal].toarray().reshape(count, *[2] * len(masks))
    kept, blocked = list[Step](), set[cirq.Qid]()
    for step in reversed(steps):
        flips = transitions(step) if blocked.isdisjoint(step.qubits) else None
        if flips is None:
            kept.append(step)
            blocked.update(step.qubits)
        else:
            axes = [table.ndim - masks[qubit].bit_length() for qubit in step.qubits]
            table = cirq.targeted_left_multiply(flips.T.reshape([2, 2] * len(axes)), table, axes)
    folded = scipy.sparse.csr_array(table.reshape(count, side))
    parts = folded.data, diagonal[folded.indices], folded.indptr
    return kept[::-1], scipy.sparse.csr_array(parts, traces.shape)


def transitions(step: Step) -> np.ndarray | None:
    """The chances [bits after, bits before], if coherences have no effect on them."""
    size = 1 << len(step.qubits)
    if not isinstance(step, Channel):
        return np.eye(size) if isinstance(step.gate, _DIAGONAL_GATES) else None
    rows = step.superoperator[:: size + 1]
    if abs(np.delete(rows, np.s_[:: size + 1], axis=1)).max() > 1e-15:
        return None
    return rows[:, :: size + 1].real
