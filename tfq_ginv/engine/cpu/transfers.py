"""Kernels that move data between the caller's arrays and the vector layout."""

import numpy as np

from tfq_ginv.compilation.slots import Forms
from tfq_ginv.engine.cpu.plan import LANE_FIELD, Plan
from tfq_ginv.engine.cpu.simd import Array, kernel, lane_count, load, store

_ONE, _TWO = np.uint64(1), np.uint64(2)  # Unsigned indices skip the check for negative ones.


@kernel
def expand(table: Array, forms: Forms, values: Array, unit: float, lane_bits: int) -> None:
    """Fills one vector of `table` a slot with `unit` times its form, a sample a row of `values`."""
    lanes, width = np.uint64(lane_count(table)), np.uint64(1 << lane_bits)
    last = np.uint64(len(values) - 1)
    for slot in range(np.uint64(len(forms.periodic))):
        first, stop = np.uint64(forms.starts[slot]), np.uint64(forms.starts[slot + _ONE])
        for sample in range(lanes // width):
            total, row = 0.0, min(sample, last)  # Spare lanes repeat the last sample.
            for k in range(first, stop):
                total += forms.scales[k] * values[row, forms.left[k]] * values[row, forms.right[k]]
            total *= unit
            if forms.periodic[slot]:
                total -= np.rint(total)  # Large angles keep their accuracy in single precision.
            table[slot * lanes + sample * width] = total
            for lane in range(_ONE, width):
                table[slot * lanes + sample * width + lane] = total


@kernel
def contract(
    out: Array, forms: Forms, values: Array, sums: Array, lane_count: int, lane_bits: int
) -> None:
    """The transpose of `expand`'s derivative, on the rows of `sums` added up. It clears them."""
    lanes, width = np.uint64(lane_count), np.uint64(1 << lane_bits)
    for row in range(len(sums)):
        for slot in range(np.uint64(len(forms.periodic))):
            for sample in range(np.uint64(len(values)) if width > _ONE else np.uint64(0)):
                first = slot * lanes + sample * width
                for lane in range(first + _ONE, first + width):
                    sums[row, first] += sums[row, lane]
            for k in range(np.uint64(forms.starts[slot]), np.uint64(forms.starts[slot + _ONE])):
                left, right, scale = forms.left[k], forms.right[k], forms.scales[k]
                for sample in range(np.uint64(len(values))):
                    total = scale * sums[row, slot * lanes + sample * width]
                    out[sample, left] += total * values[sample, right]
                    out[sample, right] += total * values[sample, left]
    clear(sums)


@kernel
def clear(sums: Array) -> None:
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            sums[row, column] = 0.0


@kernel
def transfer(
    state: Array, rows: Array, inwards: bool, plan: Plan, layout: Array, start: int, stop: int
) -> None:
    """Copies amplitudes between `state` and `rows`, complex states viewed as real."""
    lanes, width = np.uint64(lane_count(state)), np.uint64(1 << plan.lane_bits)
    for vector in range(start, min(stop, plan.used_vectors)):
        corner = 0
        for bit in range(plan.vector_bits):
            corner += (vector >> bit & 1) * layout[(1 << LANE_FIELD) + bit]
        for sample in range(np.uint64(len(rows))):
            first = _TWO * np.uint64(vector) * lanes + sample * width
            for lane in range(width):
                inner, outer = first + lane, _TWO * np.uint64(corner + layout[lane])
                if inwards:
                    state[inner] = rows[sample, outer]
                    state[inner + lanes] = rows[sample, outer + _ONE]
                else:
                    rows[sample, outer] = state[inner]
                    rows[sample, outer + _ONE] = state[inner + lanes]


@kernel
def copy_vectors(target: Array, source: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        store(target, i, load(source, i))


@kernel
def move_tile(tile: Array, state: Array, inwards: bool, corner: int, mask: int) -> None:
    """Gathers, or puts back, the vectors that differ from `corner` in the bits of `mask`."""
    offset = i = 0
    while True:
        if inwards:
            store(tile, i, load(state, corner | offset))
        else:
            store(state, corner | offset, load(tile, i))
        if offset == mask:
            return
        offset, i = (offset - mask) & mask, i + 1
