"""How many threads and how much memory a rank takes by default."""

import math
import os
import resource
import sys
import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
lazy import psutil

from freeride.comm import Communicator
from freeride.driver.cgroups import read_cgroup_limits

# The rest is for the interpreter, the page cache and whatever the user does with the result.
_DEFAULT_MEMORY_FRACTION = 0.6
_MIN_BUDGET_FOR_ARROW_ALLOCATOR = 500_000_000
_PEAK_AT_IMPORT = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class RankResources(NamedTuple):
    threads: int
    memory: int
    #: Whether a launcher has bound the rank to one core while others on the node stay idle.
    is_pinned: bool


class ProcessLimits(NamedTuple):
    """What the system grants one process. `cpu_quota` and `cpu_group` are its cgroup's."""

    host_name: str
    cores: Sequence[int]
    available_bytes: int
    cpu_quota: float = math.inf
    cpu_group: str = ""


def allgather_process_limits(communicator: Communicator) -> tuple[ProcessLimits, ...]:
    by_rank: list[Any] = communicator.allgather(tuple(_detect_process_limits()))
    return tuple(ProcessLimits(*fields) for fields in by_rank)


def detect_rank_resources(all_limits: tuple[ProcessLimits, ...], rank: int) -> RankResources:
    """Return what `rank` may take now, given the limits that all ranks had earlier."""
    available_bytes = _read_quotas(int(time.monotonic()))[0]
    return _compute_rank_resources(all_limits, rank, available_bytes)


@lru_cache(maxsize=1)
def _compute_rank_resources(
    all_limits: tuple[ProcessLimits, ...], rank: int, available_bytes: int
) -> RankResources:
    own = all_limits[rank]._replace(available_bytes=available_bytes)
    return divide_node(own, all_limits, os.cpu_count() or 1)


def divide_node(
    own: ProcessLimits, all_limits: Sequence[ProcessLimits], node_core_count: int
) -> RankResources:
    """Return the share of the rank with the limits `own`, given those of all ranks."""
    neighbours = [limits for limits in all_limits if limits.host_name == own.host_name]
    ranks_per_core = Counter(core for limits in neighbours for core in limits.cores)
    thread_count = int(sum(1 / ranks_per_core[core] for core in own.cores) + 1e-9)
    quota = own.cpu_quota / sum(limits.cpu_group == own.cpu_group for limits in neighbours)
    has_idle_cores = len(ranks_per_core) < node_core_count
    return RankResources(
        max(math.ceil(min(thread_count, quota)), 1),
        int(own.available_bytes * _DEFAULT_MEMORY_FRACTION / len(neighbours)),
        len(all_limits) > 1 and len(own.cores) == 1 and has_idle_cores,
    )


def get_peak_memory() -> int:
    """Return the peak resident memory of this process, in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.platform != "linux":
        return peak
    if peak > _PEAK_AT_IMPORT:
        return peak * 1024
    # That figure may be the parent's. This one is our own, but takes a tenth of a tiny run.
    with open("/proc/self/status", "rb") as status:  # noqa: PTH123
        return int(status.read().partition(b"VmHWM:")[2].split(maxsplit=1)[0]) * 1024


def choose_allocator(budget: int) -> None:
    """For the command line. Arrow's own allocator is faster, but retains about 60 MB more."""
    if budget < _MIN_BUDGET_FOR_ARROW_ALLOCATOR:
        pa.set_memory_pool(pa.system_memory_pool())


def _detect_process_limits() -> ProcessLimits:
    if sys.platform == "linux":
        cores = tuple(sorted(os.sched_getaffinity(0)))
    else:
        cores = tuple(range(os.cpu_count() or 1))
    return ProcessLimits(os.uname().nodename, cores, *_read_quotas(int(time.monotonic())))


@lru_cache(maxsize=1)
def _read_quotas(_second: int) -> tuple[int, float, str]:
    """Cached for a second, because reading them takes longer than a small run."""
    cgroup = read_cgroup_limits()
    available_bytes = min(psutil.virtual_memory().available, cgroup.available_bytes)
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        available_bytes = min(available_bytes, address_space - psutil.Process().memory_info().vms)
    return int(max(available_bytes, 0)), cgroup.cpu_quota, cgroup.cpu_group
