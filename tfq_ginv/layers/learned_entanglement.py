"""An entanglement measure that is trained."""

from collections.abc import Mapping
from typing import Any

from tfq_ginv import limits, ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.frameworks import as_tensor
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables import LocalPermutations
from tfq_ginv.observables.permutations import distinct_terms


class _PureStatePermutations(LocalPermutations):
    needs_pure_states = True


class LearnedEntanglement(QuantumLayer):
    """sum_t p_t (1 - Re <P_t>) over local permutations P_t of the copies (Eq. 33, 39).

    The output is [batch, units]. The p_t are a trainable probability distribution for each unit.
    So whatever the weights, the value is invariant under local unitaries, 0 on product states
    and positive on every other pure state. It need not be an entanglement monotone. For a free
    combination of the same operators, use `Invariant(groups.LocalUnitary(n), copies)`.

    Args:
        copies: How many copies are permuted, from 2 to 6.
        locality: The most qubits that one permutation moves.
        units: The number of measures.
        allow_mixed: Whether to evaluate the operators on mixed states, and not refuse them.
        **kwargs: See `QuantumLayer`.

    Attributes:
        kernel: The logits of the p_t, [terms, units]. `blueprint.readout[0]` lists the terms.
    """

    def __init__(
        self,
        copies: int = 2,
        locality: int = 2,
        units: int = 1,
        allow_mixed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if positive_integer(copies, "copies") < 2:
            raise ValueError("One copy cannot show entanglement (Theorem 6): use copies=2 or more.")
        limits.require_at_most(copies, limits.PERMUTED_COPIES, "`copies`")
        self.copies, self.allow_mixed = copies, allow_mixed
        self.locality = positive_integer(locality, "locality")
        self.units = positive_integer(units, "units")
        if self.qubits:
            self.set_size(len(self.qubits))

    def blueprint_for(self, n: int) -> Blueprint:
        observable = LocalPermutations if self.allow_mixed else _PureStatePermutations
        terms = distinct_terms(n, self.copies, self.locality)
        return Blueprint(self.register_for(n), readout=[observable(terms)])

    def make_weights(self) -> None:
        normal = keras.initializers.RandomNormal(0.0, 0.5, self.seed)
        self.kernel = self.new_weight("kernel", (*self.blueprint.widths, self.units), normal)

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
        return (1 - outputs) @ ops.softmax(as_tensor(self.kernel), axis=0)
