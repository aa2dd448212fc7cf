"""Symmetry groups on qubits, and their algebra: commutants, twirls and Lie closures."""

from tfq_ginv.groups.automorphisms import Automorphisms
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.commutants import commutant
from tfq_ginv.groups.continuous import SU2, LocalUnitary, Orthogonal, ParticleNumber, Unitary
from tfq_ginv.groups.elements import Element
from tfq_ginv.groups.generated import DirectProduct, Generated, Parity, PauliSymmetry, Product
from tfq_ginv.groups.lie import lie_closure, orthogonal_complement
from tfq_ginv.groups.permutations import Cyclic, Dihedral, Symmetric
from tfq_ginv.groups.pooling import pooled
from tfq_ginv.groups.propositions import (
    explain_invariance,
    invariant_observables,
    vanishing_observables,
)
from tfq_ginv.groups.twirling import twirl

__all__ = [
    "SU2",
    "Automorphisms",
    "Cyclic",
    "Dihedral",
    "DirectProduct",
    "Element",
    "Generated",
    "Group",
    "LocalUnitary",
    "Orthogonal",
    "Parity",
    "ParticleNumber",
    "PauliSymmetry",
    "Product",
    "Symmetric",
    "Unitary",
    "commutant",
    "explain_invariance",
    "invariant_observables",
    "lie_closure",
    "orthogonal_complement",
    "pooled",
    "twirl",
    "vanishing_observables",
]
