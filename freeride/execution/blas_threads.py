"""Limits BLAS to one thread during a pass.

Its threads would compete with the workers, and their number would change the bits of a result.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

lazy import threadpoolctl

THREAD_COUNT_VARIABLES = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"
_lock = threading.Lock()
# The limit of OpenBLAS is process-wide, so only the last of concurrent passes restores it.
_active_count = 0
# By the library's path: its controller and its thread count before the first of those passes.
_original_limits: dict[str, tuple[threadpoolctl.LibController, int]] = {}


def is_limited_by_environment() -> bool:
    """Return whether a BLAS library that loads now would start with one thread."""
    return all(os.environ.get(name) == "1" for name in THREAD_COUNT_VARIABLES)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Enter it on every thread that calls hooks: some libraries have a limit for each thread."""
    global _active_count
    with _lock:
        for library in threadpoolctl.get_cached_controller().lib_controllers:
            if library.user_api == "blas" and (thread_count := library.num_threads) != 1:
                _original_limits.setdefault(library.filepath, (library, thread_count))
                _set_thread_count(library, 1)
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            while _original_limits and not _active_count:
                _set_thread_count(*_original_limits.popitem()[1])


def _set_thread_count(library: threadpoolctl.LibController, thread_count: int) -> None:
    library.set_num_threads(thread_count)
    # threadpoolctl would ignore every other thread from now on, such as the one that restores.
    threadpoolctl.OpenBLASController.clear_controlling_thread()
