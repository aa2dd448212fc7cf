"""Our circuits, circuit tensors and observables in the forms that `tfq.layers` take."""

from typing import Any

import cirq
import numpy as np
import numpy.typing as npt
import sympy

from tfq_ginv import serialization
from tfq_ginv.backends.tfq import loading as tfq
from tfq_ginv.backends.trotter_steps import runnable
from tfq_ginv.checks import positive_integer
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.compilation.rotations import ELEMENTARY, Rotations
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments, bits_of
from tfq_ginv.observables.base import ANCILLA, Observable
from tfq_ginv.paulis.dense import walsh_hadamard
from tfq_ginv.progress import mapped

_MOST_MEASURED = 16
_TFQ_ANCILLA = cirq.GridQubit(0, 0)


def to_tfq_circuit(circuit: cirq.AbstractCircuit) -> cirq.Circuit:
    """The same unitary up to a phase, with the same symbols, in gates that TFQ handles rightly.

    No gate is controlled, so TFQ's `ParameterShift` is right. Angles must be linear in the symbols.
    """
    if named := [
        q for q in circuit.all_qubits() if not isinstance(q, cirq.GridQubit | cirq.LineQubit)
    ]:
        raise ValueError(f"TFQ takes only line and grid qubits, but got {sorted(named)}.")
    names = sorted(parameter_names(circuit))
    rotations = Rotations(circuit, names, ELEMENTARY)
    if any(rotations.sources[one.columns[0]] for one in rotations.evolutions):
        raise ValueError(
            "The circuit evolves under terms that do not commute, by an angle with symbols, and "
            "TFQ has no such gate. Use commuting_only=True, `trotterized`, or a layer of this "
            "package with backend='tfq'."
        )
    rotations = runnable(rotations, np.ones((1, len(names))))
    forms, factors = rotations.forms(), [1, *map(sympy.Symbol, names)]
    multiples = {}
    for name, form, sources in zip(rotations.names, forms, rotations.sources, strict=True):
        if any(left or right >= len(factors) for left, right in form):
            raise ValueError(
                f"An angle is not linear in {sorted(sources)}, and TFQ's layers take no other. "
                "Use a layer of this package with backend='tfq', which computes it."
            )
        multiples[name] = [scale * factors[column] for (_, column), scale in form.items()]

    def gates(operation: cirq.Operation) -> list[cirq.Operation]:
        gate = operation.gate
        if not isinstance(gate, cirq.EigenGate) or not isinstance(gate.exponent, sympy.Symbol):
            return [operation]
        exponents = multiples[gate.exponent.name]
        return [gate._with_exponent(one).on(*operation.qubits) for one in exponents]

    lowered = cirq.Circuit(map(gates, rotations.circuit.all_operations()))
    idle = cirq.I.on_each(sorted(circuit.all_qubits() - lowered.all_qubits()))
    return tfq.with_its_channels(lowered + idle)


def to_tfq_tensor(circuits: npt.ArrayLike, copies: int = 1, *, progress: bool = True) -> Any:
    """A tensor [batch] of our circuits, such as a batch of a dataset, as one of TFQ's.

    One copy stays on its qubits. Of several, qubit j of copy c is `cirq.LineQubit(c * n + j)`, and
    the ancillas follow. This is slow: do it once, before training.
    """
    copies, elements = positive_integer(copies, "copies"), np.array(circuits)
    if elements.ndim != 1 or elements.dtype.kind not in "OS":
        raise TypeError(
            "`circuits` must be a string tensor [batch] from tfq_ginv.datasets.to_tensor, but has "
            f"the shape {list(elements.shape)} and the type {elements.dtype}."
        )
    convert = tfq.load().convert_to_tensor
    laid = mapped(lambda one: _laid_down(bytes(one), copies), elements, "Converting", progress)
    return convert(laid)


def _laid_down(element: bytes, copies: int) -> cirq.Circuit:
    circuit, data = serialization.circuit_from_bytes(element)
    if copies > 1:
        register = tuple(cirq.LineQubit.range(copies * len(data)))
        blueprint = Blueprint(register, readout=[cirq.Z(register[0]) + 0], source=data, uses=copies)
        experiments = Experiments(blueprint)
        circuit, data = experiments.preparation(experiments[0], [element]), register
    return to_tfq_circuit(circuit + cirq.Moment(cirq.I.on_each(data)))


def to_tfq_measurements(
    observable: Observable, n: int
) -> list[tuple[cirq.Circuit, list[cirq.PauliSum]]]:
    """For each experiment, a circuit to append to the copies, and an operator for each output.

    The observable's value is the sum of the experiments' expectations. The copies are those of
    `to_tfq_tensor(circuits, observable.copies)`, and a test's ancilla is `cirq.GridQubit(0, 0)`.
    """

    def place(qubit: cirq.Qid) -> cirq.Qid:
        return _TFQ_ANCILLA if qubit == ANCILLA else qubit

    found = []
    for setting in observable.measurement(n):
        measured, width = [*map(place, setting.measured)], len(setting.measured)
        if setting.preparation or width > _MOST_MEASURED:
            raise ValueError(
                f"TFQ's layers take only observables of states that measure at most "
                f"{_MOST_MEASURED} qubits. Use a layer of this package with backend='tfq'."
            )
        words = bits_of(np.arange(1 << width), width)
        operators = [
            cirq.PauliSum.from_pauli_strings(
                [
                    cirq.DensePauliString(3 * words[k], coefficient=weights[k]).on(*measured)
                    for k in np.flatnonzero(abs(weights) > 1e-12)
                ]
            )
            for weights in walsh_hadamard(setting.outcomes(words) / len(words)).T
        ]
        circuit = setting.circuit.transform_qubits(place) + cirq.I.on_each(measured)
        found.append((to_tfq_circuit(circuit), operators))
    return found
