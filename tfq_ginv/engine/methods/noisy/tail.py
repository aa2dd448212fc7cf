"""Folds the end of a noisy circuit into its readouts, where only the diagonal matters."""

from collections.abc import Sequence

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv.compilation.channels import transitions
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Primitive, Rotation, support

_LARGEST_TABLE = 1 << 20


def without_tail(
    circuit: Lowered, traces: scipy.sparse.csr_array
) -> tuple[Sequence[Primitive | Channel], scipy.sparse.csr_array]:
    """Fewer primitives, and the `traces` that give the same outputs after them.

    If the readouts are diagonal, so are those before a channel that only flips bits at random. They
    then have 2^n entries, where the channel would have run on 4^n.
    """
    side, count = 1 << circuit.n, traces.shape[0]
    if count * side > _LARGEST_TABLE or (traces.indices % (side + 1)).any():
        return circuit.primitives, traces
    diagonal = np.arange(side) * (side + 1)
    table = traces[:, diagonal].toarray().reshape(count, *[2] * circuit.n)
    kept, blocked = list[Primitive | Channel](), 0
    for one in reversed(circuit.primitives):
        is_last = not blocked & support(one)
        if is_last and isinstance(one, Rotation) and not one.x:
            continue
        if is_last and isinstance(one, Channel) and (flips := transitions(one)) is not None:
            axes = [table.ndim - target.bit_length() for target in one.targets]
            table = cirq.targeted_left_multiply(flips.T.reshape([2, 2] * len(axes)), table, axes)
        else:
            kept.append(one)
            blocked |= support(one)
    folded = scipy.sparse.csr_array(table.reshape(count, side))
    parts = folded.data, diagonal[folded.indices], folded.indptr
    return kept[::-1], scipy.sparse.csr_array(parts, traces.shape)
