"""Assertions that a Keras model, or any function of a batch, respects a symmetry."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.groups import Element, Group
from tfq_ginv.groups.base import Seed, check_group
from tfq_ginv.measurement.quantum_data import read_circuit
from tfq_ginv.progress import mapped
from tfq_ginv.serialization import circuit_to_bytes

__all__ = ["assert_equivariant", "assert_invariant"]


def assert_invariant(
    model: Callable[[Any], Any],
    group: Group,
    inputs: Any,
    *,
    kind: str | None = None,
    samples: int = 8,
    seed: Seed = 0,
    atol: float = 1e-5,
    rtol: float = 1e-4,
    progress: bool = True,
) -> float:
    """Checks model(V x) = model(x) for every generator V and for some random elements.

    Args:
        model: A Keras model or layer, or a function. It may return a list or dict of arrays.
        inputs: A batch, as `Element.act` takes it, or a tensor of circuits on the group's qubits.
        kind: What the input is, where its shape does not tell; see `Element.act`.
        samples: The number of random elements.
        atol: An output may change by `atol` + `rtol` times the largest of its values.

    Returns:
        The largest change.

    Raises:
        AssertionError: It names the worst element, the sample and the size of the change.

    >>> assert_invariant(lambda x: x.sum(axis=1), tg.groups.Symmetric(3), np.eye(3))
    0.0
    """
    return _check(model, group, inputs, None, kind, samples, seed, atol, rtol, progress)


def assert_equivariant(
    model: Callable[[Any], Any],
    group: Group,
    inputs: Any,
    *,
    kind: str | None = None,
    output_kind: str | None = None,
    copies: int = 1,
    samples: int = 8,
    seed: Seed = 0,
    atol: float = 1e-5,
    rtol: float = 1e-4,
    progress: bool = True,
) -> float:
    """Checks model(V x) = V model(x), where states may differ by a global phase (Definition 7).

    Args:
        output_kind: As `kind`, for the output.
        copies: How many copies of the group's qubits the output holds.

    The other arguments, the result and the error are those of `assert_invariant`.
    """

    def on_outputs(element: Element, outputs: Any) -> Any:
        return element.on_copies(copies).act(outputs, output_kind)

    return _check(model, group, inputs, on_outputs, kind, samples, seed, atol, rtol, progress)


def check_batch(inputs: Any) -> Any:
    if isinstance(inputs, tf.data.Dataset):
        raise TypeError("inputs must be one batch, such as next(iter(dataset.batch(8)))[0].")
    return inputs


def _check(
    model: Callable[[Any], Any],
    group: Group,
    inputs: Any,
    on_outputs: Callable[[Element, Any], Any] | None,
    kind: str | None,
    samples: int,
    seed: Seed,
    atol: float,
    rtol: float,
    progress: bool,
) -> float:
    if not (atol >= 0 and rtol >= 0):
        raise ValueError(f"atol and rtol must be zero or positive, got {atol} and {rtol}.")
    rng = np.random.default_rng(seed)
    elements = {f"generator {i}": v for i, v in enumerate(check_group(group).generators)}
    elements |= {f"random element {i}": group.sample(rng) for i in range(samples)}
    check_batch(inputs)
    moved = [_act(element, group, inputs, kind) for element in elements.values()]

    def run(data: Any) -> Any:
        return tf.nest.map_structure(np.array, model(data))

    outputs = run(inputs)
    if not all(part.size for part in tf.nest.flatten(outputs)):
        raise ValueError("The model's output is empty, so there is nothing to compare.")
    if not all(np.isfinite(part).all() for part in tf.nest.flatten(outputs)):
        raise AssertionError("The model's output holds NaN or infinity.")
    largest, failures = 0.0, []
    results = mapped(run, moved, "Symmetry check", progress)
    for (label, element), result in zip(elements.items(), results, strict=True):
        expected = on_outputs(element, outputs) if on_outputs else outputs
        pairs = zip(tf.nest.flatten(result), tf.nest.flatten(expected), strict=True)
        for actual, wanted in pairs:
            errors = _errors(actual, wanted, up_to_phase=on_outputs is not None)
            largest, allowed = max(largest, errors.max()), atol + rtol * abs(1.0 * wanted).max()
            if errors.max() > allowed:
                failures.append((errors.max(), allowed, errors.argmax(), label))
    if failures:
        error, allowed, sample, label = max(failures)
        raise AssertionError(
            f"The model is not {'equivariant' if on_outputs else 'invariant'} under {group!r}: "
            f"{len({failure[-1] for failure in failures})} of {len(elements)} elements fail. The "
            f"worst is {label}, {elements[label].name}, which is off by {error:.3g} on sample "
            f"{sample}, where {allowed:.3g} is allowed."
        )
    return float(largest)


def _act(element: Element, group: Group, inputs: Any, kind: str | None) -> Any:
    """The transformed inputs, as tensors if any of them was one."""
    if tf.is_tensor(inputs) and inputs.dtype == tf.string:
        gates = element.circuit(group.qubits)
        circuits = (read_circuit(item, group.qubits) + gates for item in inputs.numpy())
        return tf.constant([circuit_to_bytes(circuit, group.qubits) for circuit in circuits])
    moved = element.act(inputs, kind)
    if any(map(tf.is_tensor, tf.nest.flatten(inputs))):
        return tf.nest.map_structure(tf.constant, moved)
    return moved


def _errors(actual: np.ndarray, wanted: np.ndarray, up_to_phase: bool) -> np.ndarray:
    """The largest difference in each sample. NaN counts as infinite."""
    if actual.shape != wanted.shape:
        raise AssertionError(f"The output's shape changed from {wanted.shape} to {actual.shape}.")
    if up_to_phase and np.iscomplexobj(actual) and actual.ndim == 2:
        wanted = wanted * np.exp(1j * np.angle((wanted.conj() * actual).sum(1, keepdims=True)))
    differences = np.atleast_1d(abs(1.0 * actual - wanted))
    return np.nan_to_num(differences, nan=np.inf).reshape(len(differences), -1).max(axis=1)
