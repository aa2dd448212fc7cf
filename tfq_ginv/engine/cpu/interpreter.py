"""The one compiled entry point: it runs a list of steps on groups of samples."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tfq_ginv.compilation.slots import Forms
from tfq_ginv.engine.cpu import plan as p
from tfq_ginv.engine.cpu.diagonals import apply_phase
from tfq_ginv.engine.cpu.evolution import evolve
from tfq_ginv.engine.cpu.matrices import apply_fused, apply_matrix, swap_with_lane
from tfq_ginv.engine.cpu.pauli_sums import add_overlaps, multiply
from tfq_ginv.engine.cpu.rotations import rotate
from tfq_ginv.engine.cpu.simd import (
    BARE,
    Array,
    inlined,
    lane_count,
    matching,
    pack,
    popcount,
    store,
    zero,
)
from tfq_ginv.engine.cpu.transfers import clear, contract, copy_vectors, expand, move_tile, transfer
from tfq_ginv.engine.cpu.turns import turn_lanes, turn_vectors
from tfq_ginv.jit import jit
from tfq_ginv.limits import EVOLUTION_NORM

# A step is a row (action, segment). Threads that share a state split each step, except the first
# four, which one of them runs.
(
    SET_ANGLES,
    SET_UPSTREAM,
    GET_EXPECTATIONS,
    GET_GRADIENTS,
    START,
    ADVANCE,
    MEASURE,
    KEEP,
    RESTORE,
    GET_STATES,
    SET_FINAL_STATES,
    SEED_FROM_READOUTS,
    SEED_FROM_STATES,
    REWIND,
    GET_STATE_GRADIENTS,
) = range(15)

_PLAIN_PYTHON = {"buffers", "execution", "runner", "scheduling", "threads"}
GAP = 19  # vectors between a state and its cotangent, so that they fall in different cache sets


class CallData(NamedTuple):
    """One call's data, a sample a row. States are complex viewed as real; unused fields, empty."""

    values: Array
    upstream: Array  # A column of ones, and then one a readout.
    expectations: Array  # Laid out as `upstream`.
    gradients: Array  # For `values`.
    states: Array
    kept: Array  # Final states: a row a sample, or with readouts a row a group in vector layout.
    cotangents: Array
    out: Array


class Memory(NamedTuple):
    """Working memory: a row of `shared` a state in flight, and of the others a thread."""

    shared: Array  # The angles, the readouts' coefficients, the state and its cotangent.
    private: Array  # A block, scratch, and a tile each of the state and of its cotangent.
    sums: Array


@inlined
def _apply(
    state: Array,
    cotangent: Array | None,
    base: int,
    operation: Array,
    plan: p.Plan,
    angles: Array,
    sums: Array,
    block: Array,
    scratch: Array,
) -> None:
    kind, span = operation[p.KIND], operation[p.SPAN]
    terms = plan.terms[operation[p.FIRST] : operation[p.LAST]]
    if kind == p.TURN:
        turn_vectors(state, cotangent, span, terms, angles, sums, block)
    elif kind == p.TURN_LANES_X:
        turn_lanes(state, cotangent, span, terms, angles, sums, None)
    elif kind == p.TURN_LANES_Y:
        turn_lanes(state, cotangent, span, terms, angles, sums, True)
    elif kind == p.ROTATE:
        rotate(state, cotangent, span, base, terms[0], angles, sums)
    elif kind == p.PHASE:
        apply_phase(state, cotangent, span, base, terms, angles, sums, block, scratch)
    elif kind == p.EVOLVE:
        varies = operation[p.VARIES]
        evolve(state, cotangent, span, base, terms, varies, angles, sums, block, scratch)
    elif kind == p.FUSED:
        apply_fused(state, cotangent, base, operation, plan, angles, sums, scratch)
    elif kind == p.MATRIX:
        apply_matrix(state, cotangent, base, operation, plan, scratch)


@inlined
def _run_segment(
    state: Array,
    cotangent: Array,
    backwards: bool,
    segment: Array,
    plan: p.Plan,
    angles: Array,
    sums: Array,
    private: Array,
    part: int,
    parts: int,
) -> None:
    lanes, mask = lane_count(state), segment[p.TILE_MASK]
    size, in_place = 1 << popcount(mask), mask & (mask + 1) == 0
    angles, sums = angles[segment[p.SLOT_SHIFT] * lanes :], sums[segment[p.SLOT_SHIFT] * lanes :]
    scratch = private[p.WIDE_BLOCK * lanes :]
    tile = scratch[2 * lanes * plan.scratch_vectors :]
    other_tile = tile[2 * lanes * (plan.tile_vectors + GAP) :]
    corner = 0
    for number in range(segment[p.TILES] * (part + 1) // parts):
        if number >= segment[p.TILES] * part // parts:
            if in_place:
                tile, other_tile = state[2 * lanes * corner :], cotangent[2 * lanes * corner :]
            else:
                move_tile(tile, state, True, corner, mask)
                if backwards:
                    move_tile(other_tile, cotangent, True, corner, mask)
            base, first, last = number * size, segment[p.START], segment[p.STOP]
            for k in range(last - first):
                operation = plan.operations[last - 1 - k if backwards else first + k]
                if operation[p.KIND] == p.SWAP:
                    swap_with_lane(tile, operation[p.SPAN], operation[p.TARGETS])
                    if backwards:
                        swap_with_lane(other_tile, operation[p.SPAN], operation[p.TARGETS])
                elif backwards:
                    _apply(tile, other_tile, base, operation, plan, angles, sums, private, scratch)
                else:
                    _apply(tile, None, base, operation, plan, angles, sums, private, scratch)
            if not in_place:
                move_tile(tile, state, False, corner, mask)
                if backwards:
                    move_tile(other_tile, cotangent, False, corner, mask)
        corner = ((corner | mask) + 1) & ~mask


def _compile(fingerprint: str) -> Callable[..., None]:
    @jit(**BARE)
    def interpret(
        plan: p.Plan,
        angle_forms: Forms,
        readout_forms: Forms,
        call: CallData,
        memory: Memory,
        steps: Array,
        first_group: int,
        last_group: int,
        thread: int,
        parts: int,
    ) -> None:
        """Runs `steps` as `thread`: alone on its own state, or as one of `parts` on state 0."""
        len(fingerprint)
        part, shared = (0, memory.shared[thread]) if parts == 1 else (thread, memory.shared[0])
        private, sums = memory.private[thread], memory.sums[thread]
        all_sums = memory.sums[thread - part : thread - part + parts]
        lanes, bits, vectors = lane_count(shared), plan.lane_bits, 1 << plan.vector_bits
        angles = shared
        coefficients = angles[lanes * len(angle_forms.periodic) :]
        state = coefficients[lanes * len(readout_forms.periodic) :]
        cotangent = state[2 * lanes * (vectors + GAP) :]
        start = vectors // p.BLOCK * part // parts * p.BLOCK
        stop = vectors // p.BLOCK * (part + 1) // parts * p.BLOCK
        for group in range(first_group, last_group):
            rows = slice(group * (lanes >> bits), (group + 1) * (lanes >> bits))
            for step in range(len(steps)):
                action = steps[step, 0]
                if action in (ADVANCE, REWIND):
                    segment = plan.segments[steps[step, 1]]
                    _run_segment(
                        state, cotangent, action == REWIND, segment, plan,
                        angles, sums, private, part, parts,
                    )  # fmt: skip
                elif action == SET_ANGLES:
                    expand(angles, angle_forms, call.values[rows], 0.5 / math.pi, bits)
                    clear(all_sums)
                elif action == SET_UPSTREAM:
                    expand(coefficients, readout_forms, call.upstream[rows], 2.0, bits)
                elif action in (GET_EXPECTATIONS, GET_GRADIENTS):
                    forms = angle_forms if action == GET_GRADIENTS else readout_forms
                    values = call.values if action == GET_GRADIENTS else call.upstream
                    totals = call.gradients if action == GET_GRADIENTS else call.expectations
                    contract(totals[rows], forms, values[rows], all_sums, lanes, bits)
                elif action == MEASURE:
                    add_overlaps(None, state, 1.0, start, stop, 0, plan.words, sums, private)
                elif action == SEED_FROM_READOUTS:
                    multiply(
                        cotangent, state, 0.0, 1 + 0j, start, stop, 0,
                        plan.words, coefficients, private,
                    )  # fmt: skip
                elif action == KEEP:
                    copy_vectors(call.kept[group], state, start, stop)
                elif action == RESTORE:
                    copy_vectors(state, call.kept[group], start, stop)
                else:
                    backwards = action in (SEED_FROM_STATES, GET_STATE_GRADIENTS)
                    buffer = cotangent if backwards else state
                    at_input = action in (START, GET_STATE_GRADIENTS)
                    layout = plan.first_layout if at_input else plan.last_layout
                    inwards = action not in (GET_STATES, GET_STATE_GRADIENTS)
                    data = call.out
                    if inwards:
                        data = call.states if at_input else call.kept
                        data = call.cotangents if backwards else data
                        for i in range(start, stop):
                            store(buffer, i, zero(buffer))
                    if len(data):
                        transfer(buffer, data[rows], inwards, plan, layout, start, stop)
                    elif start == 0:
                        ones = matching(buffer, (1 << bits) - 1, 0)
                        store(buffer, 0, pack(ones, zero(buffer).real))

    return interpret


def _fingerprint() -> str:
    """Numba's cache watches one file and the closure, so this stands for the kernels' files."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    sources = b"".join(file.read_bytes() for file in files if file.stem not in _PLAIN_PYTHON)
    return f"{hashlib.sha256(sources).hexdigest()} {EVOLUTION_NORM}"


interpret = _compile(_fingerprint())
