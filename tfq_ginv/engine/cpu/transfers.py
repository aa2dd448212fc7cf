"""Kernels that move data between the caller's arrays and the vector layout."""

from typing import Any

import numpy as np

from tfq_ginv.engine.cpu.simd import kernel, lane_count, load, store
from tfq_ginv.engine.plan import LANE_FIELD, Forms, Plan

Array = np.ndarray


@kernel
def expand(table: Array, forms: Forms, values: Array, unit: float, lane_bits: int) -> None:
    """Fills one vector of `table` a slot with `unit` times its form, a sample a row of `values`."""
    lanes = lane_count(table)
    for slot in range(len(forms.periodic)):
        for sample in range(lanes >> lane_bits):
            total, row = 0.0, min(sample, len(values) - 1)  # Spare lanes repeat the last sample.
            for k in range(forms.starts[slot], forms.starts[slot + 1]):
                product = values[row, forms.left[k]] * values[row, forms.right[k]]
                total += unit * forms.scales[k] * product
            if forms.periodic[slot]:
                total -= np.rint(total)  # Large angles keep their accuracy in single precision.
            first = slot * lanes + (sample << lane_bits)
            for lane in range(first, first + (1 << lane_bits)):
                table[lane] = total


@kernel
def contract(
    out: Array, forms: Forms, values: Array, sums: Array, lanes: int, lane_bits: int
) -> None:
    """The transpose of `expand`'s derivative, on the rows of `sums` added up. It clears them."""
    for row in range(len(sums)):
        for slot in range(len(forms.periodic)):
            for sample in range(len(values)):
                total, first = 0.0, slot * lanes + (sample << lane_bits)
                for lane in range(first, first + (1 << lane_bits)):
                    total += sums[row, lane]
                for k in range(forms.starts[slot], forms.starts[slot + 1]):
                    left, right = forms.left[k], forms.right[k]
                    out[sample, left] += total * forms.scales[k] * values[sample, right]
                    out[sample, right] += total * forms.scales[k] * values[sample, left]
        for lane in range(len(forms.periodic) * lanes):
            sums[row, lane] = 0.0


@kernel
def transfer(
    state: Array, rows: Array, inwards: bool, plan: Plan, layout: Array, start: int, stop: int
) -> None:
    """Copies amplitudes between `state` and `rows`, complex states viewed as real."""
    lanes, width = np.uint64(lane_count(state)), np.uint64(1 << plan.lane_bits)
    one, two = np.uint64(1), np.uint64(2)  # Unsigned indices skip the check for negative ones.
    for vector in range(start, min(stop, plan.used_vectors)):
        corner = 0
        for bit in range(plan.vector_bits):
            corner += (vector >> bit & 1) * layout[(1 << LANE_FIELD) + bit]
        for sample in range(np.uint64(len(rows))):
            first = two * np.uint64(vector) * lanes + sample * width
            for lane in range(width):
                inner, outer = first + lane, two * np.uint64(corner + layout[lane])
                if inwards:
                    state[inner] = rows[sample, outer]
                    state[inner + lanes] = rows[sample, outer + one]
                else:
                    rows[sample, outer] = state[inner]
                    rows[sample, outer + one] = state[inner + lanes]


@kernel
def copy_vectors(target: Array, source: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        store(target, i, load(source, i))


@kernel
def move_tile(tile: Array, state: Array, inwards: Any, corner: int, mask: int) -> None:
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
