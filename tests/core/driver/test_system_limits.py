import math
import sys
from types import SimpleNamespace

import pytest

from freeride.driver import system_limits
from freeride.driver.cgroups import read_cgroup_limits
from freeride.driver.system_limits import ProcessLimits, divide_node


@pytest.mark.parametrize(
    ("masks", "thread_count", "is_pinned"),
    [
        ([range(8)], 8, False),
        ([range(8)] * 3, 2, False),
        ([range(8)] * 9, 1, False),
        ([range(4), range(4, 8)], 4, False),
        ([[0], [1]], 1, True),
        ([[core] for core in range(8)], 1, False),
    ],
)
def test_ranks_of_a_node_share_its_cores_and_memory(masks, thread_count, is_pinned):
    ranks = [ProcessLimits("a", list(mask), 72_000) for mask in masks]
    share = divide_node(ranks[0], [*ranks, ProcessLimits("b", [0], 1)], 8)
    assert share == (thread_count, 43_200 // len(masks), is_pinned)


@pytest.mark.parametrize(
    ("quota", "groups", "thread_count"),
    [(0.5, "x", 1), (2.5, "x", 3), (6, "xx", 3), (6, "xy", 6), (99, "x", 64)],
)
def test_ranks_of_a_cgroup_share_its_cpu_quota(quota, groups, thread_count):
    ranks = [ProcessLimits("a", list(range(64)), 1, quota, group) for group in groups]
    assert divide_node(ranks[0], ranks, 64).threads == thread_count


V1 = "3:cpu,cpuacct:/job/step\n2:memory:/job/step\n1:name=systemd:/"
V2 = "0::/job/step"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, (math.inf, math.inf)),
        (V2, {"job/memory.max": "max", "job/cpu.max": "max 100000"}, (math.inf, math.inf)),
        (V2, {"job/cpu.max": "150000 100000", "job/step/cpu.max": "400 100"}, (math.inf, 1.5)),
        (V2, {"job/step/memory.max": "900", "job/step/memory.high": "700"}, (700, math.inf)),
        (
            V2,
            {
                "job/step/memory.max": "900",
                "job/step/memory.current": "100",
                "job/memory.max": "1000",
                "job/memory.current": "950",
                "job/memory.stat": "anon 600\nactive_file 100\ninactive_file 250",
            },
            (400, math.inf),
        ),
        (
            V1,
            {
                "memory/job/memory.limit_in_bytes": "1000",
                "memory/job/memory.usage_in_bytes": "800",
                "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 300",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/step/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/job/step/cpu.cfs_period_us": "100000",
            },
            (500, 2),
        ),
    ],
)
def test_cgroup_limits(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cgroup_limits(tmp_path)[:2] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux passes a peak on")
def test_the_peak_is_never_that_of_the_parent_process(monkeypatch):
    usage = SimpleNamespace(ru_maxrss=2**40)
    monkeypatch.setattr(system_limits.resource, "getrusage", lambda who: usage)
    monkeypatch.setattr(system_limits, "_PEAK_AT_IMPORT", 2**40)
    assert 10e6 < system_limits.get_peak_memory() < 2**40
    usage.ru_maxrss += 1
    assert system_limits.get_peak_memory() == 2**50 + 1024
