"""Takes shots in batches, and keeps each batch as soon as it arrives."""

import collections
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import cirq
import numpy as np

from tfq_ginv.measurement.experiments import KEY
from tfq_ginv.progress import task

_FORMAT = 1


class Shots:
    """The bits measured so far for each of `circuits`."""

    def __init__(self, circuits: Sequence[cirq.Circuit]) -> None:
        self._circuits = circuits
        self._parts: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        self._folder: Path | None = None

    def keep_in(self, folder: Path) -> None:
        """Adds the shots that `folder` holds, and writes all others there, now and from now on."""
        if self._folder is not None and self._folder.resolve() == folder.resolve():
            return
        digest = hashlib.sha256(cirq.to_json(list(self._circuits), indent=None).encode())
        ours, manifest = {"format": _FORMAT, "circuits": digest.hexdigest()}, folder / "shots.json"
        if not manifest.exists():
            if any(folder.glob("circuit_*_part_*.npy")):
                raise ValueError(f"The checkpoint {folder} has shots but no {manifest.name}.")
            folder.mkdir(parents=True, exist_ok=True)
            manifest.write_text(json.dumps(ours))
        elif json.loads(manifest.read_text()) != ours:
            raise ValueError(
                f"The checkpoint {folder} holds the shots of other circuits, or has another "
                "format. Export the same model and inputs, or name another folder."
            )
        self._folder = folder
        for index in range(len(self._circuits)):
            earlier, self._parts[index] = self._parts[index], []
            while (path := self._next_path(folder, index)).exists():
                self._parts[index].append(np.load(path))
            for bits in earlier:
                self._add(index, bits, len(bits))

    def count(self, index: int) -> int:
        return sum(map(len, self._parts[index]))

    def total(self) -> int:
        return sum(map(self.count, range(len(self._circuits))))

    def bits(self, index: int) -> np.ndarray:
        """[shots, measured qubits]."""
        return np.concatenate(self._parts[index])

    def take(
        self,
        sampler: cirq.Sampler,
        wanted: Sequence[int],
        limit: int,
        batch_size: int,
        progress: bool,
    ) -> None:
        """Brings each circuit up to its `wanted` shots, with at most `limit` in a request."""
        missing = [max(total - self.count(index), 0) for index, total in enumerate(wanted)]
        with task("Shots", sum(missing), progress) as advance:
            for batch in _batches(missing, limit, batch_size):
                circuits = [self._circuits[index] for index in batch]
                results = sampler.run_batch(circuits, repetitions=list(batch.values()))
                for (index, count), (result,) in zip(batch.items(), results, strict=True):
                    self._add(index, result.measurements[KEY].astype(np.uint8), count)
                    advance(count)

    def _add(self, index: int, bits: np.ndarray, count: int) -> None:
        if bits.shape != (expected := (count, len(self._circuits[index][-1].qubits))):
            raise ValueError(
                f"The sampler gave bits of the shape {list(bits.shape)} for circuit {index}, not "
                f"{list(expected)}."
            )
        path = self._folder and self._next_path(self._folder, index)
        self._parts[index].append(bits)
        if path:
            # Renaming is atomic, so a crash leaves no half-written batch.
            np.save(partial := path.with_name("partial.npy"), bits)
            partial.replace(path)

    def _next_path(self, folder: Path, index: int) -> Path:
        return folder / f"circuit_{index}_part_{len(self._parts[index])}.npy"


def _batches(missing: Sequence[int], limit: int, size: int) -> Iterator[dict[int, int]]:
    """Shots by circuit: at most `size` circuits, and `limit` shots in all."""
    batch: dict[int, int] = {}
    for index, left in enumerate(missing):
        while left:
            count = min(left, limit)
            if len(batch) == size or sum(batch.values()) + count > limit:
                yield batch
                batch = {}
            batch[index] = count
            left -= count
    if batch:
        yield batch
