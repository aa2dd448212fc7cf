"""How the angles at a minimum of the energy move with x: implicit differentiation, to any order."""

import functools
from collections.abc import Sequence

import numpy as np

from tfq_ginv import engine
from tfq_ginv.engine.jets.parts import along, composed


class Minima:
    """The angles a at which the force, d<H(x)>/da + spring |H(x)| (a - rest), is zero.

    Args:
        program: Its features are x and then the angles, and its readouts the parts of H(x).
        norms: Of those parts.
    """

    def __init__(
        self,
        program: "engine.Program",
        norms: np.ndarray,
        spring: float,
        x: np.ndarray,
        angles: np.ndarray,
    ) -> None:
        self._program, self._spring, self._split = program, spring, x.shape[1]
        self._rows, self._weights = np.hstack([x, angles]), np.hstack([np.ones((len(x), 1)), x])
        self._norm = np.maximum(abs(self._weights) @ norms, np.finfo(float).tiny)[:, None]
        self._norm_slopes = np.sign(x) * norms[1:]
        self._tension = -self._slope(self._weights, []) / self._norm  # spring (a - rest)

    def slopes(self) -> np.ndarray:
        """da/dx, [batch, angles, features]."""
        return -np.linalg.solve(self._stiffness, self._columns(range(self._split)))

    def jets(self, directions: Sequence[np.ndarray]) -> np.ndarray:
        """The parts of (x, a) as x moves along `directions`."""
        still = np.zeros(self._rows[:, self._split :].shape)
        jet = along(self._rows, [np.hstack([one, still]) for one in directions])
        for part in range(1, len(jet)):
            force = composed(self._force, jet, part)[..., None]
            jet[part, :, self._split :] = -np.linalg.solve(self._stiffness, force)[..., 0]
        return jet

    @functools.cached_property
    def _stiffness(self) -> np.ndarray:
        return self._columns(range(self._split, self._rows.shape[1]))

    def _columns(self, places: range) -> np.ndarray:
        units = np.eye(self._rows.shape[1])[places, None] + 0 * self._rows
        return np.stack([self._force([unit]) for unit in units], axis=2)

    def _force(self, directions: Sequence[np.ndarray]) -> np.ndarray:
        """Its mixed derivative. H(x) and its norm are linear in x, so each takes one direction."""
        split = self._split
        total = self._slope(self._weights, directions)
        if len(directions) == 1:
            total += self._spring * self._norm * directions[0][:, split:]
        for k, direction in enumerate(directions):
            if not (change := direction[:, :split]).any():
                continue
            others = [*directions[:k], *directions[k + 1 :]]
            total += self._slope(np.pad(change, [(0, 0), (1, 0)]), others)
            if len(others) < 2:
                tension = self._spring * others[0][:, split:] if others else self._tension
                total += (self._norm_slopes * change).sum(axis=1, keepdims=True) * tension
        return total

    def _slope(self, weights: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        """A mixed derivative of the angles' gradient of the readouts, with fixed `weights`."""
        if not directions:
            return self._program.gradient(weights, features=self._rows).features[:, self._split :]
        moves = [(0, direction) for direction in directions]
        return self._program.last_part(weights, None, self._rows, moves)[1].features[
            :, self._split :
        ]
