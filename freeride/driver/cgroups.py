"""The CPU and memory limits of Linux control groups, version 1 or 2."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MEMORY_LIMIT_FILES = "memory.max", "memory.high", "memory.limit_in_bytes"
_MEMORY_USAGE_FILES = "memory.current", "memory.usage_in_bytes"


class CgroupLimits(NamedTuple):
    """The tightest limits of a process's groups and their ancestors. Infinite if there is none."""

    #: The limit, less what all processes of the group use and the kernel cannot reclaim.
    available_bytes: float
    #: The CPU time per second of wall-clock time.
    cpu_quota: float
    #: The directory of the group that sets `cpu_quota`.
    cpu_group: str


def read_cgroup_limits(root: Path = Path("/")) -> CgroupLimits:
    """Return the limits of this process. `root` holds `proc` and `sys`."""
    available_bytes = map(_read_available_bytes, _iter_groups(root, "memory"))
    quotas = ((_read_cpu_quota(group), str(group)) for group in _iter_groups(root, "cpu"))
    return CgroupLimits(
        min(available_bytes, default=math.inf), *min(quotas, default=(math.inf, ""))
    )


def _iter_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the directories of this process's groups for `controller`, and of their ancestors."""
    for line in _read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for ancestor in (Path(group), *Path(group).parents):
                yield root / "sys/fs/cgroup" / controllers / ancestor.relative_to("/")


def _read_available_bytes(group: Path) -> float:
    limits = _read_integers(group, _MEMORY_LIMIT_FILES)
    if not limits:
        return math.inf
    stats = dict(line.split() for line in _read_text(group / "memory.stat").splitlines())
    # Version 1 counts the descendants only in its `total_` entries.
    page_cache_bytes = sum(
        int(stats.get(f"total_{name}", stats.get(name, 0)))
        for name in ("active_file", "inactive_file")
    )
    return min(limits) - max(sum(_read_integers(group, _MEMORY_USAGE_FILES)) - page_cache_bytes, 0)


def _read_cpu_quota(group: Path) -> float:
    """The quota is `max` in version 2, or -1 in version 1, if there is none."""
    match _read_integers(group, ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
        case [quota, period]:
            return quota / period
    return math.inf


def _read_integers(group: Path, names: tuple[str, ...]) -> list[int]:
    words = (word for name in names for word in _read_text(group / name).split())
    return [int(word) for word in words if word.isdigit()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
