"""Communication between ranks. Only this package imports mpi4py, and only when a run needs it.

`mpi_transport` moves bytes and checks, before every transfer, that no rank has failed.
`communicator` builds the collective operations on values from that.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from freeride.comm.communicator import Communicator
lazy from freeride.comm.mpi_transport import MpiTransport

__all__ = ["Communicator", "Connection", "connect"]


class Connection:
    """The ranks of the mpi4py communicator `comm`, or this process alone if it is None.

    Enter it for each run. An error on one rank is then raised on all.
    """

    def __init__(self, comm: object) -> None:
        self._transport = None if comm is None else MpiTransport(comm)
        self._communicator = Communicator(self._transport)

    def __enter__(self) -> Communicator:
        if self._transport:
            self._transport.__enter__()
        return self._communicator

    def __exit__(self, *exception: Any) -> None:
        if self._transport:
            self._transport.__exit__(*exception)

    def close(self) -> None:
        if self._transport:
            self._transport.close()


@contextmanager
def connect(comm: object) -> Iterator[Communicator]:
    """Yield the ranks of a `Connection` that serves one run."""
    with closing(Connection(comm)) as connection, connection as communicator:
        yield communicator
