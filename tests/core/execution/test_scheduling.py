"""Reading ahead and dynamic scheduling, shown by events and never by the clock."""

import threading
import time
from dataclasses import dataclass

import pytest

import freeride
from freeride import Pass, Sum, hookimpl
from freeride.execution.prefetch import PREFETCH_DEPTH
from freeride.passes import Piece, Work

TIMEOUT_SECONDS = 20


class Source(Work):
    reads = True

    def __init__(self, count, fails_at=None):
        self.count, self.fails_at = count, fails_at
        self.read = [threading.Event() for _ in range(count)]

    def pieces(self, selected_keys=None):
        for key in range(self.count):
            if key == self.fails_at:
                raise freeride.InputError("The tape broke.")
            self.read[key].set()
            yield Piece(key, lambda key=key: key)


@dataclass
class Visit:
    over: object
    visit: object
    brief: bool = False

    @hookimpl
    def iterate(self):
        return (yield Pass(self, {"visits": Sum()}, self.over, brief=self.brief)).visits

    @hookimpl
    def local_reduce(self, chunk, into):
        self.visit(chunk)
        into.visits.add(...)


def test_the_reader_runs_ahead_of_a_busy_worker_but_not_far():
    source = Source(12)

    def visit(key):
        if key + PREFETCH_DEPTH + 1 < source.count:
            assert source.read[key + PREFETCH_DEPTH].wait(TIMEOUT_SECONDS)
            assert not source.read[key + PREFETCH_DEPTH + 1].wait(0.01)

    assert freeride.run(Visit(source, visit), threads=1) == 12


@pytest.mark.parametrize(
    ("over", "brief", "is_inline"),
    [([0], True, True), ([0], False, False), ([0, 1], True, False), (Source(1), True, False)],
)
def test_only_the_single_piece_of_a_brief_pass_stays_on_the_calling_thread(over, brief, is_inline):
    threads = set()
    freeride.run(Visit(over, lambda chunk: threads.add(threading.get_ident()), brief))
    assert (threading.get_ident() in threads) == is_inline


def test_a_brief_pass_names_its_hook():
    with pytest.raises(freeride.PluginError, match="failed on task 0: ZeroDivisionError"):
        freeride.run(Visit([0], lambda task: 1 / task.value, brief=True))


def test_a_reading_error_ends_the_pass():
    with pytest.raises(freeride.InputError, match="tape broke"):
        freeride.run(Visit(Source(9, fails_at=5), lambda key: None), threads=3)


def test_an_idle_worker_takes_over_from_a_busy_one():
    last_done = threading.Event()

    def visit(task):
        if task.value == 0:
            assert last_done.wait(TIMEOUT_SECONDS)
        if task.value == 19:
            last_done.set()

    assert freeride.run(Visit(range(20), visit), threads=2) == 20


def test_threads_are_as_many_as_asked_and_reused():
    barrier, threads = threading.Barrier(3), set()

    def visit(task):
        barrier.wait(TIMEOUT_SECONDS)
        threads.add(threading.current_thread())

    for _ in range(5):
        freeride.run(Visit(range(6), visit), threads=3)
    assert len(threads) == 3


@pytest.mark.mpi
def test_ranks_that_wait_for_another_do_not_spin(comm):
    @dataclass
    class Unbalanced:
        @hookimpl
        def iterate(self):
            before = time.process_time()
            yield Pass(self, {}, [1.0])
            return time.process_time() - before

        @hookimpl
        def local_reduce(self, chunk):
            time.sleep(chunk.value)

    assert max(comm.allgather(freeride.run(Unbalanced, comm=comm))) < 0.25
