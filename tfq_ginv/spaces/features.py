"""Feature vectors under a finite group of orthogonal matrices."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from tfq_ginv import limits, ops
from tfq_ginv.groups.base import Seed
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.groups.generated import Generated
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.addresses import AddressedSpace, Modes, bits_for, orbit_labels
from tfq_ginv.spaces.base import Batch, Transform
from tfq_ginv.spaces.frames import Frames, closed_directions, closed_frames
from tfq_ginv.spaces.uploads import Uploads

_MOST_LINES = 16
_MOST_ELEMENTS = 256
_MOST_ENTRIES = 2**24  # of all listed elements
_ORTHOGONALITY = 1e-5
_SAME_EIGENVALUE = 1e-7


class Features(AddressedSpace):
    """Vectors [batch, f] under the finite group that some orthogonal f x f matrices generate.

    `Encode` follows the axes as the group moves them. If they sweep out at most 16 lines, as under
    swaps and sign flips of 16 features, each line gets a qubit, which Ry turns by 2 atan(g x) for
    the component x along it. Otherwise the data are stored by address, as an image is.

    The group may have any order if it moves the axes to at most 1,024 directions, or else 256.

    >>> turn = [[-0.5, -(0.75**0.5)], [0.75**0.5, -0.5]]  # by 120 degrees
    >>> space = Features([turn])
    >>> space.order, space.group.n
    (3, 3)
    """

    sites = ()

    def __init__(self, generators: Iterable[ArrayLike]) -> None:
        self.matrices = _orthogonal(generators)
        f = self.matrices.shape[1]
        self.shape = (f,)
        # With an address for each element, a network has no symmetry beyond the group.
        most = min(_MOST_ELEMENTS, _MOST_ENTRIES // f**2)
        frames = closed_frames(np.eye(f), self.matrices, most)
        frames = frames or closed_directions(self.matrices, limits.FEATURE_DIRECTIONS)
        if frames is None:
            raise ValueError(
                "The matrices generate no finite group, or too large a one: it has over "
                f"{most} elements, and moves the axes to over {limits.FEATURE_DIRECTIONS:,} "
                "directions. A rotation must be by a fraction of a full turn."
            )
        self._frames: Frames = frames
        self.bits, self.channels = bits_for(len(frames)), frames.array.shape[1]
        directions = closed_directions(self.matrices, 2 * _MOST_LINES)
        lines = directions and directions.without_opposites()
        self._lines = lines if lines and len(lines) <= _MOST_LINES else None

    @functools.cached_property
    def generators(self) -> tuple[Transform, ...]:
        return tuple(
            Transform(self, f"generators[{index}]", matrix=matrix)
            for index, matrix in enumerate(self.matrices)
        )

    @property
    def order(self) -> int | float:
        return self._permutations.order

    def sample(self, seed: Seed = None) -> Transform:
        return self._transform(self._permutations.sample(seed))

    def elements(self) -> list[Transform]:
        return [self._transform(element) for element in self._permutations.elements()]

    @functools.cached_property
    def _permutations(self) -> Generated:
        """The same group, as it permutes the frames."""
        return Generated([self._frames.sources(matrix).tolist() for matrix in self.matrices])

    def _transform(self, element: Element) -> Transform:
        matrix = self._frames.matrix(np.array(element.permutation))
        shown = np.array2string(matrix.round(3) + 0, threshold=36).replace("\n", "")
        return Transform(self, f"the matrix {shown}", matrix=matrix)

    def _addresses_from(self, matrix: np.ndarray) -> np.ndarray:
        unused = np.arange(len(self._frames), 2**self.bits)
        return np.concatenate([self._frames.sources(matrix), unused])

    def at_addresses(self, batch: Batch) -> Tensor:
        frames = self._frames.array
        padded = np.pad(frames, [(0, 2**self.bits - len(frames)), (0, 0), (0, 0)])
        components = batch.values @ ops.like(padded.reshape(-1, *self.shape).T, batch.values)
        return ops.reshape(components, (-1, 2**self.bits, self.channels))

    @functools.cached_property
    def orbits(self) -> np.ndarray:
        # The unused addresses all follow the last one.
        joined = np.where(np.arange(2**self.bits) < len(self._frames), np.arange(2**self.bits), -1)
        moves = [*map(self._addresses_from, self.matrices), joined % 2**self.bits]
        return orbit_labels(2**self.bits, moves)

    @functools.cached_property
    def modes(self) -> Modes:
        """The eigenspaces of a generic matrix that commutes with the group are its irreps."""
        count, unused = len(self._frames), 2**self.bits - len(self._frames)
        moves = map(self._frames.sources, self.matrices)
        labels = orbit_labels(count**2, [(count * one[:, None] + one).ravel() for one in moves])
        entries = np.random.default_rng(0).normal(size=(labels.max() + 1, 2)) @ [1, 1j]
        matrix = entries[labels].reshape(count, count)
        values, vectors = np.linalg.eigh(matrix + matrix.conj().T)
        classes = np.cumsum(np.diff(values, prepend=values[0]) > _SAME_EIGENVALUE)
        basis = scipy.linalg.block_diag(vectors, np.eye(unused))
        return Modes([basis], np.pad(classes, (0, unused)))

    @property
    def qubit_count(self) -> int:  # type: ignore[override]
        return len(self._lines) if self._lines else super().qubit_count

    @functools.cached_property
    def _line_orbits(self) -> np.ndarray:
        assert self._lines
        return orbit_labels(len(self._lines), map(self._lines.sources, self.matrices))

    @property
    def gain_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (int(self._line_orbits.max()) + 1,) if self._lines else super().gain_shape

    def encoding_gates(self, uploads: Uploads) -> cirq.OP_TREE:
        if not self._lines:
            return super().encoding_gates(uploads)
        return uploads.rotations([uploads.word("Y", [k]) for k in range(len(self._lines))])

    def angles(self, batch: Batch, gains: Tensor) -> Tensor:
        if not self._lines:
            return super().angles(batch, gains)
        components = batch.values @ ops.like(self._lines.array[:, 0].T, gains)
        return 2 * ops.arctan(ops.take(gains, self._line_orbits, axis=0) * components)

    def on_qubits(self, transform: Transform) -> Element:
        matrix, line = transform.matrix, cirq.LineQubit.range(self.qubit_count)
        assert matrix is not None
        if not self._lines:
            gate = matrix_gate(np.eye(2**self.bits)[self._addresses_from(matrix)])
            operations = [gate.on(*line[: self.bits])] if self.bits else []
            return Element(len(line), tuple(operations), transform.name)
        sources, directions = self._lines.sources(matrix), self._lines.array[:, 0]
        reversed_lines = np.flatnonzero(np.vecdot(directions @ matrix, directions[sources]) < 0)
        permutation = Element.from_permutation(np.argsort(sources).tolist())
        flips = (cirq.Z(line[k]) for k in reversed_lines)
        return Element(len(line), (*permutation.operations, *flips), transform.name)

    def _json_dict_(self) -> dict[str, Any]:
        return {"generators": self.matrices}

    @property
    def _key(self) -> tuple:
        return type(self), self.shape, self.matrices.tobytes()

    def __repr__(self) -> str:
        count, f, _ = self.matrices.shape
        return f"Features(<{count} matri{'x' if count == 1 else 'ces'} of {f} x {f}>)"


def _orthogonal(generators: Iterable[ArrayLike]) -> np.ndarray:
    """The matrices as one read-only array, with any rounding taken out."""
    matrices = [np.asarray(matrix) for matrix in generators]
    shapes: Sequence[tuple[int, ...]] = sorted({matrix.shape for matrix in matrices})
    if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1] or 0 in shapes[0]:
        raise ValueError(
            "`generators` must be a list of square matrices of one size, but holds the shapes "
            f"{shapes}. Put a single matrix in [ ]."
        )
    for index, matrix in enumerate(matrices):
        if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
            raise ValueError(f"generators[{index}] must hold real, finite numbers.")
        matrix = matrix.astype(float)
        error = abs(matrix.T @ matrix - np.eye(len(matrix))).max()
        if error > _ORTHOGONALITY:
            raise ValueError(
                f"generators[{index}] is not orthogonal: M^T M differs from 1 by {error:.2g}."
            )
        matrices[index] = matrix if error < 1e-13 else scipy.linalg.polar(matrix)[0]
    stacked = np.array(matrices) + 0.0
    stacked.setflags(write=False)
    return stacked
