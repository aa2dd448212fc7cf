"""Finite sets of directions that a group of matrices permutes."""

import functools

import numpy as np

_TOLERANCE = 2e-5  # Matrices may come in single precision, and their errors add up along an orbit.
_PROBES = 4
_WELL_SPANNED = 0.5  # the smallest singular value


class Frames:
    """Matrices F_a, `array` [count, rows, f], such that F_a M is another for each M of the group.

    So the components F_a x of a vector are only permuted when M acts on x.

    Args:
        signless: Whether F_a M may be the negative of another.
    """

    def __init__(self, array: np.ndarray, *, signless: bool = False) -> None:
        self.array, self._signless = array, signless

    def __len__(self) -> int:
        return len(self.array)

    def sources(self, matrix: np.ndarray) -> np.ndarray:
        """For each a, the b with F_a M = F_b."""
        overlaps = _flat(self.array @ matrix) @ _flat(self.array).T
        return (abs(overlaps) if self._signless else overlaps).argmax(axis=1)

    def matrix(self, sources: np.ndarray) -> np.ndarray:
        """The M that has these `sources`."""
        rows = self.array[sources].reshape(-1, self.array.shape[2])
        return self._dual @ rows

    def without_opposites(self) -> "Frames":
        """One frame of each pair F and -F."""
        rows = _flat(self.array)
        opposite = abs(rows[:, None] + rows).max(axis=2) < _TOLERANCE
        return Frames(self.array[~np.tril(opposite).any(axis=1)], signless=True)

    @functools.cached_property
    def _dual(self) -> np.ndarray:
        rows = self.array.reshape(-1, self.array.shape[2])
        return np.linalg.solve(rows.T @ rows, rows.T)


def closed_frames(start: np.ndarray, generators: np.ndarray, most: int) -> Frames | None:
    """The orbit of the frame `start`, or None if that has over `most` members."""
    # A few generic projections find the nearest frame without comparing all entries.
    probes = np.random.default_rng(0).normal(size=(start.size, _PROBES))
    found, marks = [start], start.reshape(1, -1) @ probes
    for frame in found:
        for image in frame @ generators:
            mark = image.ravel() @ probes
            nearest = found[abs(marks - mark).max(axis=1).argmin()]
            if np.linalg.norm(image - nearest, axis=1).max() > _TOLERANCE:
                found.append(image)
                marks = np.vstack([marks, mark])
        if len(found) > most:
            return None
    return Frames(np.array(found))


def closed_directions(generators: np.ndarray, most: int) -> Frames | None:
    """The orbits of as many axes as it takes to span the space, or None if they hold over `most`.

    They are finite exactly if the group is.
    """
    f = generators.shape[1]
    rows = np.empty((0, f))
    for axis in np.eye(f):
        if len(rows) and abs(rows @ axis).max() > 1 - _TOLERANCE**2 / 2:
            continue
        orbit = closed_frames(axis[None], generators, most - len(rows))
        if orbit is None:
            return None
        rows = np.vstack([rows, orbit.array[:, 0]])
        if len(rows) >= f and np.linalg.norm(rows, -2) > _WELL_SPANNED:
            break
    return Frames(rows[:, None])


def _flat(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(len(frames), -1)
