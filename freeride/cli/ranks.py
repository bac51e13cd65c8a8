"""`--ranks N`: runs the current command again on N local processes, under `mpiexec`.

A launcher relays its ranks' output through pipes and adds its own messages. To bypass that, each
rank connects to a private Unix socket and receives the parent's standard streams. The connection
also lets the rank detect that the parent has exited.
"""

import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from freeride.comm.launcher import MISSING_MPI_MESSAGE
from freeride.errors import FreerideError, UsageError

_SOCKET_VARIABLE, _RESTORED_ENVIRONMENT_VARIABLE = "FREERIDE_PARENT", "FREERIDE_PARENT_ENVIRONMENT"
_STANDARD_DESCRIPTORS = [0, 1, 2]
# By default, Open MPI refuses more ranks than cores and binds each rank to one core.
_OPEN_MPI_SETTINGS = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
# With these, mpiexec would start the ranks through the batch scheduler, on the allocation's hosts.
_SCHEDULER_VARIABLES = re.compile(
    r"(SLURM|PBS|LSB|LSF|SGE|PE|LOADL|COBALT|HYDRA|I_MPI_HYDRA|(OMPI|PRTE)_MCA_(plm|ras))(_|$)"
)
# With these, the ranks would connect to the launcher that started this process.
_OUTER_LAUNCHER_VARIABLES = re.compile(r"(PMI|PMIX|PALS|OMPI_COMM_WORLD)_(?!MCA_)")
_parent_socket: socket.socket | None = None


def find_launcher() -> str | None:
    """Return the path of `mpiexec`. Like mpi4py, prefer the Python environment's own MPI."""
    scripts_directory = None if "MPI4PY_LIBMPI" in os.environ else sysconfig.get_path("scripts")
    return shutil.which("mpiexec", path=scripts_directory) or shutil.which("mpiexec")


def launch_local_ranks(rank_count: int) -> int:
    """Run this process's command line on `rank_count` ranks, and return their exit status."""
    launcher = find_launcher()
    if launcher is None:
        raise UsageError(f"--ranks needs mpiexec. {MISSING_MPI_MESSAGE}")
    # -P prevents a file in the working directory from shadowing a module.
    command = [sys.executable, "-P", "-m", "freeride", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as server:
        socket_path = str(Path(directory, "ranks"))
        try:
            server.bind(socket_path)
        except OSError as error:
            raise UsageError(
                f"--ranks cannot create a socket in {Path(directory).parent}: {error}. "
                "Set TMPDIR to a local directory with a short path."
            ) from error
        server.listen(rank_count)
        process = subprocess.Popen(
            [launcher, "-n", str(rank_count), *command],
            env=_create_launcher_environment() | {_SOCKET_VARIABLE: socket_path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # The shell passes `<(...)` as an open descriptor.
            close_fds=False,
        )
        connections = _accept_ranks(server, rank_count, process)
    launcher_output = process.communicate()[0].decode(errors="replace")
    for connection in connections:
        connection.close()
    if len(connections) < rank_count:
        raise FreerideError(f"{launcher} could not start {rank_count} ranks.", launcher_output)
    if process.returncode not in (0, 1, 2):
        raise FreerideError(f"A rank was killed or crashed (launcher status {process.returncode}).")
    return process.returncode


def has_parent() -> bool:
    """Return whether `launch_local_ranks` started this process."""
    return _parent_socket is not None


def is_stdout_a_terminal() -> bool:
    # Open MPI gives each rank a pseudo-terminal, even if the user redirects the output.
    return sys.stdout.isatty() and (has_parent() or "OMPI_COMM_WORLD_RANK" not in os.environ)


def connect_to_parent(is_root: bool, on_parent_exit: Callable[[], None]) -> None:
    """If `launch_local_ranks` started this process, use the parent's streams and environment.

    Only the rank with `is_root` gets standard input. A thread calls `on_parent_exit`.
    """
    global _parent_socket
    if _SOCKET_VARIABLE not in os.environ:
        return
    os.environ.update(json.loads(os.environ.pop(_RESTORED_ENVIRONMENT_VARIABLE)))
    connection = _parent_socket = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ.pop(_SOCKET_VARIABLE))
    _, parent_descriptors, _, _ = socket.recv_fds(connection, 1, len(_STANDARD_DESCRIPTORS))
    for descriptor, parent_descriptor in zip(
        _STANDARD_DESCRIPTORS, parent_descriptors, strict=True
    ):
        if descriptor != 0 or is_root:
            os.dup2(parent_descriptor, descriptor)
        os.close(parent_descriptor)

    def wait_for_parent_exit() -> None:
        connection.recv(1)
        on_parent_exit()

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()


def _create_launcher_environment() -> dict[str, str]:
    """Hide the scheduler's variables from `mpiexec`. Each rank restores them, for plugins."""
    environment, scheduler_environment = dict(_OPEN_MPI_SETTINGS), {}
    for name, value in os.environ.items():
        if _SCHEDULER_VARIABLES.match(name):
            scheduler_environment[name] = value
        elif not _OUTER_LAUNCHER_VARIABLES.match(name):
            environment[name] = value
    return environment | {_RESTORED_ENVIRONMENT_VARIABLE: json.dumps(scheduler_environment)}


def _accept_ranks(
    server: socket.socket, rank_count: int, launcher_process: subprocess.Popen
) -> list[socket.socket]:
    """Send the standard streams to each rank that connects while `launcher_process` runs."""
    connections: list[socket.socket] = []
    while len(connections) < rank_count and launcher_process.poll() is None:
        if select.select([server], [], [], 0.1)[0]:
            connections.append(server.accept()[0])
            socket.send_fds(connections[-1], [b"\0"], _STANDARD_DESCRIPTORS)
    return connections
