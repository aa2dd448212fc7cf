"""Mitigated outputs from shots, and bootstrap replicas of them.

Every result has a first axis of replicas. Replica 0 comes from the shots as they are, and each
other one from shots drawn from them with replacement.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv.measurement.experiments import Experiment, bits_of
from tfq_ginv.measurement.mitigation import Mitigation
from tfq_ginv.measurement.plans import CALIBRATION, Record
from tfq_ginv.measurement.trials import Batch, Symmetry
from tfq_ginv.progress import pulse

_LISTED_WIDTH = 12
_PROBES = 256
_LEAST_CONTRAST = 0.2
_UNSEEN_SHOTS = 2  # at each end of a score's range, as in Agresti and Coull's interval

Score = Callable[[np.ndarray], np.ndarray]


class MissingShotsError(ValueError):
    """The shots at hand do not serve the estimate that was asked for."""


def check_draws(draws: int | None, shots: int | None, mitigation: Sequence[str]) -> None:
    """Refuses what a layer that outputs the bits of `draws` shots cannot be given."""
    if draws and mitigation:
        raise ValueError(
            "Mitigation corrects means, and Sample gives single shots. Read "
            "tg.observables.Probabilities instead."
        )
    if draws and shots and shots < draws:
        raise MissingShotsError(f"Sample's output has the shape of {draws} shots, not {shots}.")


class Estimates:
    """Turns the records of a plan into its batches' outputs.

    The readout is undone first, then shots are selected and placements pooled, and last the noise
    is extrapolated.
    """

    def __init__(
        self,
        records: Iterable[Record],
        mitigation: Mitigation,
        resamples: int,
        rng: np.random.Generator,
    ) -> None:
        self._mitigation, self._resamples, self._rng = mitigation, resamples, rng
        self._records: dict[tuple[int, int], list[Record]] = collections.defaultdict(list)
        for record in records:
            self._records[record.slot.circuit, record.slot.folds].append(record)
        self._inverse = functools.cache(self._inverse_of)

    def of(self, batches: Iterable[Batch]) -> Iterator[np.ndarray]:
        """For each batch in turn, [replica, row, output]."""
        first = 0
        for batch in batches:
            means = np.zeros((self._resamples + 1, *batch.shape)) + batch.experiments.offset
            for index in range(batch.size):
                row, k = divmod(index, len(batch.experiments))
                experiment = batch.experiments[k]
                if experiment.draws:
                    means[:, row] = self._bits(first + index, experiment)
                    continue
                symmetry = batch.symmetries[index] if self._mitigation.symmetry else None
                for folds, weight in self._mitigation.folds.items():
                    own = self._chosen(first + index, folds, symmetry)
                    means[:, row, experiment.columns] += weight * self._mean(
                        own, experiment, symmetry
                    )
                pulse()
            first += batch.size
            yield means

    def _bits(self, circuit: int, experiment: Experiment) -> np.ndarray:
        """The first `draws` shots, in a row for each replica."""
        count, width = experiment.draws or 0, len(experiment.setting.measured)
        bits = np.concatenate([one.bits[:, :width] for one in self._chosen(circuit, 0, None)])
        check_draws(count, len(bits), self._mitigation.names)
        resampled = self._rng.integers(len(bits), size=(self._resamples, count))
        return bits[np.vstack([np.arange(count), resampled])].reshape(-1, count * width)

    def _chosen(self, circuit: int, folds: int, symmetry: Symmetry | None) -> list[Record]:
        """Shots that were taken for the symmetry also serve without it.

        Plain ones serve with it, in the place of its placements, if they hold what it checks.
        Those with flips serve without extrapolation if there are no others.
        """
        own = self._records[circuit, folds]
        if self._mitigation.extrapolation:
            own = [record for record in own if record.slot.flips] or own
        plain = [record for record in own if not record.slot.placement]
        placed = [record for record in own if record.slot.placement]
        if symmetry is not None:
            plain = [record for record in plain if len(record.qubits) == len(symmetry.measured)]
        if found := (plain or placed) if symmetry is None else (placed or plain):
            return [record for record in found if not record.slot.flips] or found
        if not folds and not own:
            raise MissingShotsError(f"The circuit {circuit} has no shots.")
        name = "symmetry" if own else "extrapolation"
        raise MissingShotsError(f"The run did not measure for {name!r}: pass it that mitigation.")

    def _mean(
        self, records: list[Record], experiment: Experiment, symmetry: Symmetry | None
    ) -> np.ndarray:
        width = len(experiment.setting.measured if symmetry is None else symmetry.measured)

        def score(bits: np.ndarray) -> np.ndarray:
            """Whether each shot is kept, its scores if it is, and its scores."""
            scores = experiment.scores(bits[:, : len(experiment.setting.measured)])
            kept = np.ones((len(bits), 1))
            for check in symmetry.checks if symmetry else ():
                kept[:, 0] *= check.passes(bits, symmetry.measured)  # type: ignore[union-attr]
            return np.hstack([kept, kept * scores, scores])

        pooled = collections.defaultdict(list)
        for record in records:
            pooled[record.slot, record.qubits].append(record.bits[:, :width])
        totals, shots = np.zeros(1), 0
        for (_, qubits), parts in pooled.items():
            bits = np.concatenate(parts)
            inverse = self._inverse(qubits)[:, :width] if self._mitigation.readout else None
            totals = totals + len(bits) * mean_scores(
                score, bits, inverse, self._resamples, self._rng
            )
            shots += len(bits)
        kept, (selected, everything) = totals[:, :1], np.hsplit(totals[:, 1:], 2)
        # If less than one shot is kept, the rest of it is an average one.
        means = (selected + (1 - kept).clip(0) * everything / shots) / kept.clip(1)
        if self._resamples:
            seen = experiment.scores(_probes(len(experiment.setting.measured), records[0].bits))
            means[1:] += self._unseen(means, seen, min(max(kept[0, 0], 1), shots))
        return means

    def _unseen(self, means: np.ndarray, scores: np.ndarray, shots: float) -> np.ndarray:
        """Spread for outcomes too rare to have come up, which resampling knows nothing of."""
        ends = np.array([scores.min(axis=0), scores.max(axis=0)])
        resampled = means[1:].var(axis=0)
        squares = shots**2 * resampled + _UNSEEN_SHOTS * ((ends - means[0]) ** 2).sum(axis=0)
        padded = squares / (shots + 2 * _UNSEEN_SHOTS) / shots
        return np.sqrt((padded - resampled).clip(0)) * self._rng.normal(size=means[1:].shape)

    def _inverse_of(self, qubits: Sequence[cirq.Qid]) -> np.ndarray:
        register = tuple(sorted(qubits))
        if tuple(qubits) != register:
            return self._inverse(register)[:, [register.index(qubit) for qubit in qubits]]
        own = [one for one in self._records[CALIBRATION, 0] if one.slot.register == register]
        zeros, ones = ([one.bits for one in own if one.slot.placement == bit] for bit in (0, 1))
        if not zeros or not ones:
            raise MissingShotsError(
                "The run did not measure readout errors: pass it the mitigation 'readout'."
            )
        return inverse_confusion(np.vstack(zeros), np.vstack(ones), self._resamples, self._rng)


def _probes(width: int, seen: np.ndarray) -> np.ndarray:
    """Outcomes among which the extreme scores are, or are likely to be."""
    if width <= _LISTED_WIDTH:
        return bits_of(np.arange(1 << width), width)
    random = np.random.default_rng(0).integers(2, size=(_PROBES, width))
    return np.vstack([np.tri(width + 1, width, -1, int), random, seen[:_PROBES, :width]])


def inverse_confusion(
    zeros: np.ndarray, ones: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """[replica, qubit, true bit, read bit], from the bits read after preparing 0s and 1s."""
    rises, falls = (mean_scores(np.asarray, b, None, resamples, rng) for b in (zeros, 1 - ones))
    contrast = 1 - rises - falls
    if contrast[0].min() < _LEAST_CONTRAST:
        raise ValueError(
            f"A qubit reads 0 as 1 in {rises[0, contrast[0].argmin()]:.0%} of the shots and 1 as "
            f"0 in {falls[0, contrast[0].argmin()]:.0%}, which is too often to correct. Leave out "
            "the mitigation 'readout'. A job keeps its shots: job.estimate() gives the outputs."
        )
    inverse = np.array([[1 - falls, -falls], [-rises, 1 - rises]]) / contrast.clip(_LEAST_CONTRAST)
    return inverse.transpose(2, 3, 0, 1)


def mean_scores(
    score: Score,
    bits: np.ndarray,
    inverse: np.ndarray | None,
    resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[replica, outputs]. With `inverse`, as if each qubit had been read without error.

    A read string y then scores sum_x score(x) prod_j inverse[j, x_j, y_j]. Where the x are too
    many to list, one is drawn for each shot. That is unbiased too, at any number of qubits.
    """
    width = bits.shape[1]
    if inverse is None or width <= _LISTED_WIDTH:
        seen, shares = _histograms(bits, resamples, rng)
        if inverse is None:
            return shares @ score(seen)
        table = np.zeros((len(shares), 1 << width))
        table[:, seen @ (1 << np.arange(width)[::-1])] = shares
        for qubit in range(width):
            table = (inverse[:, qubit] @ table.reshape(len(table), 2, -1)).swapaxes(1, 2)
        return table.reshape(len(table), -1) @ score(bits_of(np.arange(1 << width), width))
    qubits = np.arange(width)
    proposal = abs(inverse[0]) / abs(inverse[0]).sum(axis=1, keepdims=True)
    drawn = (rng.random(bits.shape) < proposal[qubits, 1, bits]).astype(bits.dtype)
    pairs, shares = _histograms(np.hstack([bits, drawn]), resamples, rng)
    read, true = np.hsplit(pairs, 2)
    scores = score(true) / proposal[qubits, true, read].prod(axis=1)[:, None]
    entries = 4 * qubits + 2 * true + read
    replicas = zip(shares, inverse, strict=True)
    return np.array([share * own.take(entries).prod(axis=1) @ scores for share, own in replicas])


def _histograms(
    bits: np.ndarray, resamples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `bits`, and the share of each in each replica."""
    packed = np.ascontiguousarray(np.packbits(bits, axis=1))
    rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    # One shot fewer makes the variance unbiased, which matters where placements have few each.
    shares, draws = counts / len(bits), max(len(bits) - 1, 1)
    drawn = rng.multinomial(draws, shares, resamples) / draws
    return bits[first].astype(np.int64), np.vstack([shares, drawn])
