"""Molecules from ASE."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from tfq_ginv.checks import optional_positive_integer

if TYPE_CHECKING:
    import ase

_LABELS = ("energy", "forces")


def from_atoms(
    molecules: Iterable["ase.Atoms"],
    n: int | None = None,
    *,
    labels: Iterable[str] = _LABELS,
    dtype: str = "float32",
) -> tf.data.Dataset:
    """ASE's `Atoms` as the data of `tg.spaces.Points(n, species=...)`, with energies and forces.

    An input is {"points" [n, 3], "kinds" [n], "mask" [n]}, where the kinds are atomic numbers. A
    label is {"energy" [], "forces" [n, 3]}. Padding is zero. Units are kept as they are.

    Args:
        molecules: Such as `ase.io.read(path, ":")`. Periodic cells are refused.
        n: The number of atoms to pad to. By default that of the largest molecule.
        labels: Which of "energy" and "forces" to ask each molecule's calculator for. With
            neither, the dataset holds only inputs.
    """
    if hasattr(molecules, "positions"):
        raise TypeError('Expected a list of Atoms, but got one. Use [atoms], or read(path, ":").')
    molecules, labels = list(molecules), [labels] if isinstance(labels, str) else list(labels)
    if not molecules or not all(hasattr(atoms, "positions") for atoms in molecules):
        raise TypeError('Expected one or more ase.Atoms, such as ase.io.read(path, ":").')
    if not set(labels) <= set(_LABELS):
        raise ValueError(f"`labels` may hold {_LABELS}, but is {labels}.")
    if dtype not in ("float32", "float64"):
        raise ValueError(f"`dtype` must be 'float32' or 'float64', but is {dtype!r}.")
    n = optional_positive_integer(n, "n") or max(map(len, molecules))
    rows = [_row(atoms, f"Molecule {k}", n, labels) for k, atoms in enumerate(molecules)]
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    targets = {key: columns[key].astype(dtype) for key in labels}
    inputs = {
        "points": columns["points"].astype(dtype),
        "kinds": columns["kinds"].astype(np.int32),
        "mask": columns["mask"],
    }
    return tf.data.Dataset.from_tensor_slices((inputs, targets) if labels else inputs)


def _row(atoms: "ase.Atoms", name: str, n: int, labels: list[str]) -> dict[str, np.ndarray]:
    if len(atoms) > n:
        raise ValueError(f"{name} has {len(atoms)} atoms, which is more than n = {n}.")
    if atoms.pbc.any():
        raise ValueError(f"{name} is periodic, and distances across its cell would be wrong.")
    if labels and atoms.calc is None:
        raise ValueError(f"{name} has no calculator to give its {labels[0]}. Pass labels=().")
    padding = (0, n - len(atoms))
    row = {
        "points": np.pad(atoms.positions, [padding, (0, 0)]),
        "kinds": np.pad(atoms.numbers, padding),
        "mask": np.arange(n) < len(atoms),
    }
    try:
        if "energy" in labels:
            row["energy"] = np.array(atoms.get_potential_energy(apply_constraint=False))
        if "forces" in labels:
            # A constraint would zero the forces on fixed atoms, which are then no gradient.
            row["forces"] = np.pad(atoms.get_forces(apply_constraint=False), [padding, (0, 0)])
    except NotImplementedError as error:
        raise ValueError(f"{name} lacks a label: {error} Name those it has as `labels`.") from None
    if not all(np.isfinite(part).all() for part in row.values()):
        raise ValueError(f"{name} holds NaN or infinity.")
    return row
