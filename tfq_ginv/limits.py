"""The sizes past which work is refused, before anything is allocated."""

import decimal

import psutil

WIDEST_MATRIX = 12  # qubits of a gate that has only a matrix

_ALWAYS_FITS = 1 << 26


def require_memory(size: int, purpose: str) -> None:
    """Raises MemoryError unless `size` bytes are free."""
    if size > _ALWAYS_FITS and size > (free := psutil.virtual_memory().available):
        needed = decimal.Decimal(int(size)) / 2**30  # It can be too large for a float.
        raise MemoryError(
            f"{purpose} needs {needed:.3g} GiB of memory, and {free / 2**30:.3g} GiB are "
            "free. Use fewer qubits, a smaller batch or single precision."
        )
