"""Each fault ends the job with one message, and leaves no process, partial output or scratch."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from freeride.cli.ranks import find_launcher

PLUGIN = Path(__file__).with_name("fault_injector.py")
COMMAND = [sys.executable, "-m", "freeride", "run", PLUGIN, "rows.npy", "--quiet"]
# Only a guard against hanging: the plugin would stall for ten minutes.
TIMEOUT_SECONDS = 40


class Job:
    def __init__(self, directory):
        self.directory = directory
        for name in ("pids", "scratch"):
            (directory / name).mkdir()
        np.save(directory / "rows.npy", np.arange(600_000.0).reshape(-1, 2))
        (directory / "out.csv").write_text("earlier")

    def start(self, *options, launcher=(), **settings):
        self.process = subprocess.Popen(
            [*launcher, *COMMAND, "-o", "out.csv", "--scratch", "scratch", *map(str, options)],
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **settings,
        )
        return self

    def get_process_ids(self):
        names = sorted(path.name for path in (self.directory / "pids").iterdir())
        return [int(name.partition("-")[2]) for name in names]

    def wait_for_ranks(self, count):
        wait_until(lambda: len(self.get_process_ids()) == count)
        return self.get_process_ids()

    def wait_for_exit(self):
        """Check that nothing is left behind; return the exit status and standard error."""
        _, errors = self.process.communicate(timeout=TIMEOUT_SECONDS)
        wait_until(lambda: not any(map(is_running, self.get_process_ids())))
        assert (self.directory / "out.csv").read_text() == "earlier"
        remaining = sorted(path.name for path in self.directory.iterdir())
        assert remaining == ["out.csv", "pids", "rows.npy", "scratch"]
        assert not any((self.directory / "scratch").iterdir())
        return self.process.returncode, errors


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize(
    ("fault", "rank_count", "message"),
    [
        ("raise", 1, "Error: FaultInjector.local_reduce failed on task 0: KeyError: 'tea'\n"),
        ("raise", 3, "Error: FaultInjector.local_reduce failed on task 2: KeyError: 'tea'\n"),
        ("exit", 2, "failed on task 1: SystemExit: 0\n"),
        ("allocate", 1, "ran out of memory on task 0. Lower --memory or --threads.\n"),
    ],
)
def test_a_failing_hook(job, fault, rank_count, message):
    status, errors = job.start("--fault", fault, "--ranks", rank_count).wait_for_exit()
    assert (status, errors.count("Error: FaultInjector")) == (1, 1)
    assert errors.endswith(message)
    assert ("fault_injector.py" in errors) == (fault != "allocate")


@pytest.mark.parametrize("rank_count", [1, 2])
@pytest.mark.parametrize(
    ("signal_number", "expected"),
    [
        (signal.SIGINT, (130, "Interrupted.\n")),
        (signal.SIGTERM, (143, "Terminated.\n")),
        (signal.SIGKILL, (-9, "")),
    ],
)
def test_a_signal_in_a_long_kernel(job, rank_count, signal_number, expected):
    job.start("--fault", "stall", "--ranks", rank_count).wait_for_ranks(rank_count)
    os.killpg(job.process.pid, signal_number)
    assert job.wait_for_exit() == expected


def test_ctrl_c_under_a_launcher(job):
    job.start("--fault", "stall", launcher=[find_launcher(), "-n", "2"]).wait_for_ranks(2)
    job.process.send_signal(signal.SIGINT)
    status, errors = job.wait_for_exit()
    assert status != 0
    assert "Traceback" not in errors


def test_a_killed_rank(job):
    os.kill(job.start("--fault", "stall", "--ranks", 3).wait_for_ranks(3)[1], signal.SIGKILL)
    status, errors = job.wait_for_exit()
    assert (status, errors.count("\n")) == (1, 1)
    assert "A rank was killed" in errors


def test_a_rank_that_sends_no_heartbeat(job):
    job.start("--fault", "stall", "--ranks", 2, "--timeout", 2)
    os.kill(job.wait_for_ranks(2)[1], signal.SIGSTOP)
    status, errors = job.wait_for_exit()
    assert status == 1
    assert "Rank 0 has received no heartbeat from rank 1 for 2 seconds" in errors


@pytest.mark.parametrize(
    ("options", "message"), [((), "Cannot write out.csv"), (("--memory", "1MB"), "--scratch")]
)
def test_a_file_size_limit(job, options, message):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    status, errors = job.start(*options, preexec_fn=limit_files).wait_for_exit()
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors


def test_an_input_that_changes_between_passes(job):
    status, errors = job.start("--fault", "rewrite", "--memory", "1MB").wait_for_exit()
    assert (status, errors.count("\n")) == (2, 1)
    assert "rows.npy" in errors
    assert "changed" in errors


def test_an_input_that_one_rank_lacks(job):
    other_rank = ["-n", "1", "-wdir", job.directory / "pids", *COMMAND]
    first = [find_launcher(), "-n", "1", *COMMAND, ":", *other_rank[:4]]
    job.process = subprocess.Popen(
        [*first, *COMMAND],
        cwd=job.directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    status, errors = job.wait_for_exit()
    assert (status, errors.count("rows.npy")) == (2, 1)


def test_a_launcher_of_another_mpi(job):
    """Started like that, each process would otherwise run the whole job alone and exit with 0."""
    own_is_open_mpi = "Open MPI" in subprocess.getoutput(f"{sys.executable} -m freeride info")
    prefix = "PMI" if own_is_open_mpi else "OMPI_COMM_WORLD"
    status, errors = job.start(
        env=os.environ | {f"{prefix}_RANK": "0", f"{prefix}_SIZE": "2"}
    ).wait_for_exit()
    assert (status, errors.count("\n")) == (1, 1)
    assert "MPI4PY_LIBMPI" in errors
