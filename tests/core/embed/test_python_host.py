from dataclasses import dataclass

import numpy as np
import pytest

import freeride
from freeride import Keep, Pass, hookimpl

pytestmark = pytest.mark.mpi


@dataclass
class Addresses:
    @hookimpl
    def iterate(self, data):
        return list((yield Pass(self, {"result": Keep()})).result)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.result.add((chunk.start, chunk.values.ctypes.data))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_local_rows_are_read_in_place(comm, dtype):
    rows = np.ones((0 if comm.rank == 0 else 10, 3), dtype)
    result = freeride.run(Addresses, freeride.local(rows), comm=comm)
    addresses = comm.allgather(rows.ctypes.data)[1:]
    assert result == [(10 * index, address) for index, address in enumerate(addresses)]


@pytest.mark.parametrize("nothing", [np.empty((0, 1)), np.empty(0), [], None])
def test_a_rank_without_rows_gets_the_result(comm, nothing):
    part = np.array([[1.0], [5.0]]) if comm.rank == 1 else nothing
    assert freeride.run("kmeans", freeride.local(part), comm=comm, k=1).centers.tolist() == [[3]]


def test_two_sub_communicators_run_different_jobs_at_once(comm):
    side = comm.rank % 2
    group = comm.Split(side)
    rows = freeride.local(np.array([[float(comm.rank)]]))
    members = range(side, comm.size, 2)
    for _ in range(5 + 3 * side):
        if side:
            result = freeride.run("knn", rows, comm=group, queries=np.array([[-1.0]]), k=1)
            assert result.distances.tolist() == [[2]]
        else:
            result = freeride.run("kmeans", rows, comm=group, k=1)
            assert result.centers.tolist() == [[np.mean(members)]]
        assert result.stats.ranks == len(members)
    group.Free()


def test_a_failure_stays_within_its_group_and_the_host_continues(comm):
    group = comm.Split(comm.rank == 0)
    rows = freeride.local(np.array([[np.nan if comm.rank == 1 else 1.0]]))
    if comm.rank == 0:
        assert len(freeride.run("kmeans", rows, comm=group, k=1)) == 1
    else:
        with pytest.raises(freeride.InputError, match="NaN"):
            freeride.run("kmeans", rows, comm=group, k=1)
    group.Free()
    assert comm.allreduce(1) == comm.size


def test_the_hosts_pending_messages_are_not_disturbed(comm):
    pending = comm.irecv()
    freeride.run("kmeans", freeride.local(np.ones((2, 1))), comm=comm, k=1)
    assert not pending.test()[0]
    comm.Barrier()
    comm.send(comm.rank, (comm.rank + 1) % comm.size)
    assert pending.wait() == (comm.rank - 1) % comm.size
