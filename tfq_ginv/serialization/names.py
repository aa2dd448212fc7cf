"""The names under which this package's classes are stored. Files hold them, so they never change.

A name says nothing about where its class lives: a class that moves gets a line in `_ELSEWHERE`.
"""

import pkgutil

_PREFIX = "tfq_ginv."

# Classes that a public package exports, stored as "tfq_ginv.package.Class".
_EXPORTED = {
    "feature_maps": """
        Adiabatic Amplitude Chebyshev CircuitMap FastForward GroundState ImaginaryTime Phase
        Reuploading Rotation Tower Variational
    """,
    "gates": "CompositeGate PauliEvolution ProductFormula",
    "groups": """
        Automorphisms Cyclic Dihedral DirectProduct Element Generated Group LocalUnitary Orthogonal
        Parity ParticleNumber PauliSymmetry Product SU2 Symmetric Unitary
    """,
    "hamiltonians": "Family",
    "spaces": "Features Image Points Set",
    "observables": """
        BellDynamics BellProjector Entanglement Hermitian LocalPermutations Moment Probabilities
        SubsystemPurities SwapTest
    """,
}

# The stored name, and where the class is now.
_ELSEWHERE = {
    "backends.options.Missing": "tfq_ginv.backends.options:Missing",
    "groups.base.Copies": "tfq_ginv.groups.base:Copies",
    "layers.learned_entanglement._PureStatePermutations": (
        "tfq_ginv.layers.learned_entanglement:_PureStatePermutations"
    ),
    "observables.collective.CollectiveMoments": "tfq_ginv.observables.collective:CollectiveMoments",
    "observables.invariants.Brauer": "tfq_ginv.observables.invariants:Brauer",
    "observables.Projectors": "tfq_ginv.observables.linear:Projectors",
}

PLACES = {
    f"{_PREFIX}{package}.{name}": f"{_PREFIX}{package}:{name}"
    for package, exported in _EXPORTED.items()
    for name in exported.split()
} | {_PREFIX + name: place for name, place in _ELSEWHERE.items()}

# Arguments that files of 0.1.0 lack, with the values under which the class does what it did then.
FORMER_DEFAULTS = {
    "tfq_ginv.feature_maps.Adiabatic": {"strict": False, "keep_symmetry": False},
    "tfq_ginv.feature_maps.Variational": {"strict": False, "keep_symmetry": False},
}


def class_of(name: str) -> type:
    """The class that is stored under this name."""
    if name not in PLACES:
        raise ValueError(f"{name} is not a class that may be loaded")
    return pkgutil.resolve_name(PLACES[name])


def name_of(cls: type) -> str | None:
    """The stored name of one of this package's classes, or None for any other."""
    for name, place in PLACES.items():
        if place.endswith(f":{cls.__name__}") and class_of(name) is cls:
            return name
    return None
