"""The elements of a group's commutant on k copies, evaluated on one copy."""

import dataclasses
import functools
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.groups import Group, commutant
from tfq_ginv.groups.bases import Basis
from tfq_ginv.groups.commutants import SectorBasis
from tfq_ginv.groups.counting import count_by_support
from tfq_ginv.groups.diagrams import Diagram, DiagramBasis, as_permutation, expand
from tfq_ginv.observables.base import Observable, Setting
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.observables.collective import CollectiveMoments
from tfq_ginv.observables.network import CopyNetwork
from tfq_ginv.observables.pauli_products import PauliProducts
from tfq_ginv.observables.permutations import LocalPermutations
from tfq_ginv.observables.time_reversal import BellProjector
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Vectors

_MAX_TERMS_IN_PLAN = 2048


def commutant_readout(
    group: Group, copies: int, locality: int | None, qubits: Sequence[cirq.Qid]
) -> tuple[Basis, list[cirq.PauliSum | Observable]]:
    """A basis of the commutant, and readouts on `qubits` whose outputs are its expectations."""
    basis = commutant(group, copies, locality=locality)
    advice = "Bound the commutant with locality=."
    limits.require_at_most(
        basis.dimension, limits.TRAINED_INVARIANTS, "invariants to train", advice
    )
    if isinstance(basis, DiagramBasis) and basis.copies == copies:
        return basis, _diagram_readout(basis)
    if group.permutes_freely and copies == 1:
        sites = min(locality or group.n, group.n)
        if count_by_support(group.n, 3, sites) > _MAX_TERMS_IN_PLAN:
            return basis, [CollectiveMoments(sites)]
    if locality is None and 4 ** len(basis.qubits) > limits.INVARIANT_TERMS:
        raise _too_many_terms(group)
    if isinstance(basis, SectorBasis):
        if basis.dimension * 4 ** len(basis.qubits) > 4 * limits.INVARIANT_TERMS:
            raise _too_many_terms(group)
        basis = basis.canonical()
    operators, count = [], 0
    for element in basis:
        operators.append(element.terms)
        if (count := count + len(element.terms.words)) > limits.INVARIANT_TERMS:
            raise _too_many_terms(group)
    if copies == 1 and count <= _MAX_TERMS_IN_PLAN:
        return basis, [terms.pauli_sum(qubits) for terms in operators]
    return basis, [PauliProducts(operators, copies)]


def _too_many_terms(group: Group) -> limits.TooLargeError:
    return limits.TooLargeError(
        f"The commutant of {group!r} is too large to train: over {limits.INVARIANT_TERMS:,} "
        "Pauli terms. Bound it with locality=."
    )


def _diagram_readout(basis: DiagramBasis) -> list[cirq.PauliSum | Observable]:
    elements = [basis.diagrams(index) for index in range(len(basis))]
    permutations: list = [tuple(map(as_permutation, diagrams)) for diagrams, _ in elements]
    if all(None not in term for term in permutations):
        return [LocalPermutations(permutations, [imaginary for _, imaginary in elements])]
    return [
        Brauer(diagrams[0], imaginary) if None in term else LocalPermutations([term], [imaginary])
        for term, (diagrams, imaginary) in zip(permutations, elements, strict=True)
    ]


@dataclasses.dataclass(unsafe_hash=True)
class Brauer(ChunkedObservable):
    """The real or imaginary part of Tr[D rho^(x k)] for a Brauer diagram D, invariant under O(d).

    See `tfq_ginv.groups.diagrams` for how a diagram is written.
    """

    diagram: Diagram
    imaginary: bool = False

    def __post_init__(self) -> None:
        self.copies = len(self.diagram) // 2

    def _value(self, states: Dense) -> np.ndarray:
        network = _network(self.diagram, states.n, type(states))
        return (self._phase * network.value(states.array)).real[:, None]

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        factor = self._phase * upstream[:, 0].astype(states.array.dtype)
        return _network(self.diagram, states.n, type(states)).gradient(states.array, factor)

    def pauli_terms(self, n: int) -> list[Terms]:
        return [expand([self.diagram] * n, self.imaginary)]

    def measurement(self, n: int) -> list[Setting]:
        if self.diagram != (1, 0, 3, 2) or self.imaginary:
            return PauliProducts(self.pauli_terms(n), self.copies).measurement(n)
        (bell,) = BellProjector().measurement(n)
        return [dataclasses.replace(bell, outcomes=lambda bits: 2**n * bell.outcomes(bits))]

    @property
    def _phase(self) -> complex:
        return -1j if self.imaginary else 1


@functools.lru_cache(maxsize=2048)
def _network(diagram: Diagram, n: int, kind: type[Dense]) -> CopyNetwork:
    k = len(diagram) // 2
    bonds = [(min(leg, partner),) for leg, partner in enumerate(diagram)]
    return CopyNetwork(bonds[::-1][:k], bonds[:k], [2**n], vectors=kind is Vectors)
