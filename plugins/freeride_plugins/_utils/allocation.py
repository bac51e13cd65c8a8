"""Allocation of large arrays on huge pages. A page fault costs more than filling the page."""

import mmap
from contextlib import suppress

import numpy as np
import numpy.typing as npt

HUGE_PAGE_BYTES = 2 << 20
_FIRST_BLOCK_BYTES = 1 << 15
_ALIGNMENT = 16


def allocate(count: int, dtype: npt.DTypeLike = np.uint8) -> np.ndarray:
    """Return `count` uninitialized values, on huge pages if they fill one."""
    nbytes = int(count) * np.dtype(dtype).itemsize
    if nbytes < HUGE_PAGE_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(count, dtype)
    try:
        mapping = mmap.mmap(-1, nbytes + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"Cannot allocate {nbytes:,} bytes.") from error
    with suppress(OSError):  # The kernel was built without huge pages.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    block = np.frombuffer(mapping, np.uint8)
    return block[-block.ctypes.data % HUGE_PAGE_BYTES :][:nbytes].view(dtype)


class BumpAllocator:
    """Allocates consecutive arrays of `dtype` from blocks that grow up to `max_block_bytes`."""

    def __init__(self, dtype: npt.DTypeLike, max_block_bytes: int) -> None:
        self._dtype, self._max_block_bytes = np.dtype(dtype), max_block_bytes
        self._block_bytes = _FIRST_BLOCK_BYTES
        self._free = np.empty(0, dtype)

    def reserve(self, count: int) -> np.ndarray:
        """Return the rest of the current block, or a new block if it has under `count` values."""
        if len(self._free) < count:
            block_size = max(self._block_bytes // self._dtype.itemsize, count)
            self._free = allocate(block_size, self._dtype)
            self._block_bytes = min(self._block_bytes * 8, self._max_block_bytes)
        return self._free

    def commit(self, count: int) -> np.ndarray:
        """Return the first `count` reserved values, which then belong to the caller."""
        padding = -count % (_ALIGNMENT // self._dtype.itemsize)
        values, self._free = self._free[:count], self._free[count + padding :]
        return values
