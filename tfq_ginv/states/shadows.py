"""States that are known only through shots in random Pauli bases."""

from collections.abc import Sequence

import numpy as np
import scipy.special

from tfq_ginv.states.base import States

_FALSE_ALARM = 1e-12  # The odds that bases which were drawn uniformly are refused.


class Shadows(States):
    """Classical shadows, integers [batch, settings, repetitions, n].

    An entry is 1, 2 or 3 for a qubit that was measured in X, Y or Z, times its outcome, 1 or -1.
    A setting of zeros is padding.
    """

    description, key, is_mixed = "classical shadows", "shadow", True
    REFUSAL = (
        "Shadows have been measured already, and hold no state. They give only a layer's outputs, "
        "on the native backend and without `repetitions`, `noise` or `trajectories`."
    )

    @property
    def n(self) -> int:
        return self.array.shape[-1]

    @staticmethod
    def qubit_count(shape: Sequence[int | None]) -> int:
        if len(shape) != 4 or not shape[-1]:
            raise ValueError(
                "Shadows must be [batch, settings, repetitions, n], as "
                f"tfq_ginv.datasets.from_shadows gives them, but are {list(shape)}."
            )
        return shape[-1]

    def samples(self) -> list[np.ndarray]:
        """Each sample's shots without padding, [settings, repetitions, n]."""
        return [shots[shots.any(axis=(1, 2))] for shots in self.array]

    def check(self) -> None:
        for shots in self.samples():
            letters = abs(shots)
            is_coded = np.isin(letters, (1, 2, 3)).all() and (letters == letters[:, :1]).all()
            if not shots.size or not is_coded:
                raise ValueError(
                    "A shadow needs shots whose entries are 1, 2 or 3 for X, Y or Z, times the "
                    "outcome 1 or -1, with one basis for all repetitions of a setting."
                )
            _require_uniform(letters[:, 0])


def _require_uniform(letters: np.ndarray) -> None:
    """Estimates weigh a shot by the odds of its bases, so any other odds would bias them."""
    settings, n = letters.shape
    chosen = (letters[:, :, None] == [1, 2, 3]).reshape(settings, -1).astype(np.float32)
    counts, qubits = chosen.T @ chosen, np.repeat(np.arange(n), 3)
    for seen, odds in (counts.diagonal(), 1 / 3), (counts[qubits[:, None] < qubits], 1 / 9):
        if not seen.size:
            continue
        fewest, most = int(seen.min()), int(seen.max())
        tail = min(
            scipy.special.bdtr(fewest, settings, odds),
            scipy.special.bdtrc(most - 1, settings, odds),
        )
        if tail * seen.size < _FALSE_ALARM:
            raise ValueError(
                "A shadow's bases must be drawn uniformly, for each qubit on its own. Here a "
                f"choice that should come in about {odds * settings:.0f} of the {settings} "
                f"settings comes in {fewest} to {most}. If a basis has several shots, give "
                "them as repetitions of one setting."
            )
