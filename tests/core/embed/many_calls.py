"""A host that calls freeride 10,000 times and checks that nothing leaks. It prints nothing."""

import gc
import signal
import threading
from dataclasses import dataclass

import numpy as np
import psutil
from mpi4py import MPI

import freeride
from freeride import Pass, Records, Sum, TableResult, hookimpl

CALLS, WARM_UP = 10_000, 500


@dataclass
class Total:
    fail: bool

    @hookimpl
    def iterate(self, data):
        total = yield Pass(self, {"sum": Sum(1000), "rows": Records()})
        return TableResult(total.rows, {"sum": int(total.sum[0])})

    @hookimpl
    def local_reduce(self, chunk, into):
        if self.fail:
            raise KeyError("as asked")
        into.sum.add(0, len(chunk))


def call(number):
    rows = freeride.local(np.zeros((500, 2)))
    try:
        result = freeride.run(Total(number % 50 == 0), rows, comm=comm, threads=2, chunk_rows=250)
    except freeride.PluginError:
        assert number % 50 == 0
    else:
        assert result.metadata["sum"] == 500 * comm.size


def get_signal_state():
    with open("/proc/self/status") as status:  # noqa: PTH123
        caught = [line for line in status if line.startswith(("SigCgt", "SigIgn"))]
    return caught, [signal.getsignal(number) for number in signal.valid_signals()]


def measure_resources():
    gc.collect()
    process = psutil.Process()
    files, threads = process.num_fds(), threading.enumerate()
    return files, threads, len(gc.get_objects()), process.memory_info().rss


comm = MPI.COMM_WORLD
signals = get_signal_state()
for number in range(WARM_UP):
    call(number)
files, threads, objects, memory = measure_resources()
for number in range(CALLS):
    call(number)
after = measure_resources()

assert after[:2] == (files, threads), after
assert after[2] - objects < 100, after[2] - objects
assert after[3] - memory < 200 * CALLS, after[3] - memory
assert get_signal_state() == signals
assert not MPI.Is_finalized()
