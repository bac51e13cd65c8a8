import numpy as np
import pytest

from freeride.comm import connect


@pytest.mark.mpi
def test_messages_are_sent_in_segments(comm, monkeypatch):
    monkeypatch.setattr("freeride.comm.mpi_transport.SEGMENT_BYTES", 1000)
    values = np.arange(1001) * (comm.rank + 1)
    with connect(comm) as communicator:
        last_values = [int(array[-1]) for array in communicator.allgather(values)]
        assert last_values == [1000 * (rank + 1) for rank in range(comm.size)]
        communicator.allreduce(values, "max")
    assert np.array_equal(values, np.arange(1001) * comm.size)
