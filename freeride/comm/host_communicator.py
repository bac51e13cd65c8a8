"""The communicator of a C or Fortran host, which initializes and finalizes MPI itself."""

import mpi4py
lazy import mpi4py.MPI as MPI

from freeride.errors import UsageError


def duplicate_communicator(fortran_handle: int) -> MPI.Comm:
    """Return a duplicate of the host's communicator. Collective."""
    mpi4py.rc.initialize = mpi4py.rc.finalize = False
    # Otherwise the import would replace the error handlers of the host's communicators.
    mpi4py.rc.errors = "default"
    try:
        is_running = MPI.Is_initialized() and not MPI.Is_finalized()
    except ImportError, RuntimeError:
        is_running = False
    if not is_running:
        raise UsageError("MPI is not running. Call MPI_Init first, or open with FREERIDE_ALONE.")
    comm = MPI.Comm.f2py(fortran_handle)
    if not comm or comm.Is_inter():
        raise UsageError("A session needs an intracommunicator, and not MPI_COMM_NULL.")
    duplicate = comm.Dup()
    duplicate.Set_errhandler(MPI.ERRORS_RETURN)
    return duplicate


def free_communicator(comm: MPI.Comm) -> None:
    if not MPI.Is_finalized():
        comm.Free()
