"""Gradients from values alone: parameter shifts and SPSA."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfq_ginv.backends.rotations import Block, Rotations
from tfq_ginv.measurement.blueprint import Blueprint

Estimator = Callable[..., np.ndarray]
"""Outputs [batch, outputs] from the operands `weights`, `features` and quantum data."""

SPSA_STEP = 0.1

_SWEEP_ELEMENTS = 1 << 22


def joined(weights: Any, features: Any, batch: int) -> np.ndarray:
    """Each sample's weights and then its features, [batch, symbols]."""
    parts = [np.asarray(() if part is None else part, float) for part in (weights, features)]
    return np.hstack([np.broadcast_to(part, (batch, part.shape[-1])) for part in parts])


class ParameterShift:
    """Unbiased derivatives from circuits in which one rotation at a time is turned further.

    The rule is applied to the uncontrolled rotations of `Rotations`, and the chain rule does the
    rest, so controls, tied weights and expressions need no rule of their own. A rotation costs two
    circuits for each copy that the readout takes. In an evolution whose terms do not commute, each
    term's rotation is inserted at the nodes of a Gauss rule (Banchi and Crooks' integral).

    Args:
        blueprint: What to differentiate.
        estimator: Makes an `Estimator` for a blueprint.
    """

    def __init__(self, blueprint: Blueprint, estimator: Callable[[Blueprint], Estimator]) -> None:
        self._blueprint, self._make_estimator = blueprint, estimator
        # k copies make the outputs trigonometric polynomials of degree k in each angle.
        degree = max(getattr(item, "copies", 1) for item in blueprint.readout or ())
        turns = np.arange(2 * degree)
        self._shifts = (turns + 0.5) / degree
        self._factors = (
            np.pi * (-1.0) ** turns / (4 * degree * np.sin(np.pi * self._shifts / 2) ** 2)
        )

    @functools.cached_property
    def _rotations(self) -> Rotations:
        blueprint = self._blueprint
        return Rotations(blueprint.circuit, blueprint.weights + blueprint.features, opened=True)

    @functools.cached_property
    def _estimate(self) -> Estimator:
        circuit, names = self._rotations.circuit, self._rotations.names
        return self._make_estimator(
            dataclasses.replace(self._blueprint, circuit=circuit, features=names, unused_weights=())
        )

    def __call__(
        self,
        wanted: str,
        upstream: np.ndarray,
        weights: Any = None,
        features: Any = None,
        **data: Any,
    ) -> np.ndarray:
        """The gradient of sum(upstream * outputs) for the operand `wanted`."""
        values = joined(weights, features, len(upstream))
        exponents = self._rotations.exponents(values)
        slopes = np.zeros_like(exponents)
        rules = list(self._rules(set(getattr(self._blueprint, wanted)), exponents))
        size = (exponents.size + sum(one.size for one in data.values())) * len(self._shifts)
        step = max(1, _SWEEP_ELEMENTS // max(size, 1))
        for start in range(0, len(rules), step):
            chunk = rules[start : start + step]
            sweep = np.array([rows for rule in chunk for rows in self._shifted(exponents, rule)])
            tiled = {name: np.concatenate([one] * len(sweep)) for name, one in data.items()}
            outputs = self._estimate(features=np.concatenate(sweep), **tiled)
            outputs = outputs.reshape(len(chunk), -1, *upstream.shape)
            found = np.einsum("rsbo,s,bo->rb", outputs, self._factors, upstream)
            for rule, slope in zip(chunk, found, strict=True):
                slopes[:, rule.target] += rule.weight * slope
        gradient, split = self._rotations.pull_back(values, slopes), len(self._blueprint.weights)
        return gradient[:, :split].sum(axis=0) if wanted == "weights" else gradient[:, split:]

    def _rules(self, wanted: set[str], exponents: np.ndarray) -> Iterator["_Rule"]:
        columns = {k for k, used in enumerate(self._rotations.sources) if used & wanted}
        for block in self._rotations.blocks:
            if block.columns[0] in columns:
                norm = abs(exponents[:, block.columns]).sum(axis=1).max() * np.pi / 2
                nodes, weights = np.polynomial.legendre.leggauss(int(0.6 * norm) + 4)
                for target, probe in zip(block.columns, block.probes, strict=True):
                    for node, weight in zip(nodes, weights, strict=True):
                        yield _Rule(probe, target, weight / 2, block, (1 + node) / 2)
            columns -= {*block.columns, *block.probes, *block.rest}
        yield from (_Rule(column, column) for column in sorted(columns))

    def _shifted(self, exponents: np.ndarray, rule: "_Rule") -> np.ndarray:
        rows = np.repeat(exponents[None], len(self._shifts), axis=0)
        rows[:, :, rule.shifted] += self._shifts[:, None]
        if rule.block is not None:
            rows[:, :, rule.block.rest] = (1 - rule.before) * exponents[:, rule.block.columns]
            rows[:, :, rule.block.columns] *= rule.before
        return rows


@dataclasses.dataclass(frozen=True)
class _Rule:
    """Adds `weight` times the derivative in the column `shifted` to that of `target`."""

    shifted: int
    target: int
    weight: float = 1.0
    block: Block | None = None
    before: float = 1.0  # The share of the block that acts before the probe.


class Spsa:
    """A noisy gradient from two runs, with every value moved at once by +-`SPSA_STEP`.

    Its bias is of second order in the step.
    """

    def __init__(self, estimate: Estimator, rng: np.random.Generator) -> None:
        self._estimate, self._rng = estimate, rng

    def __call__(self, wanted: str, upstream: np.ndarray, **operands: Any) -> np.ndarray:
        centre = operands[wanted]
        step = SPSA_STEP * self._rng.choice([-1.0, 1.0], centre.shape)
        ahead, behind = (self._estimate(**operands | {wanted: centre + s}) for s in (step, -step))
        change = (upstream * (ahead - behind)).sum(axis=1, keepdims=True)
        return (change.sum() if wanted == "weights" else change) / (2 * step)
