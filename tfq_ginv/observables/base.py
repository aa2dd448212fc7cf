"""What every observable offers: an exact value, its gradient, and a way to measure it."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.compilation.synthesis import TO_Z_BASIS
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import of
from tfq_ginv.values import Storable, state_with_closures

ANCILLA = cirq.LineQubit(-1)


@dataclasses.dataclass(frozen=True)
class Setting:
    """One circuit to run on the copies, and how to read its bits.

    Qubit j of copy c is `cirq.LineQubit(c * n + j)`. An ancilla is `cirq.LineQubit(-1)`, in |0>.

    Attributes:
        circuit: The gates to apply once the copies are prepared. It holds no measurement.
        measured: The qubits to measure afterwards, in the column order of the bits.
        outcomes: Maps bits [shots, len(measured)] to what each shot scores, [shots, outputs].
        preparation: Where the data are unitaries, what to run on |0...0> before they act.
        heads: If every shot scores either as all zeros do or as one other shot, the columns in
            which that shot has its ones. The exact value then gives the whole distribution.
    """

    circuit: cirq.Circuit
    measured: Sequence[cirq.Qid]
    outcomes: Callable[[np.ndarray], np.ndarray]
    preparation: cirq.Circuit = dataclasses.field(default_factory=cirq.Circuit)
    heads: Sequence[int] | None = None

    __getstate__ = state_with_closures


class LocalPart(NamedTuple):
    """A term of an observable that sees only a few qubits.

    Attributes:
        subset: The indices of those qubits.
        observable: A function of their density matrix. It has `on_subset`, and takes mixed states.
        weights: What each of its values adds to each output, [its outputs, all outputs].
    """

    subset: tuple[int, ...]
    observable: "Observable"
    weights: np.ndarray


class Observable(Storable, abc.ABC):
    """One or more real functions Tr[O rho^(x k)] of an n-qubit state.

    `states` is complex, [batch, 2^n] or [batch, 2^n, 2^n]. Results have its precision.

    Attributes:
        copies: k, the number of copies that a measurement consumes. Simulation needs only one.
        needs_pure_states: Whether the values mean nothing on a mixed state, so that every backend
            refuses one.
        is_read_without_noise: Whether a layer's noise model spares its measurement, as it does
            that of a Pauli sum.
    """

    copies: int = 1
    needs_pure_states: bool = False
    is_read_without_noise: bool = False

    @property
    def named_qubits(self) -> tuple[cirq.Qid, ...]:
        """Any qubits that it knows by name. A layer has those in its register."""
        return ()

    def placed(self, qubits: Sequence[cirq.Qid]) -> "Observable":
        """The same with indices into the register `qubits` in the place of `named_qubits`."""
        return self

    def outputs(self, n: int) -> int:
        """The number of values for a state of `n` qubits. Raises if `n` does not fit."""
        return 1

    @abc.abstractmethod
    def value(self, states: np.ndarray) -> np.ndarray:
        """The exact values, [batch, outputs]."""

    @abc.abstractmethod
    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """dL/dRe + i dL/dIm for L = sum(upstream * value(states)), shaped like `states`.

        Density matrices vary only among Hermitian matrices, so their gradient is Hermitian.
        """

    @abc.abstractmethod
    def measurement(self, n: int) -> list[Setting]:
        """The experiments that estimate the values: add up each one's mean outcome."""

    def on_symmetric_states(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        """Pauli sums with the same values on all states that no permutation changes, if any."""
        return None

    def spelled_out(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        """The outputs as Pauli sums, if they are such sums, and of few enough words."""
        return None

    def pauli_terms(self, n: int) -> list[Terms] | None:
        """Each output's operator on all the copies, if it can say. Shadows estimate those."""
        return None

    def local_parts(self, n: int) -> list[LocalPart] | None:
        """Parts whose weighted values add up to the outputs, if any. Each can get a light cone."""
        return None

    def on_subset(self, subset: Sequence[int]) -> "Observable":
        """The same observable in a larger register, where its qubit j is qubit `subset[j]`."""
        return OnSubset(self, tuple(subset))


@dataclasses.dataclass(unsafe_hash=True)
class OnSubset(Observable):
    """Any observable, on the reduced density matrices of `subset`."""

    observable: Observable
    subset: tuple[int, ...]

    def __post_init__(self) -> None:
        self.copies = self.observable.copies

    def outputs(self, n: int) -> int:
        return self.observable.outputs(len(self.subset))

    def value(self, states: np.ndarray) -> np.ndarray:
        reduced, _ = of(states).reduced(self.subset)
        return self.observable.value(reduced.array)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        reduced, pull_back = of(states).reduced(self.subset)
        return pull_back(self.observable.gradient(reduced.array, upstream))

    def measurement(self, n: int) -> list[Setting]:
        m = len(self.subset)
        places: dict[cirq.Qid, cirq.Qid] = {ANCILLA: ANCILLA}
        for copy in range(self.copies):
            places.update(zip(register(m, copy), register(n, copy, self.subset), strict=True))
        return [
            dataclasses.replace(
                setting,
                circuit=setting.circuit.transform_qubits(places.__getitem__),
                measured=[places[qubit] for qubit in setting.measured],
            )
            for setting in self.observable.measurement(m)
        ]


def needs_pure_states(readout: Iterable[object] | None) -> bool:
    """Whether any of a layer's readouts does."""
    return any(isinstance(item, Observable) and item.needs_pure_states for item in readout or ())


def register(n: int, copy: int, subset: Sequence[int] | None = None) -> list[cirq.LineQubit]:
    """The qubits of one copy, or those of them that `subset` names."""
    return [cirq.LineQubit(copy * n + j) for j in (range(n) if subset is None else subset)]


def bell_setting(
    n: int, score: Callable[[np.ndarray], np.ndarray], heads: Sequence[int] | None = None
) -> Setting:
    """The Bell-basis experiment, which is the same for every two-copy observable.

    `score` maps singlets, boolean [shots, n], to outcomes. SWAP_j is -1 on a singlet, else 1.
    `heads` is as in `Setting`, but names the pairs that are singlets.
    """
    first, second = register(n, 0), register(n, 1)

    def outcomes(bits: np.ndarray) -> np.ndarray:
        singlets = np.logical_and(bits[:, :n], bits[:, n:])
        return np.reshape(score(singlets), (len(bits), -1)).astype(float)

    ones = heads and [j + shift for j in heads for shift in (0, n)]
    return Setting(bell_basis(first, second), first + second, outcomes, heads=ones)


def to_z_basis(letters: Iterable[str], qubits: Iterable[cirq.Qid]) -> cirq.Circuit:
    """The gates after which each qubit's bit measures its letter: X, Y, or else Z."""
    pairs = zip(letters, qubits, strict=True)
    return cirq.Circuit(
        TO_Z_BASIS[letter](qubit) for letter, qubit in pairs if letter in TO_Z_BASIS
    )


def ancilla_setting(circuit: cirq.Circuit, output: int = 0, outputs: int = 1) -> Setting:
    """An experiment whose <Z> on the ancilla is one of the outputs."""
    column = np.arange(outputs) == output
    return Setting(circuit, [ANCILLA], lambda bits: (1.0 - 2.0 * bits) * column)
