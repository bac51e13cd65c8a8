import pytest


@pytest.fixture(params=["single", pytest.param("mpi", marks=pytest.mark.mpi)])
def optional_comm(request):
    """No communicator, and then all ranks: one test body serves both."""
    return request.getfixturevalue("comm") if request.param == "mpi" else None
