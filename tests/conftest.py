import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import hypothesis
import pytest

from freeride.cli.ranks import find_launcher

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets, with `baskets/` and `tables/`."""
    directory = os.environ.get("FREERIDE_DATA")
    if not directory:
        pytest.skip("FREERIDE_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def comm():
    """All ranks, for tests marked `mpi`."""
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture(scope="session")
def need_libpython():
    """Call it before linking a host. Some distributions package the library apart from Python."""

    def skip_if_missing():
        if not any(Path(sysconfig.get_config_var("LIBDIR")).glob("libpython3.*.so*")):
            pytest.skip("this Python has no shared library")

    return skip_if_missing


@pytest.fixture
def shared_tmp_path(comm, tmp_path):
    """One directory for all ranks, where `tmp_path` gives each its own."""
    return comm.bcast(tmp_path)


@pytest.fixture
def cli(tmp_path):
    """Runs the command in `tmp_path`, under `mpiexec` when given a number of ranks."""

    def run(*arguments, status=0, mpiexec=None, stdin="", env=None):
        launcher = [find_launcher(), "-n", str(mpiexec)] if mpiexec else []
        completed = subprocess.run(
            [*launcher, sys.executable, "-m", "freeride", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert completed.returncode == status, completed.stderr
        return completed

    return run
