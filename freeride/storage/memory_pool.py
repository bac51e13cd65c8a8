"""Accounts for the memory of one rank."""

import sys
import threading
lazy import ctypes

import pyarrow as pa


class MemoryPool:
    """A number of bytes that threads reserve and release.

    Bytes are also reserved in the `parent`, which gets them back when this pool is collected.
    """

    def __init__(self, capacity: int = sys.maxsize, parent: MemoryPool | None = None) -> None:
        self._capacity, self._parent = capacity, parent
        self._reserved_bytes = 0
        #: Whether a reservation has ever been refused.
        self.was_exhausted = False
        # A finalizer may release bytes during a reservation. So the lock is reentrant, and it is
        # the parent's, since two locks could be taken in either order.
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()

    def __del__(self) -> None:
        if self._parent:
            self._parent.release(self._reserved_bytes)

    @property
    def available_bytes(self) -> int:
        own_bytes = self._capacity - self._reserved_bytes
        return min(own_bytes, self._parent.available_bytes) if self._parent else own_bytes

    def reserve(self, nbytes: int) -> bool:
        """Reserve `nbytes` if they fit, and return whether they did."""
        with self._lock:
            fits = self._reserved_bytes + nbytes <= self._capacity
            if fits and (self._parent is None or self._parent.reserve(nbytes)):
                self._reserved_bytes += nbytes
                return True
            self.was_exhausted = True
            return False

    def release(self, nbytes: int) -> None:
        with self._lock:
            self._reserved_bytes -= nbytes
            if self._parent:
                self._parent.release(nbytes)


def trim_allocators() -> None:
    """Return freed memory to the system. Allocators keep it for the thread that freed it."""
    pa.default_memory_pool().release_unused()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
