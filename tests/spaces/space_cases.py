"""Spaces of every kind, with data for them, and transforms written without the package."""

import numpy as np
import scipy.linalg

from tfq_ginv.spaces import Features, Image, Points, Set


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def swap(f, j, k):
    order = np.arange(f)
    order[[j, k]] = k, j
    return np.eye(f)[order]


def cycle(f):
    return np.roll(np.eye(f), 1, axis=0)


TILT = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]

# Each with its order.
FINITE = {
    "swap": (Features([swap(4, 0, 1)]), 2),
    "flip": (Features([np.diag([-1, 1, 1])]), 2),
    "identity": (Features([np.eye(2)]), 1),
    "third turn": (Features([rotation(2 * np.pi / 3)]), 3),
    "quarter turn": (Features([rotation(np.pi / 2)]), 4),
    "many lines": (Features([rotation(2 * np.pi / 19), np.diag([1, -1])]), 38),
    "tilted cube": (Features([TILT @ m @ TILT.T for m in (cycle(3), np.diag([-1, 1, 1]))]), 24),
    "S6": (Features([cycle(6), swap(6, 0, 1)]), 720),
    "many features": (Features([scipy.linalg.block_diag(-np.eye(10), np.eye(10))]), 2),
    "set": (Set(3), 6),
    "wide set": (Set(3, features=3), 6),
    "single": (Set(1, features=2), 1),
    "square": (Image(4, 4), 8),
    "odd": (Image(5, 5), 8),
    "oblong": (Image(3, 6), 4),
    "turns": (Image(2, 2, mirrors=False), 4),
    "one mirror": (Image(4, 3, turns=False, mirrors="left-right", channels=3), 2),
    "shifts": (Image(4, 4, turns=False, mirrors=False, shifts=True), 16),
    "odd torus": (Image(3, 3, shifts=True), 72),
    "even torus": (Image(6, 2, shifts=True), 24),
    "row": (Image(1, 5), 2),
    "pixel": (Image(1, 1), 1),
}
SPACES = {name: space for name, (space, _) in FINITE.items()} | {
    "points": Points(4),
    "water": Points(3, kinds="OHH"),
    "molecules": Points(4, species=[1, 6, 8]),
    "point": Points(1),
}


def draw(space, rng, batch=3, masked=False):
    values = rng.normal(size=(batch, *space.shape))
    if not space.keys or not (masked or "kinds" in space.keys):
        return values
    data = {space.keys[0]: values}
    if "kinds" in space.keys:
        data["kinds"] = rng.choice(space.species, (batch, space.n))
    if masked:
        data["mask"] = rng.permuted(np.arange(space.n) < space.n - np.c_[:batch] % space.n, axis=1)
    return data


def with_values(space, data, function):
    if not isinstance(data, dict):
        return function(data)
    return data | {space.keys[0]: function(data[space.keys[0]])}


def outside(space):
    """Maps of the values that are no symmetry of the space, by name."""
    maps = {"scale": lambda x: 1.5 * x}
    if isinstance(space, Points):
        if space.n == 1:
            return {}
        maps["stretch"] = lambda x: x * [1, 1, 1.5]
        if space.kinds and space.kinds[0] != space.kinds[1] and space.n > 2:
            maps["swap of two kinds"] = lambda x: x[:, [1, 0, *range(2, space.n)]]
        return maps
    if isinstance(space, Set):
        maps["negation"] = np.negative
        if space.features > 1 and space.n > 1:
            maps["one column"] = lambda x: np.dstack([x[:, ::-1, :1], x[:, :, 1:]])
        return maps
    candidates = {"negation": np.negative, "last axis reversed": lambda x: x[..., ::-1]}
    if isinstance(space, Image):
        candidates |= {
            "up-down": lambda x: x[:, ::-1],
            "left-right": lambda x: x[:, :, ::-1],
            "half turn": lambda x: x[:, ::-1, ::-1],
            "shift": lambda x: np.roll(x, 1, axis=2),
        }
        if space.height == space.width:
            candidates["transposition"] = lambda x: x.swapaxes(1, 2)
    else:
        candidates["first sign"] = lambda x: x * np.r_[-1, np.ones(space.shape[0] - 1)]
    probe = np.random.default_rng(0).normal(size=(1, *space.shape))
    orbit = [transform.act(probe) for transform in space.elements()]
    return maps | {
        name: move
        for name, move in candidates.items()
        if not any(np.allclose(move(probe), image) for image in orbit)
    }
