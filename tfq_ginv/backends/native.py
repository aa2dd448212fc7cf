"""Exact values and gradients of a blueprint, on the engine."""

import dataclasses
import functools
from typing import Any

import numpy as np

from tfq_ginv.engine import Dicke, Program
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost
from tfq_ginv.measurement import quantum_data
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.pauli_products import PauliSums


class NativeEvaluator:
    """Pauli readouts run within the circuit's own plan. Other observables read its final states.

    Args:
        blueprint: What to run.
        dtype: complex64 or complex128.
        mixed: Whether circuits given as data are to give density matrices.
    """

    def __init__(self, blueprint: Blueprint, dtype: np.dtype, mixed: bool = False) -> None:
        self._blueprint, self._dtype, self._mixed = blueprint, dtype, mixed
        readout = blueprint.readout or ()
        sums = [item for item in readout if not isinstance(item, Observable)]
        owners = np.repeat(np.arange(len(readout)), blueprint.widths)
        self._observables: list[tuple[Any, np.ndarray]] = [
            (item, owners == k) for k, item in enumerate(readout) if isinstance(item, Observable)
        ]
        if self._observables and sums:
            rest = ~np.any([columns for _, columns in self._observables], axis=0)
            self._observables.append((PauliSums(sums, blueprint.qubits), rest))
        self._program = Program(
            blueprint.circuit,
            sums if sums and not self._observables else None,
            qubits=blueprint.qubits,
            weights=blueprint.weights,
            features=blueprint.features,
        )
        self._reads_data_directly = bool(self._observables) and not blueprint.circuit
        operands = {"weights": blueprint.weights, "features": blueprint.features}
        self.hazards = {
            k: why for k, names in operands.items() if (why := self._program.hazard(names))
        }

    def forward(
        self, weights: Any = None, features: Any = None, data: Any = None, dicke: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if data is None and self._in_subspace:
            return self._in_subspace.forward(weights, features, dicke=dicke)
        if dicke is not None:
            if self._stays_symmetric:
                return self._program.forward(weights, features, self._dicke(dicke), self._dtype)
            data = self._dicke(dicke).expanded()
        states = self._states(data)
        if self._reads_data_directly and states is not None:
            outputs, kept = states, NOTHING_KEPT
        else:
            outputs, kept = self._program.forward(weights, features, states, self._dtype)
        if not self._observables:
            return outputs, kept
        values = np.empty((len(outputs), sum(self._blueprint.widths)), outputs.real.dtype)
        for observable, columns in self._observables if len(outputs) else ():
            values[:, columns] = observable.value(outputs)
        return values, kept

    def backward(
        self,
        upstream: np.ndarray,
        kept: np.ndarray,
        weights: Any = None,
        features: Any = None,
        data: Any = None,
        dicke: Any = None,
    ) -> dict[str, Any]:
        if data is None and self._in_subspace:
            return self._in_subspace.backward(upstream, kept, weights, features, dicke=dicke)
        if dicke is None:
            is_array = data is not None and data.dtype.kind == "c"
            states = data.astype(self._dtype, copy=False) if is_array else self._states(data)
            return self._backward(upstream, kept, weights, features, states)
        symmetric = self._dicke(dicke)
        if self._stays_symmetric:
            found = self._backward(upstream, kept, weights, features, symmetric)
            return found | {"dicke": found["data"]}
        found = self._backward(upstream, kept, weights, features, symmetric.expanded())
        return found | {"dicke": symmetric.pulled_back(found["data"])}

    def _backward(
        self, upstream: np.ndarray, kept: np.ndarray, weights: Any, features: Any, states: Any
    ) -> dict[str, Any]:
        if self._observables and len(upstream):
            directly = self._reads_data_directly and states is not None
            final = states if directly else kept.reshape(len(upstream), -1)
            if states is not None:
                final = final.reshape(states.shape)
            (observable, columns), *others = self._observables
            total = observable.gradient(final, upstream[:, columns])
            for observable, columns in others:
                total = total + observable.gradient(final, upstream[:, columns])
            if directly:
                return {"data": total}
            upstream = total
        found = self._program.gradient(upstream, weights, features, states, self._dtype, kept)
        for_weights, for_features = found.unchecked()
        return {"weights": for_weights, "features": for_features, "data": found.states}

    @property
    def is_one_expectation(self) -> bool:
        """Whether `linearised` applies. Subclasses change the states or the circuit."""
        plain = type(self) is NativeEvaluator and not self._observables
        return plain and self._blueprint.widths == (1,)

    def linearised(self, features: Any, weights: Any = None) -> tuple[np.ndarray, ...]:
        """The output, and each sample's gradient for the weights and for its features."""
        return self._program.linearised(weights, features, self._dtype)

    def cost(self, features: Any = None, data: Any = None, dicke: Any = None) -> Cost:
        if data is None and self._in_subspace:
            return self._in_subspace.cost(features, dicke=dicke)
        batch = len(next(part for part in (features, data, dicke) if part is not None))
        if dicke is None:
            return self._program.cost(batch, data)
        return self._program.cost(batch, Dicke(dicke) if self._stays_symmetric else dicke)

    @functools.cached_property
    def _in_subspace(self) -> "NativeEvaluator | None":
        """An equal of this one from symmetric states, with Pauli sums for its observables."""
        if not self._observables or type(self) is not NativeEvaluator:
            return None
        sums = [
            item.on_symmetric_states(self._blueprint.qubits)
            if isinstance(item, Observable)
            else [item]
            for item in self._blueprint.readout or ()
        ]
        if not all(sums) or not self._program.is_symmetric:
            return None
        readout = [one for part in sums for one in part or ()]
        return NativeEvaluator(dataclasses.replace(self._blueprint, readout=readout), self._dtype)

    @property
    def _stays_symmetric(self) -> bool:
        if self._blueprint.readout is None:
            return True
        return not self._observables and self._program.is_symmetric

    def _dicke(self, amplitudes: np.ndarray) -> Dicke:
        return Dicke(quantum_data.as_array(amplitudes, self._blueprint, self._dtype, False))

    def _states(self, data: np.ndarray | None) -> Any:
        if data is None:
            return None
        states = quantum_data.as_array(data, self._blueprint, self._dtype, self._mixed)
        if self._blueprint.readout is None and data.ndim == 1 and states.ndim - 2 > self._mixed:
            raise ValueError(
                "A circuit given as data has ancillas or channels, so its state is mixed. "
                "Pass `mixed=True` to the layer, which then outputs density matrices."
            )
        return states
