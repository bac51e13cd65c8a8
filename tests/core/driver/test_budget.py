import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.passes import create_pass, run_steps

import freeride
from freeride import Keep
from freeride.driver import system_limits
from freeride.driver.budget import parse_size

DEFAULT_BUDGET = 16_000_000


@pytest.fixture(autouse=True)
def _simulate_machine(monkeypatch):
    detected = system_limits.RankResources(64, DEFAULT_BUDGET, False)
    monkeypatch.setattr(system_limits, "detect_rank_resources", lambda *arguments: detected)


def get_resources(**options):
    def generate_steps(data):
        yield from ()
        return data.resources

    return run_steps(generate_steps, None, **{"threads": None} | options)


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [
        ("2GB", 2 * 10**9),
        ("512m", 512 * 10**6),
        (" 1.5 GiB", 3 << 29),
        (4e6, 4_000_000),
        (10**30, 2**56),
    ],
)
def test_sizes(text, nbytes):
    assert parse_size(text) == nbytes


@pytest.mark.parametrize(
    ("options", "thread_count"),
    [({"memory": "100MB"}, 4), ({"memory": "8GB"}, 64), ({"memory": "1MB", "threads": 9}, 9)],
)
def test_a_small_budget_gets_few_threads_by_default(options, thread_count):
    assert get_resources(**options).threads == thread_count


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"memory": "1MB"}, 64 << 20), ({"memory": "200MB"}, 10**8), ({"working_memory": 100}, 100)],
)
def test_working_memory(options, expected):
    assert get_resources(**options).working_memory == expected


def test_concurrent_calls_share_the_default_budget():
    barrier = threading.Barrier(3, timeout=20)

    def generate_steps(data):
        barrier.wait()
        step = create_pass(
            lambda task, into: into.blocks.add(np.zeros(100_000, np.uint8)),
            {"blocks": Keep(optional=True)},
            range(100),
        )
        blocks = (yield step).blocks
        barrier.wait()
        return data.resources.memory + blocks.nbytes

    with ThreadPoolExecutor(3) as executor:
        used_bytes = sum(executor.map(lambda _: run_steps(generate_steps, None), range(3)))
    assert 0.99 * DEFAULT_BUDGET < used_bytes <= DEFAULT_BUDGET
    assert get_resources().budget == DEFAULT_BUDGET


def test_a_failed_call_returns_its_share():
    def generate_steps(data):
        with pytest.raises(freeride.PluginError, match="must be a generator"):
            run_steps(lambda data: None, None)
        yield from ()
        return get_resources().budget

    assert run_steps(generate_steps, None) == DEFAULT_BUDGET // 2
