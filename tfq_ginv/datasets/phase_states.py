"""Ground states labelled by their phase, computed locally."""

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_ginv import hamiltonians, limits
from tfq_ginv.checks import one_of
from tfq_ginv.datasets.own_data import from_arrays
from tfq_ginv.datasets.streams import check_request, complex_dtype
from tfq_ginv.feature_maps import FeatureMap, GroundState

# Each family with the transition of its infinite chain.
_TRANSITIONS = {
    "ising": (hamiltonians.ising, 2.0),
    "transverse_ising": (hamiltonians.transverse_ising, 1.0),
    "xxz": (hamiltonians.xxz, 1.0),
    "cluster": (hamiltonians.cluster, 1.0),
}


def phases(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    model: str = "transverse_ising",
    periodic: bool = True,
    margin: float = 0.0,
    form: str = "states",
    dtype: str = "complex64",
    progress: bool = True,
) -> tf.data.Dataset:
    """`size` pairs (ground state, label) of a chain of n qubits, with labels 0, 1, 0, 1, ...

    The label is 1 where x is above the transition of the infinite chain, x_c. Each class is
    uniform in x, between 0 and 2 x_c.

    | model              | x_c | 0                 | 1                 |
    |--------------------|-----|-------------------|-------------------|
    | "ising"            | 2   | antiferromagnetic | polarised         |
    | "transverse_ising" | 1   | ferromagnetic     | paramagnetic      |
    | "xxz"              | 1   | gapless           | antiferromagnetic |
    | "cluster"          | 1   | cluster phase     | paramagnetic      |

    The Ising value is the paper's, exact as h goes to 0. The cluster chain has x_1 = 0.

    Args:
        margin: No point is closer than this to x_c.
        form: "states", "density", or "features" for x itself, to feed a `FeatureMap` layer. For
            "xxz" also "sector": the lowest state with n // 2 ones, as a `Sector`.
    """
    check_request(n, size, form, ("states", "density", "features", "sector"))
    one_of(model, "model", _TRANSITIONS)
    build, critical = _TRANSITIONS[model]
    if not 0 <= margin < critical:
        raise ValueError(f"margin must be at least 0 and below {critical}, got {margin!r}.")
    family = build(n, periodic=periodic)
    labels = np.arange(size, dtype=np.int32) % 2
    x = np.zeros((size, family.num_features))
    distances = np.random.default_rng(seed).uniform(margin, critical, size)
    x[:, 0] = critical + (2 * labels - 1) * distances
    if form == "features":
        features = tf.cast(x, complex_dtype(dtype).real_dtype)
        return tf.data.Dataset.from_tensor_slices((features, labels))
    if form == "sector" and model != "xxz":
        raise ValueError(f'form="sector" needs a conserved number of ones, which {model!r} lacks.')
    source = GroundState(family, ones=n // 2) if form == "sector" else family
    return ground_states(source, x, labels, form=form, dtype=dtype, progress=progress)


def ground_states(
    source: hamiltonians.Family | FeatureMap,
    x: ArrayLike,
    labels: ArrayLike,
    *,
    form: str = "states",
    dtype: str = "complex64",
    progress: bool = True,
) -> tf.data.Dataset:
    """Pairs (state at x[k], labels[k]), solved once and held in memory, up to 2^27 elements.

    Args:
        source: A family, for its exact ground states, or any feature map, such as an anneal.
        form: "states", "density", or "sector" for a `GroundState` that was given `ones`.
    """
    feature_map = source if isinstance(source, FeatureMap) else GroundState(source)
    x, labels = feature_map.check(x), np.asarray(labels)
    complex_dtype(dtype)
    check_request(feature_map.n, len(x), form, ("states", "density", "sector"))
    sector = feature_map.sector if form == "sector" else None
    if form == "sector" and sector is None:
        raise ValueError('form="sector" needs GroundState(family, ones=...) as the source.')
    if labels.shape[:1] != x.shape[:1]:
        raise ValueError(f"x has {len(x)} points, but labels has shape {labels.shape}.")
    elements = len(x) * (sector.size if sector else (2 if form == "states" else 4) ** feature_map.n)
    advice = "Feed x to a FeatureMap layer instead."
    limits.require_at_most(elements, limits.DATASET_ELEMENTS, "entries in the dataset", advice)
    if sector:
        amplitudes = feature_map.amplitudes(x, progress=progress)
        return from_arrays(sector(amplitudes), labels, dtype=dtype)
    return from_arrays(feature_map.states(x, progress=progress), labels, form=form, dtype=dtype)
