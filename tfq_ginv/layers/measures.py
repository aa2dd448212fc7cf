"""Invariant layers that measure copies of their input. They take their size from it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import cirq

from tfq_ginv import observables
from tfq_ginv.checks import as_qubits, positive_integer
from tfq_ginv.circuits.ansatzes import real
from tfq_ginv.groups import Group, Symmetric
from tfq_ginv.layers.arguments import Readout, as_readout
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.measurement.blueprint import Blueprint

Subset: TypeAlias = Iterable[int] | Iterable[cirq.Qid] | None


class ObservableLayer(QuantumLayer):
    """A layer that reads one observable. The observable's arguments become its attributes."""

    def __init__(self, observable: observables.Observable, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.observable = observable
        for name, value in observable._json_dict_().items():
            setattr(self, name, value)
        if self.qubits:
            self.set_size(len(self.qubits))

    def blueprint_for(self, n: int) -> Blueprint:
        self.observable.outputs(n)
        unitaries = isinstance(self.observable, observables.BellDynamics)
        return Blueprint(self.register_for(n), readout=[self.observable], unitaries=unitaries)

    def group_for(self, n: int) -> Group | None:
        return Symmetric(n) if getattr(self, "subset", None) is None else None


class SwapTest(ObservableLayer):
    """The purity Tr[rho^2], [batch, 1]. See `observables.SwapTest` and `QuantumLayer`.

    >>> SwapTest()(np.eye(4, dtype=np.complex64)[None] / 4).numpy().tolist()
    [[0.25]]
    """

    def __init__(self, subset: Subset = None, method: str = "bell", **kwargs: Any) -> None:
        super().__init__(observables.SwapTest(_indices(subset, kwargs), method), **kwargs)


class Moment(ObservableLayer):
    """Tr[rho^copies], [batch, 1]. See `observables.Moment` and `QuantumLayer`."""

    def __init__(self, copies: int, subset: Subset = None, **kwargs: Any) -> None:
        super().__init__(observables.Moment(copies, _indices(subset, kwargs)), **kwargs)


class SubsystemPurities(ObservableLayer):
    """The purity of every subsystem, [batch, 2^m]. See `observables.SubsystemPurities`."""

    def __init__(self, subset: Subset = None, **kwargs: Any) -> None:
        super().__init__(observables.SubsystemPurities(_indices(subset, kwargs)), **kwargs)


class Entanglement(ObservableLayer):
    """An entanglement measure of pure states, [batch, 1]. See `observables.Entanglement`.

    Args:
        measure: "impurity", "meyer_wallach", "concurrence" (squared), "concentratable" or
            "n_tangle".
        subset: Indices, or some of the layer's `qubits`; by default all. "impurity" and
            "concurrence" need one.
        allow_mixed: Whether to evaluate the operator on mixed states, and not refuse them.
    """

    def __init__(
        self,
        measure: str,
        subset: Subset = None,
        allow_mixed: bool = False,
        **kwargs: Any,
    ) -> None:
        indices = _indices(subset, kwargs)
        super().__init__(observables.Entanglement(measure, indices, allow_mixed), **kwargs)


class BellMeasurement(ObservableLayer):
    """<Phi+| rho x rho |Phi+>, [batch, 1]: 2^-n if rho is real and pure (Theorem 4)."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(observables.BellProjector(), **kwargs)


class BellDynamics(ObservableLayer):
    """|<Phi+| W x W |Phi+>|^2, [batch, 1]: 1 if W is real (Theorem 5).

    The input is unitaries [batch, 2^n, 2^n], or circuits if `qubits=` is given.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(observables.BellDynamics(), **kwargs)


class TimeReversal(QuantumLayer):
    """A real circuit and imaginary observables on one copy: 0 for every real state (Theorem 3).

    Args:
        depth: That of the trainable circuit, `circuits.real`.
        readout: Pauli sums in which each word has an odd number of Ys. By default Y on the last
            qubit.
        **kwargs: See `QuantumLayer`.
    """

    def __init__(self, depth: int, readout: Readout | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth = positive_integer(depth, "depth", or_zero=True)
        self.readout = None if readout is None else as_readout(readout)
        for item in self.readout or ():
            if not isinstance(item, cirq.PauliSum) or not all(map(_is_imaginary, item)):
                raise ValueError(
                    f"The readout {item} is not imaginary, so real states would not all give 0. "
                    "Each Pauli word needs an odd number of Ys."
                )
        if self.qubits:
            self.set_size(len(self.qubits))

    def blueprint_for(self, n: int) -> Blueprint:
        qubits = self.register_for(n)
        return Blueprint(
            qubits, real(qubits, self.depth), self.readout or as_readout(cirq.Y(qubits[-1]))
        )


def _is_imaginary(word: cirq.PauliString) -> bool:
    return list(word.values()).count(cirq.Y) % 2 == 1


def _indices(subset: Subset, options: Mapping[str, Any]) -> Any:
    """`subset`, with each Cirq qubit replaced by its place among the `qubits` in `options`."""
    if not isinstance(subset, Iterable):
        return subset
    listed, named = list(subset), options.get("qubits")
    qubits = () if named is None else as_qubits(named)
    if unknown := [one for one in listed if isinstance(one, cirq.Qid) and one not in qubits]:
        raise ValueError(f"`subset` names {unknown}, which `qubits=` does not list.")
    return [qubits.index(one) if isinstance(one, cirq.Qid) else one for one in listed]
