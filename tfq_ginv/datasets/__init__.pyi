from .augmentation import augment
from .blocks import to_blocks
from .circuits import to_tensor
from .entangled_states import entanglement
from .graph_files import from_graph6, from_tu
from .graphs import atlas, from_networkx
from .isomorphism import graph_isomorphism
from .molecules import from_atoms
from .own_data import from_arrays, from_circuits, from_shadows
from .phase_states import ground_states, phases
from .random_states import purity, time_reversal_dynamics, time_reversal_states
from .symmetric import coherent_state, dicke_state, ghz_state, squeezed_state, symmetric_states
from .trained_states import ntangled, train_entangler

__all__ = [
    "atlas",
    "augment",
    "coherent_state",
    "dicke_state",
    "entanglement",
    "from_arrays",
    "from_atoms",
    "from_circuits",
    "from_graph6",
    "from_networkx",
    "from_shadows",
    "from_tu",
    "ghz_state",
    "graph_isomorphism",
    "ground_states",
    "ntangled",
    "phases",
    "purity",
    "squeezed_state",
    "symmetric_states",
    "time_reversal_dynamics",
    "time_reversal_states",
    "to_blocks",
    "to_tensor",
    "train_entangler",
]
