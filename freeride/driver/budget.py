"""The memory budget of a run, and its division."""

import os
import re
import threading
import weakref
from typing import ClassVar

from freeride.errors import UsageError
from freeride.storage.memory_pool import MemoryPool

MIN_BUDGET = 1_000_000
# More than any machine has, and well within the 64 bits that ranks and kernels count in.
_MAX_BUDGET = 1 << 56
_MAX_BUDGET_WITHOUT_OVERHEAD = 200_000_000
_BASE_THREAD_COUNT, _BYTES_PER_THREAD = 4, 128_000_000
_SIZE = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_size(size: int | float | str, flag: str = "--memory", min_bytes: int = MIN_BUDGET) -> int:
    """Return the bytes of a number, or of text such as 2GB, 512M or 1.5 GiB."""
    match = _SIZE.fullmatch(str(size))
    if not match:
        raise UsageError(f"{flag} must be a size such as 500MB or 2GB, not {size!r}.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    nbytes = int(min(float(number) * (1024 if binary else 1000) ** power, _MAX_BUDGET))
    if nbytes < min_bytes:
        minimum = f"{min_bytes / 1e6:g}MB" if min_bytes > 1 else "1 byte"
        raise UsageError(f"{flag} must be at least {minimum}, and {size!r} is {nbytes} bytes.")
    return nbytes


def divide_budget(budget: int) -> tuple[int, int]:
    """Return the bytes for the plugin and for the cache. Allocator overhead grows with `budget`."""
    overhead = max(budget - _MAX_BUDGET_WITHOUT_OVERHEAD, 0) // 8
    return budget // 2 - overhead, budget // 2


def compute_max_threads(budget: int) -> int:
    """Each worker holds a block and its parsed form. The 250 MB above `budget` cover a few."""
    return _BASE_THREAD_COUNT + budget // _BYTES_PER_THREAD


class DefaultBudget:
    """A run's share of the one pool that all concurrent runs without `--memory` use.

    The run's budget is what is available in that pool. The plugin's half is reserved until `close`,
    and the caches of all runs compete for the rest. The first run sizes it by `detected_bytes`.
    """

    _lock = threading.Lock()
    _active: ClassVar[weakref.WeakSet[DefaultBudget]] = weakref.WeakSet()

    def __init__(self, detected_bytes: int) -> None:
        with self._lock:
            other = next(iter(self._active), None)
            self.pool: MemoryPool = other.pool if other else MemoryPool(detected_bytes)
            self.nbytes = max(self.pool.available_bytes, MIN_BUDGET)
            self._reservation = MemoryPool(parent=self.pool)
            self._reservation.reserve(self.nbytes - divide_budget(self.nbytes)[1])
            self._active.add(self)

    def close(self) -> None:
        with self._lock:
            self._active.discard(self)
            del self._reservation


os.register_at_fork(after_in_child=DefaultBudget._active.clear)
