"""Transient totals are never written, and are computed again when a restart needs them."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from support.checkpoints import ROWS, CallLog

import freeride
from freeride import Groups, Keep, Pass, Sum, hookimpl


@dataclass
class Rounds:
    reads_transient: bool = False

    @hookimpl
    def iterate(self, data):
        sums = []
        for phase in "first", "second":
            total = yield Pass(Distribute(), {"groups": Groups()}, transient=["groups"])
            sums.append(len(list(total.groups)) if self.reads_transient else total.groups.rows)
            total = yield Pass(CountRows(phase), {"rows": Sum()}, total.groups)
            sums.append(int(total.rows))
        return sums


class Distribute:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.groups.add(chunk.index % 4, np.ones((len(chunk), 100)))


@dataclass
class CountRows:
    phase: str

    @hookimpl
    def local_reduce(self, chunk, into):
        CallLog.record(self.phase, chunk.index)
        into.rows.add(..., sum(map(len, chunk.parts)))


def run_rounds(directory, fail_at=None, **options):
    CallLog.reset(fail_at)
    return freeride.run(Rounds, ROWS, chunk_rows=20, threads=1, checkpoint=directory, **options)


@pytest.mark.parametrize(("fail_at", "repeated_count"), [("first", 8), ("second", 4), (None, 0)])
def test_transient_values_are_recomputed_and_never_written(tmp_path, fail_at, repeated_count):
    with pytest.raises(freeride.PluginError, match="stopped") if fail_at else nullcontext():
        run_rounds(tmp_path, (fail_at, 2))
    assert run_rounds(tmp_path) == [15, 300] * 2
    assert len(CallLog.calls) == repeated_count
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 10_000


@pytest.mark.parametrize("suffix", ["journal", "values"])
def test_a_pass_with_transient_values_is_dropped_with_its_truncated_reader(tmp_path, suffix):
    run_rounds(tmp_path)
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-10])
    assert run_rounds(tmp_path) == [15, 300] * 2
    assert CallLog.calls == [("second", key) for key in range(4)]


@pytest.mark.mpi
def test_transient_values_are_recomputed_on_more_ranks(comm, shared_tmp_path):
    if comm.rank == 0:
        with pytest.raises(freeride.PluginError, match="stopped"):
            run_rounds(shared_tmp_path, ("second", 2))
    comm.Barrier()
    for repeated_count in 4, 0:
        assert run_rounds(shared_tmp_path, comm=comm) == [15, 300] * 2
        assert comm.allreduce(len(CallLog.calls)) == repeated_count


@dataclass
class KeepsBesideTransient:
    @hookimpl
    def iterate(self, data):
        total = yield Pass(Distribute(), {"groups": Groups()}, transient=["groups"])
        total = yield Pass(self, {"sizes": Keep()}, total.groups)
        return list(total.sizes)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.sizes.add(sum(map(len, chunk.parts)))


def run_beside_transient(directory, **options):
    return freeride.run(KeepsBesideTransient, ROWS, chunk_rows=20, checkpoint=directory, **options)


def test_what_is_kept_beside_transient_values_is_replayed(tmp_path):
    assert [run_beside_transient(tmp_path) for _ in range(2)] == [[80, 80, 80, 60]] * 2


@pytest.mark.mpi
def test_what_is_kept_beside_transient_values_is_replayed_on_more_ranks(comm, shared_tmp_path):
    if comm.rank == 0:
        run_beside_transient(shared_tmp_path)
    comm.Barrier()
    assert run_beside_transient(shared_tmp_path, comm=comm) == [80, 80, 80, 60]


def test_a_pass_over_tasks_writes_no_transient_values(tmp_path):
    @dataclass
    class KeepsOnes:
        @hookimpl
        def iterate(self):
            return (yield Pass(self, {"ones": Keep()}, range(4), transient=["ones"])).ones.rows

        @hookimpl
        def local_reduce(self, chunk, into):
            into.ones.add(np.ones(10_000))

    assert [freeride.run(KeepsOnes, checkpoint=tmp_path) for _ in range(2)] == [4, 4]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 10_000


def test_a_replay_refuses_to_give_iterate_transient_values(tmp_path):
    run_rounds(tmp_path, reads_transient=True)
    with pytest.raises(freeride.PluginError, match="transient"):
        run_rounds(tmp_path, reads_transient=True)
