"""Which commands initialize MPI, under which launchers."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import freeride
from freeride.cli.arguments import is_collective_command, is_single_rank_requested
from freeride.cli.ranks import find_launcher
from freeride.comm.launcher import Launch, detect_launch

FREERIDE = shlex.join([sys.executable, "-m", "freeride"])
MINE_ARGUMENTS = ("run", "fpgrowth", "baskets.dat", "--min-count", "1")
MINE_COMMAND = f"{FREERIDE} {shlex.join(MINE_ARGUMENTS)}"
EXPECTED_OUTPUT = "items,count,support\n7,2,1.0\n"
SRUN_STEP = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
TIMEOUT_SECONDS = 90
requires_hydra = pytest.mark.skipif(
    "HYDRA" not in subprocess.getoutput(f"{find_launcher()} --version"),
    reason="needs MPICH's launcher",
)


@pytest.fixture(autouse=True)
def baskets_file(tmp_path):
    (tmp_path / "baskets.dat").write_text("7\n7\n")


@pytest.fixture
def run_on_two_ranks(tmp_path):
    def run_script(script, *launcher_options):
        command = [find_launcher(), *launcher_options, "-n", "2", "sh", "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )

    return run_script


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", None),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=1", Launch(1, 3)),
        ("PMI_RANK=1 PMI_SIZE=2", Launch(1, 2)),
        ("PMI_RANK=0 PMI_SIZE=1", None),
        ("PMI_RANK=1", Launch(1, None)),
        ("PMI_RANK= PMI_SIZE=", None),
        ("PMI_PORT=host:1 PMI_ID=1", Launch(1, None)),
        ("PMIX_RANK=0", Launch(0, None)),
        ("PALS_RANKID=2", Launch(2, None)),
        ("ALPS_APP_PE=2", Launch(2, None)),
        ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2", Launch(1, 2)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),
        ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=8", Launch(3, 8)),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.5.0", None),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=2 PMIX_NAMESPACE=prte", Launch(2, None)),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMI_PORT=host:1 PMI_ID=2", Launch(2, None)),
    ],
)
def test_launcher_detection(monkeypatch, variables, expected):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
        assert detect_launch() == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run fpgrowth a.csv", True),
        ("-- run fpgrowth -- --help", True),
        ("predict tree.json a.csv --ranks 12", True),
        ("info --mpi", True),
        ("run fpgrowth a.csv --ranks 1", False),
        ("predict tree.json --ranks=1 a.csv", False),
        ("run fpgrowth --help-all", False),
        ("predict -h", False),
        ("run", False),
        ("info", False),
        ("export run -o a.csv", False),
    ],
)
def test_only_computing_commands_need_mpi(line, expected):
    arguments = line.split()
    assert (
        is_collective_command(arguments) and not is_single_rank_requested(arguments)
    ) == expected


@requires_hydra
def test_ranks_form_one_job_without_a_rank_count_variable(run_on_two_ranks, tmp_path):
    for rank in 0, 1:
        (tmp_path / str(rank)).mkdir()
        (tmp_path / str(rank) / "baskets.dat").write_text("7\n")
    process = run_on_two_ranks(f"cd $PMI_ID && {MINE_COMMAND} --own-files", "-pmi-port")
    assert (process.returncode, process.stdout) == (0, EXPECTED_OUTPUT)


@pytest.mark.parametrize(
    ("rank", "status", "message"), [("0", 2, "only one rank"), ("1", 1, "MPI4PY_LIBMPI")]
)
def test_no_partial_result_if_mpi_cannot_reach_the_launcher(cli, rank, status, message):
    arguments, environment = (*MINE_ARGUMENTS, "--own-files"), {"PALS_RANKID": rank}
    process = cli(*arguments, env=environment, status=status)
    assert process.stdout == ""
    assert message in process.stderr
    assert "add --ranks 1" in process.stderr
    assert cli(*arguments, "--ranks", 1, env=environment).stdout == EXPECTED_OUTPUT


def test_other_commands_can_precede_and_follow_a_run(run_on_two_ranks, tmp_path):
    process = run_on_two_ranks(
        f"{FREERIDE} info && {MINE_COMMAND} -o sets.arrow && "
        f"{FREERIDE} export sets.arrow -o sets.csv"
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("add --mpi") == 1
    assert (tmp_path / "sets.csv").read_text() == EXPECTED_OUTPUT


@requires_hydra
def test_each_rank_can_run_alone(run_on_two_ranks, tmp_path):
    process = run_on_two_ranks(
        f"{MINE_COMMAND} --ranks 1 -o $PMI_RANK.arrow && "
        f"{FREERIDE} export $PMI_RANK.arrow -o $PMI_RANK.csv"
    )
    assert process.returncode == 0, process.stderr
    for rank in 0, 1:
        assert freeride.load(tmp_path / f"{rank}.arrow").saved_costs["ranks"] == 1
        assert (tmp_path / f"{rank}.csv").read_text() == EXPECTED_OUTPUT


def test_info_connects_the_ranks_on_request(cli):
    assert "ranks:        2\n" in cli("info", "--mpi", mpiexec=2).stdout


@pytest.mark.parametrize("line", ["--help", "run fpgrowth --help", "run spies a.csv --label -h"])
def test_help_under_srun(cli, line):
    assert cli(*line.split(), env=SRUN_STEP).stdout.startswith("Usage:")


@requires_hydra
def test_a_usage_error_on_one_rank_ends_all(run_on_two_ranks):
    process = run_on_two_ranks(f"{MINE_COMMAND} $([ $PMI_RANK = 1 ] && echo --unknown)")
    assert (process.returncode, process.stderr.count("no option '--unknown'")) == (2, 1)


@requires_hydra
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_sigterm_ends_a_rank_that_waits_for_the_others(tmp_path):
    pid_file = tmp_path / "pid"
    script = f"if [ $PMI_RANK = 0 ]; then echo $$ >new; mv new pid; exec {MINE_COMMAND}; fi"
    with subprocess.Popen([find_launcher(), "-n", "2", "sh", "-c", script], cwd=tmp_path) as job:
        wait_until(pid_file.exists)
        rank = psutil.Process(int(pid_file.read_text()))
        try:
            wait_until(lambda: "libmpi" in Path(f"/proc/{rank.pid}/maps").read_text())
            time.sleep(1)  # Lets it get from loading the library into MPI_Init_thread.
            assert rank.status() != psutil.STATUS_ZOMBIE
            rank.send_signal(signal.SIGTERM)
            assert job.wait(TIMEOUT_SECONDS) != 0
        finally:
            if rank.is_running():
                rank.kill()


SLURM_PLUGIN = """
import os
from dataclasses import dataclass
from typing import ClassVar
from freeride import hookimpl

@dataclass
class ReadJobId:
    input: ClassVar = "baskets"

    @hookimpl
    def iterate(self, data):
        yield from ()
        return {"job": [os.environ["SLURM_JOBID"]], "ranks": [data.resources.ranks]}
"""


def test_ranks_are_local_processes_in_a_slurm_allocation(cli, tmp_path):
    (tmp_path / "plugin.py").write_text(SLURM_PLUGIN)
    (tmp_path / "srun").write_text("#!/bin/sh\ntouch srun-called\nexit 1\n")
    (tmp_path / "srun").chmod(0o755)
    environment = SRUN_STEP | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "SLURM_JOBID": "5",
        "SLURM_NODELIST": "localhost",
        "SLURM_NNODES": "1",
        "SLURM_TASKS_PER_NODE": "1",
        "SLURM_STEP_NUM_TASKS": "1",
        "PMIX_RANK": "0",
        "PMIX_NAMESPACE": "slurm.pmix.5.0",
        "HYDRA_BOOTSTRAP": "slurm",
    }
    process = cli("run", "plugin.py", "baskets.dat", "--ranks", 2, env=environment)
    assert process.stdout == "job,ranks\n5,2\n"
    assert not (tmp_path / "srun-called").exists()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
