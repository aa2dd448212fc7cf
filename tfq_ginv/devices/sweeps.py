"""One circuit at many points: what goes to a sampler as a single request."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import cirq
import numpy as np

_BYTES_A_VALUE = 12  # Newer versions of Google's format hold each value in both precisions.


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    """A circuit with symbols, and their values at each point.

    Attributes:
        circuit: Its last moment measures.
        names: The symbols, or their names.
        values: [points, names].
        labels: What each point stands for, to whoever made the sweep.
    """

    circuit: cirq.Circuit
    names: tuple[Any, ...]
    values: np.ndarray
    labels: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Sweep of {len(self):,} points on {len(self.circuit.all_qubits())} qubits>"

    @property
    def measured(self) -> tuple[cirq.Qid, ...]:
        """The qubit of each column of the bits."""
        return tuple(qubit for operation in self.circuit[-1] for qubit in operation.qubits)

    @property
    def params(self) -> cirq.Sweep:
        """The points, for `sampler.run_sweep(sweep.circuit, sweep.params, repetitions)`."""
        if not self.names:
            return cirq.UnitSweep if len(self) == 1 else cirq.Points("unused", [0.0] * len(self))
        return cirq.Zip(*map(cirq.Points, self.names, self.values.T.tolist()))

    def at(self, points: Sequence[int]) -> "Sweep":
        labels = tuple(self.labels[point] for point in points)
        return Sweep(self.circuit, self.names, self.values[list(points)], labels)

    def circuits(self) -> Iterator[cirq.Circuit]:
        """The circuit at each point, without symbols."""
        for resolver in self.params:
            # Cirq would compare each gate with its resolved form, which takes most of the time.
            yield cirq.Circuit.from_moments(
                *(
                    cirq.Moment(
                        _resolved(op, resolver) if op.qubits in own else op for op in moment
                    )
                    if own
                    else moment
                    for moment, own in zip(self.circuit, self._symbolic, strict=True)
                )
            )

    @functools.cached_property
    def _symbolic(self) -> list[set[tuple[cirq.Qid, ...]]]:
        return [{op.qubits for op in ops if cirq.is_parameterized(op)} for ops in self.circuit]

    def requests(
        self, shots: Sequence[int], most_shots: int, most_bytes: int
    ) -> Iterator[tuple[list[int], int]]:
        """Points and their common repetitions, which together give each point its `shots`."""
        left = np.array(shots)
        most_points = max(1, most_bytes // (_BYTES_A_VALUE * max(len(self.names), 1)))
        while left.any():
            capped = np.minimum(left, most_shots)
            count = int(capped[np.flatnonzero(left)[0]])
            points = np.flatnonzero(capped == count)[: min(most_shots // count, most_points)]
            left[points] -= count
            yield points.tolist(), count


def _resolved(operation: Any, resolver: cirq.ParamResolver) -> cirq.Operation:
    return operation._resolve_parameters_(resolver, recursive=False)
