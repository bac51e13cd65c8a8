import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from support.passes import create_pass, run_steps

from freeride import Collect, PluginError


def get_thread_counts():
    libraries = threadpoolctl.get_cached_controller().select(user_api="blas")
    return {library["num_threads"] for library in libraries.info()}


@pytest.fixture(autouse=True)
def _use_two_blas_threads():
    if not get_thread_counts():
        pytest.skip("numpy has no BLAS whose threads can be controlled")
    limiter = threadpoolctl.threadpool_limits(2, "blas")
    threadpoolctl.OpenBLASController.clear_controlling_thread()
    yield
    with limiter:
        pass


def run_task(wait=lambda: None, **pass_options):
    """Return the thread counts that a task sees after it has called `wait`."""

    def record_counts(task, into):
        wait()
        into.counts.add(get_thread_counts())

    def generate_steps(data):
        step = create_pass(record_counts, {"counts": Collect()}, [0], **pass_options)
        return (yield step).counts[0]

    return run_steps(generate_steps, None)


@pytest.mark.parametrize("is_brief", [False, True])
def test_blas_has_one_thread_only_during_a_pass(is_brief):
    assert run_task(brief=is_brief) == {1}
    assert get_thread_counts() == {2}


def test_a_failed_pass_restores_the_limit():
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        run_task(lambda: 1 / 0)
    assert get_thread_counts() == {2}


def test_the_limit_lasts_until_the_last_concurrent_pass_ends():
    second_started, first_ended = threading.Event(), threading.Event()
    futures = []

    def wait_for_first():
        second_started.set()
        assert first_ended.wait(20)

    def start_second():
        futures.append(executor.submit(run_task, wait_for_first))
        assert second_started.wait(20)

    with ThreadPoolExecutor(1) as executor:
        assert run_task(start_second) == {1}
        first_ended.set()
    assert futures[0].result() == {1}
    assert get_thread_counts() == {2}
