"""`freeride info`."""

import platform
import shlex

import click

from freeride import __version__
from freeride.cli.compiler_flags import get_compile_flags, get_fortran_sources, get_link_flags
from freeride.cli.ranks import find_launcher
from freeride.comm import Communicator
from freeride.comm.launcher import detect_launch, get_mpi_library_name
from freeride.driver.system_limits import allgather_process_limits, detect_rank_resources
from freeride.simd import get_supported_levels, vector_level


@click.command("info")
@click.option("--mpi", is_flag=True, help="Under a launcher, connect the ranks as `run` does.")
@click.option("--fortran", is_flag=True, help="Print only the path of the Fortran module.")
@click.option("--cflags", is_flag=True, help="Print only the compiler flags for a C or C++ host.")
@click.option("--ldflags", is_flag=True, help="Print only the linker flags for a host.")
@click.pass_obj
def info_command(
    communicator: Communicator, mpi: bool, fortran: bool, cflags: bool, ldflags: bool
) -> None:
    """Show the version, vector level, MPI library and defaults."""
    getters = {get_fortran_sources: fortran, get_compile_flags: cflags, get_link_flags: ldflags}
    if flags := [flag for get_flags, is_set in getters.items() if is_set for flag in get_flags()]:
        click.echo(shlex.join(flags))
        return
    thread_count, memory_bytes, _ = detect_rank_resources(
        allgather_process_limits(communicator), communicator.rank
    )
    properties = {
        "version": __version__,
        "python": platform.python_version(),
        "vector level": f"{vector_level()} (of {', '.join(get_supported_levels())})",
        "MPI library": get_mpi_library_name() or "none",
        "MPI launcher": find_launcher() or "none",
        "ranks": communicator.size,
        "threads": thread_count,
        "memory": f"{memory_bytes / 1e9:.1f} GB",
    }
    if not mpi and detect_launch():
        properties["ranks"] = "1 (add --mpi for the launcher's ranks and their defaults)"
    click.echo("\n".join(f"{name + ':':14}{value}" for name, value in properties.items()))
