"""Assertions that a Keras model, or any function of a batch, respects a symmetry."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv import ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import Element, Group
from tfq_ginv.groups.base import Seed
from tfq_ginv.measurement.quantum_data import read_circuit
from tfq_ginv.progress import mapped
from tfq_ginv.serialization import circuit_to_bytes
from tfq_ginv.spaces.base import Kind, Space, Transform, check_symmetry

__all__ = ["assert_equivariant", "assert_invariant"]

Model = Callable[[Any], Any]
Move = Element | Transform

_NUDGES = (-8e-7, -6e-7, -4e-7, -2e-7, 2e-7, 4e-7, 6e-7, 8e-7)
_LABELS = ("mask", "kinds")
_MARGIN = 4
_DOUBLE_ROUNDING = 1e-14


class _Comparison(NamedTuple):
    sides: np.ndarray  # What came and what was expected, [2, batch, columns]
    scales: np.ndarray  # [columns]


class _Change(NamedTuple):
    size: float
    allowed: float
    sample: int
    label: str


def assert_invariant(
    model: Model,
    group: Group | Space,
    inputs: Any,
    *,
    kind: str | None = None,
    samples: int = 8,
    seed: Seed = 0,
    atol: float | None = None,
    rtol: float = 1e-5,
    progress: bool = True,
) -> float:
    """Checks model(V x) = model(x) for every generator V and for some random elements.

    Args:
        model: A Keras model or layer, or a function. It may return a list or dict of arrays.
        group: A group on qubits, or one of `tfq_ginv.spaces`.
        inputs: A batch of the space. For a group, a batch as `Element.act` takes it, or a tensor of
            circuits on the group's qubits.
        kind: What the input is, where its shape does not tell; see `Element.act`.
        samples: The number of random elements.
        atol: Each column of the output may change by `atol` + `rtol` times its largest value. By
            default it is that column's rounding error, measured on slightly changed inputs.

    Returns:
        The largest change.

    Raises:
        AssertionError: It names the worst element, the sample and the size of the change.

    >>> assert_invariant(lambda x: x.sum(axis=1), tg.groups.Symmetric(3), np.eye(3))
    0.0
    """
    return _check(model, group, inputs, None, kind, samples, seed, atol, rtol, progress)


def assert_equivariant(
    model: Model,
    group: Group | Space,
    inputs: Any,
    *,
    kind: str | None = None,
    output_kind: Kind | None = None,
    copies: int = 1,
    samples: int = 8,
    seed: Seed = 0,
    atol: float | None = None,
    rtol: float = 1e-5,
    progress: bool = True,
) -> float:
    """Checks model(V x) = V model(x), where states may differ by a global phase (Definition 7).

    Args:
        output_kind: As `kind`, for the output. For a space, see `Transform.act`. There a complex
            output is a state of `Encode`, and a real one by default has an entry for each
            element, point, pixel or feature.
        copies: How many copies of the group's qubits the output holds.

    The other arguments, the result and the error are those of `assert_invariant`.
    """

    def on_outputs(element: Move, outputs: Any) -> Any:
        if isinstance(element, Transform):
            if output_kind is not None or not np.iscomplexobj(outputs):
                return element.act(outputs, output_kind or _plain_kind(element.space, outputs))
            element = element.space.on_qubits(element)
        if isinstance(output_kind, Mapping):
            raise TypeError("Only a space takes a dict as `output_kind`.")
        return element.on_copies(copies).act(outputs, output_kind)

    return _check(model, group, inputs, on_outputs, kind, samples, seed, atol, rtol, progress)


def _plain_kind(space: Space, outputs: Any) -> str:
    """The kind of a real output, where its shape leaves no doubt."""
    shape, sites = np.shape(outputs)[1:], space.sites
    if not sites:
        return "vectors"
    may_turn = space.order == math.inf and shape[-1:] == space.shape[-1:]
    if not shape or may_turn or shape[: 2 * len(sites)] == 2 * sites:
        raise ValueError(
            f"This output of {space!r} may transform in several ways. Pass `output_kind`: 'each', "
            "'pairs', 'vectors' or 'data', or a dict of them."
        )
    return "each"


def check_batch(inputs: Any) -> Any:
    if isinstance(inputs, tf.data.Dataset):
        raise TypeError("inputs must be one batch, such as next(iter(dataset.batch(8)))[0].")
    return inputs


def _check(
    model: Model,
    group: Group | Space,
    inputs: Any,
    on_outputs: Callable[[Move, Any], Any] | None,
    kind: str | None,
    samples: int,
    seed: Seed,
    atol: float | None,
    rtol: float,
    progress: bool,
) -> float:
    if not (rtol >= 0 and (atol is None or atol >= 0)):
        raise ValueError(f"atol and rtol must be zero or positive, got {atol} and {rtol}.")
    rng, samples = np.random.default_rng(seed), positive_integer(samples, "samples", or_zero=True)
    generators: Sequence[Move] = check_symmetry(group).generators
    elements = {f"generator {i}": v for i, v in enumerate(generators)}
    elements |= {f"random element {i}": group.sample(rng) for i in range(samples)}
    check_batch(inputs)
    for element in [*elements.values()][:1]:  # Bad input is named before the model sees it.
        _act(element, group, inputs, kind)

    def run(element: Move | None, nudge: float) -> Any:
        data = _nudged(inputs, nudge, group)
        data = data if element is None else _act(element, group, data, kind)
        return tf.nest.map_structure(lambda one: np.array(ops.to_numpy(one)), model(data))

    unmoved = functools.cache(functools.partial(run, None))
    parts = tf.nest.flatten(unmoved(0.0))
    if not all(part.size for part in parts):
        raise ValueError("The model's output is empty, so there is nothing to compare.")
    if not all(np.isfinite(part).all() for part in parts):
        raise AssertionError("The model's output holds NaN or infinity.")

    def compare(label: str, nudge: float) -> list[_Comparison]:
        expected = on_outputs(elements[label], unmoved(nudge)) if on_outputs else unmoved(nudge)
        actual = run(elements[label], nudge)
        pairs = zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True)
        return [_compared(*pair, up_to_phase=on_outputs is not None) for pair in pairs]

    def judge(label: str) -> list[_Change]:
        return [*_judged(functools.cache(functools.partial(compare, label)), label, atol, rtol)]

    changes = [one for some in mapped(judge, elements, "Symmetry check", progress) for one in some]
    if failures := [change for change in changes if change.size > change.allowed]:
        worst = max(failures)
        raise AssertionError(
            f"The model is not {'equivariant' if on_outputs else 'invariant'} under {group!r}: "
            f"{len({failure.label for failure in failures})} of {len(elements)} elements fail. The "
            f"worst is {worst.label}, {elements[worst.label].name}, which is off by "
            f"{worst.size:.3g} on sample {worst.sample}, where {worst.allowed:.3g} is allowed."
        )
    return float(max((change.size for change in changes), default=0.0))


def _judged(
    compare: Callable[[float], list[_Comparison]], label: str, atol: float | None, rtol: float
) -> Iterator[_Change]:
    """For each output, its largest change and its largest one that is not allowed."""
    for index, (sides, scales) in enumerate(compare(0.0)):
        sizes = np.nan_to_num(abs(sides[0] - sides[1]), nan=np.inf)
        allowed = rtol * scales + (atol or 0.0)
        if atol is None and (sizes > allowed).any():
            # What the input's last digits can change, rounding can too.
            most = 1e-4 * scales + 1e-5 * max(1.0, scales.max())
            nudges = _NUDGES if (sizes <= allowed + most).all() else ()
            scatter = [abs(compare(nudge)[index].sides - sides) for nudge in nudges]
            rounding = _MARGIN * np.max(scatter, axis=(0, 1, 2)) if scatter else most
            allowed = allowed + np.clip(rounding, _DOUBLE_ROUNDING, most)
        for candidates in sizes, np.where(sizes > allowed, sizes, 0):
            sample, column = np.unravel_index(candidates.argmax(), sizes.shape)
            yield _Change(sizes[sample, column], allowed[column], int(sample), label)


def _compared(actual: np.ndarray, wanted: np.ndarray, *, up_to_phase: bool) -> _Comparison:
    if actual.shape != wanted.shape:
        raise AssertionError(f"The output's shape changed from {wanted.shape} to {actual.shape}.")
    is_state = np.iscomplexobj(actual)
    if up_to_phase and is_state and actual.ndim == 2:
        wanted = wanted * np.exp(1j * np.angle((wanted.conj() * actual).sum(1, keepdims=True)))
    rows = len(np.atleast_1d(actual))
    sides = 1.0 * np.reshape([actual, wanted], (2, rows, -1))
    scales = abs(sides[1]).max(axis=0)
    # A state's amplitudes share one scale.
    return _Comparison(sides, np.full_like(scales, scales.max()) if is_state else scales)


def _act(element: Move, group: Group | Space, inputs: Any, kind: str | None) -> Any:
    """The transformed inputs. Tensors are read as arrays, whose values can show them as states."""
    if isinstance(element, Transform) or isinstance(group, Space):
        return element.act(inputs, kind)
    if isinstance(inputs, list | tuple) and any(map(ops.is_tensor, inputs)):
        return type(inputs)(_act(element, group, part, kind) for part in inputs)
    if not ops.is_tensor(inputs):
        return element.act(inputs, kind)
    if ops.dtype(inputs).kind != "O":
        return ops.dialect(inputs).convert(element.act(ops.to_numpy(inputs), kind))
    gates = element.circuit(group.qubits)
    circuits = (read_circuit(item, group.qubits) + gates for item in inputs.numpy())
    return tf.constant([circuit_to_bytes(circuit, group.qubits) for circuit in circuits])


def _nudged(inputs: Any, nudge: float, group: Group | Space) -> Any:
    """The inputs, changed by as little as single precision rounds."""
    if not nudge:
        return inputs
    if isinstance(inputs, Mapping):
        return {key: one if key in _LABELS else _scaled(one, nudge) for key, one in inputs.items()}
    if isinstance(inputs, list | tuple):
        return type(inputs)(_nudged(part, nudge, group) for part in inputs)
    if isinstance(group, Space) or ops.to_numpy(inputs).dtype.kind not in "cO":
        return _scaled(inputs, nudge)
    # Quantum data are turned, since a gate's rounding also takes them in new directions.
    line, rng = cirq.LineQubit.range(group.n), np.random.default_rng(0)
    turns = [turn(nudge * rng.normal())(qubit) for qubit in line for turn in (cirq.rx, cirq.ry)]
    return _act(Element(group.n, tuple(turns)), group, inputs, None)


def _scaled(values: Any, nudge: float) -> Any:
    return values * (1 + nudge) if ops.to_numpy(values).dtype.kind in "fc" else values
