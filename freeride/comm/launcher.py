"""Detection of MPI launchers, and initialization of the MPI library."""

import os
from typing import Any, NamedTuple

lazy import mpi4py
lazy from mpi4py import MPI

from freeride.errors import CommunicationError

MISSING_MPI_MESSAGE = "No MPI was found. Run `pip install mpich`, or load your cluster's MPI."
_SINGLE_RANK_HINT = "To run this process alone, add --ranks 1."


class Launch(NamedTuple):
    """What a launcher's environment variables say about this process."""

    rank: int
    #: None if the launcher does not export it. Only MPI can then tell.
    rank_count: int | None


def detect_launch() -> Launch | None:
    """Return None unless a launcher may have started several ranks. Does not initialize MPI."""
    environment = os.environ
    # sbatch and salloc set SLURM_PROCID too. Only srun sets the step's task count.
    has_slurm_step = "SLURM_STEP_NUM_TASKS" in environment
    is_slurm_pmix = environment.get("PMIX_NAMESPACE", "").startswith("slurm.")
    # Slurm comes last, because ranks inherit its variables when mpiexec runs inside a step.
    for rank_variable, count_variable, is_applicable in (
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", True),
        ("PMI_RANK", "PMI_SIZE", True),
        ("PMI_ID", "PMI_SIZE", "PMI_PORT" in environment),
        ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", True),
        ("PALS_RANKID", "PMI_SIZE", True),
        ("ALPS_APP_PE", "PMI_SIZE", True),
        ("PMIX_RANK", "PMI_SIZE", not (has_slurm_step and is_slurm_pmix)),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", has_slurm_step),
    ):
        if is_applicable and (rank := _get_integer_variable(rank_variable)) is not None:
            rank_count = _get_integer_variable(count_variable)
            return None if rank_count == 1 else Launch(rank, rank_count)
    return None


def initialize_mpi(launch: Launch) -> Any:
    """Initialize MPI and return `COMM_WORLD`. Blocks, holding the GIL, until all ranks call it."""
    library_name = get_mpi_library_name()
    if library_name is None:
        raise CommunicationError(f"{MISSING_MPI_MESSAGE} {_SINGLE_RANK_HINT}")
    # Under Open MPI's launcher, MPICH would abort during initialization.
    if "OMPI_COMM_WORLD_SIZE" not in os.environ or library_name.startswith("Open MPI"):
        MPI.Init_thread(MPI.THREAD_FUNNELED)
        world = MPI.COMM_WORLD
        world.Set_errhandler(MPI.ERRORS_RETURN)
        # A library that cannot reach the launcher makes each process a job of one rank.
        if launch.rank < world.size and launch.rank_count in (None, world.size):
            return world
    raise CommunicationError(
        f"The launcher that started rank {launch.rank} does not belong to {library_name}, which "
        "mpi4py loaded. Use that library's launcher, or set MPI4PY_LIBMPI to the launcher's "
        f"library. {_SINGLE_RANK_HINT}"
    )


def finalize_mpi() -> None:
    """Finalize MPI after `initialize_mpi`. Blocks, holding the GIL, until all ranks call it."""
    MPI.Finalize()


def get_mpi_library_name() -> str | None:
    """Return the name and version of the library that mpi4py loads. Does not initialize MPI."""
    mpi4py.rc.initialize = mpi4py.rc.finalize = False
    try:
        name, version = MPI.get_vendor()  # The first use of `MPI` loads the library.
    except ImportError, RuntimeError:
        return None
    return f"{name} {'.'.join(map(str, version))}"


def _get_integer_variable(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None
