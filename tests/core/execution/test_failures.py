"""A fault on one rank is raised on all, with the one message, and leaves the runtime usable."""

import sys
import time
from dataclasses import dataclass, field

import numpy as np
import pytest

import freeride
from freeride import Pass, PluginError, Sum, hookimpl


@dataclass
class Faulty:
    """Calls `fault` in one hook, on one rank."""

    hook: str = ""
    is_faulty_rank: bool = field(default=False, compare=False)
    fault: object = None

    def inject_fault(self, hook):
        if self.is_faulty_rank and hook == self.hook:
            self.fault()

    @hookimpl
    def iterate(self, data):
        self.inject_fault("iterate")
        total = yield Pass(self, {"rows": 0, "cells": Sum(2)})
        return total.rows

    @hookimpl
    def local_reduce(self, chunk, into):
        self.inject_fault("local_reduce")
        time.sleep(0.002)
        into.rows += len(chunk)

    @hookimpl
    def merge(self, left, right):
        self.inject_fault("merge")
        return left + right

    @hookimpl
    def global_reduce(self, local, peers):
        self.inject_fault("global_reduce")
        return peers.reduce(local, self.merge)


def divide_by_zero():
    return 1 / 0


def run_plugin(plugin, comm):
    return freeride.run(plugin, np.ones((60, 1)), comm=comm, chunk_rows=2, threads=2)


def is_last_rank(optional_comm):
    return optional_comm is None or optional_comm.rank == optional_comm.size - 1


@pytest.mark.parametrize("hook", ["iterate", "local_reduce", "merge", "global_reduce"])
@pytest.mark.parametrize(
    ("fault", "name"), [(divide_by_zero, "ZeroDivisionError"), (sys.exit, "SystemExit")]
)
def test_a_hook_that_raises(optional_comm, hook, fault, name):
    is_faulty_rank = (
        optional_comm is None or optional_comm.rank == 0
        if hook == "merge"
        else is_last_rank(optional_comm)
    )
    with pytest.raises(PluginError, match=rf"Faulty\.{hook} failed.*: {name}") as caught:
        run_plugin(Faulty(hook, is_faulty_rank, fault), optional_comm)
    assert "in inject_fault" in caught.value.details
    assert "freeride/execution" not in caught.value.details
    assert "freeride/driver" not in caught.value.details
    assert run_plugin(Faulty(), optional_comm) == 60


def test_the_error_names_the_chunk_and_chains_its_cause():
    with pytest.raises(PluginError, match=r"on chunk [01]:") as caught:
        run_plugin(Faulty("local_reduce", True, divide_by_zero), None)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_failed_allocation_names_the_option(optional_comm):
    with pytest.raises(freeride.ResourceError, match=r"out of memory.*--memory"):
        run_plugin(
            Faulty(
                "local_reduce", is_last_rank(optional_comm), lambda: np.empty(1 << 60, np.uint8)
            ),
            optional_comm,
        )


def test_a_failure_cancels_long_kernels(optional_comm):
    @dataclass
    class Endless:
        @hookimpl
        def iterate(self):
            yield Pass(self, {}, range(2 if optional_comm is None else 2 * optional_comm.size))

        @hookimpl
        def local_reduce(self, chunk, into):
            if chunk.value == 1:
                raise freeride.InputError("Task 1 is bad.")
            while not into.cancel[0]:
                time.sleep(0.001)
            cancelled.append(chunk.value)

    cancelled = []
    with pytest.raises(freeride.InputError, match=r"^Task 1 is bad\.$"):
        freeride.run(Endless, comm=optional_comm, threads=2)
    assert cancelled or optional_comm.rank == 1


@pytest.mark.mpi
def test_ranks_that_diverge_are_named(comm):
    @dataclass
    class Diverging(Faulty):
        @hookimpl
        def iterate(self):
            yield Pass(self, {"cells": Sum(1 + comm.rank)})

    with pytest.raises(PluginError, match=r"diverged: rank 0 .*Sum\[1\].* rank 1 .*Sum\[2\]"):
        run_plugin(Diverging(), comm)


@pytest.mark.mpi
def test_a_bad_option_on_one_rank(comm):
    with pytest.raises(freeride.UsageError, match="--threads"):
        freeride.run(Faulty, np.ones((4, 1)), comm=comm, threads=0 if is_last_rank(comm) else 1)
