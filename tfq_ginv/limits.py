"""The sizes past which input is refused before anything is allocated, and this machine's own.

Constants that only tune speed stay beside the code that they tune.
"""

import decimal
import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

# States and matrices
REGISTER_QUBITS = 100_000
SECTOR_AMPLITUDES = 2**32 - 1  # Their places are held in 32 bits.
WIDEST_MATRIX = 12  # qubits of a gate that has only a matrix
EVOLUTION_MATRIX_QUBITS = 13
OPERATOR_MATRIX_QUBITS = 12
EVOLUTION_NORM = 10**6  # |time| ||H||, for terms that do not commute
CHANNEL_QUBITS = 5
CLUSTER_QUBITS = 12  # that leading gates may entangle, for a start in spin blocks
CARRIED_WORDS = 2**21  # whose expectations stand for the state
TROTTER_STEPS = 2**14
ANSATZ_TERMS = 5000
CONDITION_BITS = 10  # measured bits on which one classically controlled gate depends

# Groups
PAULI_WORDS = 300_000
DIAGRAMS = 150_000
LISTED_ELEMENTS = 2000
LISTED_QUBITS = 12
LISTED_PERMUTATIONS = 50_000
POOLED_COSETS = 256
LINKED_WORDS = 2500  # in one null space
COMPARED_OBSERVABLES = 2500
TWIRLED_OPERATORS = 4096
TWIRLED_TERMS = 2**24
LIE_TERMS = 3_000_000
NUMERICAL_COMMUTANT_QUBITS = 10  # over all copies

# Observables
SUBSYSTEM_QUBITS = 30  # of the state plus those of the subset
PROBABILITY_QUBITS = 30
TRAINED_INVARIANTS = 20_000
INVARIANT_TERMS = 4**10
PURITY_CHECK_QUBITS = 20  # of a circuit given as data, with ancillas; channels count each twice
PERMUTATION_TERMS = 20_000
PERMUTED_COPIES = 6
CONTRACTION_ELEMENTS = 2**26

# Feature maps and Hamiltonians
MAPPED_AMPLITUDES = 2**28  # in one call
PREPARED_QUBITS = 16
FAST_FORWARD_WORD_QUBITS = 7
FAST_FORWARD_QUBITS = 11
SCHEDULE_ENTRIES = 2**26
COOLING = 1e8  # tau |H|
SOLVED_QUBITS = 24
HAMILTONIAN_ENTRIES = 2**27

# Spaces
ENCODED_VALUES = 2**16  # of one image or vector that is stored by address
FEATURE_DIRECTIONS = 1024
AVERAGED_ELEMENTS = 1024

# Analysis
STATE_COEFFICIENTS = 2**25
TIME_REVERSAL_QUBITS = 24
TIME_REVERSAL_SHOTS = 2**38
COMMUTING_RANK = 22
GENERATOR_QUBITS = 11  # linked by terms that do not commute
FREQUENCIES = 2**24
EXACT_COUNT_WORK = 2 * 10**8
LOG_COUNT_WORK = 10**11
IRREGULAR_SUMS = 2**23
FITTED_FREQUENCIES = 2001
SAMPLING_WORK = 10**12  # amplitude updates

# Datasets
SAMPLE_QUBITS = 26
DICKE_SAMPLE_QUBITS = 4096  # A rotation takes a dense matrix of size n + 1.
DATASET_ELEMENTS = 2**27

# Hardware
COMPILED_MATRIX_QUBITS = 5
EXPORTED_VECTOR_QUBITS = 10
EXPORTED_SECTOR_STEPS = 2500  # amplitudes times ones
CONSERVING_DATA_QUBITS = 16  # simulated to find their particle number and parity
EXPORTED_DICKE_STEPS = 2500  # qubits times the most ones

# Files
NESTING_DEPTH = 150
STORED_MATRIX_SIDE = 1024
STORED_PRECISION_BITS = 4096
STORED_OPERATIONS = 10**7  # in a circuit whose repeated parts are written out
STORED_SIZE = 10**7  # the product of an object's qubits, copies, depth, steps and units
STORED_IDS = 10_000  # that a repeated circuit makes up for its repetitions
STORED_ORDER = 10_000  # of a power, factorial or polynomial in an expression

# joblib counts the cores that a container's quota and the process's affinity leave.
THREADS = int(os.environ.get("NUMBA_NUM_THREADS") or joblib.cpu_count())

# A core's second-level cache. Linux states it in KiB, as "1024K".
_CACHE_SIZE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
CACHE_BYTES = 1024 * (int(_CACHE_SIZE.read_text().strip("K\n")) if _CACHE_SIZE.exists() else 1024)

_ALWAYS_FITS = 1 << 26  # bytes
_ROOT = Path("/")
# For each version of Linux's control groups: the folder, the files with the limit and the use,
# and the line of memory.stat with the file cache that the system drops before it kills.
_CGROUP_V1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
_CGROUP_V2 = "", "memory.max", "memory.current", "inactive_file"


class TooLargeError(ValueError, MemoryError):
    """A request past a stated limit, or past the free memory."""


def require_at_most(count: int, limit: int, what: str, advice: str = "") -> None:
    """Refuses a `count` above `limit`. `what` is a plural, such as "qubits of a dense matrix"."""
    if count > limit:
        shown = f"{count:,}" if count < 10**15 else f"{decimal.Decimal(int(count)):.3g}"
        reason = f"The number of {what} is too large: {shown}, and the limit is {limit:,}."
        raise TooLargeError(f"{reason} {advice}".strip())


def require_memory(size: int, purpose: str) -> None:
    """Refuses to go on unless `size` bytes are free."""
    if size > _ALWAYS_FITS and size > (free := free_memory()):
        needed = decimal.Decimal(int(size)) / 2**30  # It can be too large for a float.
        raise TooLargeError(
            f"{purpose} needs {needed:.3g} GiB of memory, and {free / 2**30:.3g} GiB are "
            "free. Use fewer qubits, a smaller batch or single precision."
        )


def free_memory() -> int:
    """The bytes that this process can still take, on the host and in its container or batch job."""
    return min([psutil.virtual_memory().available, *_left_in_control_groups()])


def _left_in_control_groups() -> Iterator[int]:
    """What each limit leaves, from the process's own group up to the root."""
    listing = _ROOT / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, use_file, cache_line = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(path.lstrip("/"))
        for group in [own, *own.parents]:
            folder = _ROOT / "sys/fs/cgroup" / mount / group
            try:
                limit, used = (int((folder / name).read_text()) for name in (limit_file, use_file))
            except (OSError, ValueError):  # The group is hidden from here, or its limit is "max".
                continue
            yield max(0, limit - used + _statistic(folder / "memory.stat", cache_line))


def _statistic(file: Path, name: str) -> int:
    lines = file.read_text().splitlines() if file.exists() else []
    return int(dict(map(str.split, lines)).get(name, 0))


def chunks(rows: int, row_size: int = 1, *, budget: int) -> list[slice]:
    """Slices of a batch, each with as many rows as fit in `budget`, and at least one."""
    step = max(1, budget // max(1, row_size))
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
