import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import freeride

CAFE = Path(__file__).parents[3] / "examples" / "cafe.csv"
MINE_ARGUMENTS = ("run", "fpgrowth", CAFE, "--min-count", "5")


def test_info(cli):
    lines = dict(line.split(":", 1) for line in cli("info").stdout.splitlines())
    assert lines["version"].strip() == freeride.__version__
    assert lines["vector level"].split()[0] == freeride.vector_level()
    assert "MPI" in lines["MPI library"]
    assert "level: baseline" in cli("info", env={"FREERIDE_VECTOR": "baseline"}).stdout
    assert "FREERIDE_VECTOR" in cli("info", env={"FREERIDE_VECTOR": "sse9"}, status=2).stderr


def test_every_installed_plugin_is_listed_with_its_input(cli):
    input_kinds = dict(line.split()[:2] for line in cli("plugins").stdout.splitlines())
    assert input_kinds["fpgrowth"] == "baskets"
    assert set(input_kinds.values()) == {"baskets", "sequences", "table", "matrix"}


def test_same_rows_on_ranks_and_under_a_launcher(cli, tmp_path):
    single_rank = cli(*MINE_ARGUMENTS)
    assert single_rank.stdout.startswith("items,count,support\n")
    for multi_rank in (cli(*MINE_ARGUMENTS, "--ranks", 3), cli(*MINE_ARGUMENTS, mpiexec=2)):
        assert (multi_rank.stdout, multi_rank.stderr) == (single_rank.stdout, single_rank.stderr)
    cli(*MINE_ARGUMENTS, "--ranks", 3, "-o", "sets.parquet", "--stats", "stats.json")
    assert len(freeride.load(tmp_path / "sets.parquet")) == single_rank.stdout.count("\n") - 1
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["ranks"] == 3
    assert stats["bytes_communicated"] > 0


def test_only_rank_0_prints_help_and_creates_a_plugin(cli):
    assert cli("run", "fpgrowth", "--help", mpiexec=2).stdout.count("Usage:") == 1
    assert cli("new-plugin", "tally", mpiexec=2).stdout.count("Created") == 1


def test_ranks_read_standard_input(cli):
    process = cli("run", "fpgrowth", "-", *MINE_ARGUMENTS[3:], "--ranks", 2, stdin=CAFE.read_text())
    assert process.stdout == cli(*MINE_ARGUMENTS).stdout


def test_ranks_read_a_pipe_from_the_shell(cli):
    command = f"{sys.executable} -m freeride run fpgrowth <(cat {CAFE}) --min-count 5 --ranks 2"
    process = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    if "Open MPI" in cli("info").stdout:
        assert (process.returncode, "/dev/fd" in process.stderr) == (
            2,
            True,
        )  # Its launcher closes inherited descriptors.
    else:
        assert process.stdout == cli(*MINE_ARGUMENTS).stdout


def test_stats_and_quiet(cli, tmp_path):
    assert cli(*MINE_ARGUMENTS, "--quiet", "--threads", 3, "--stats", "stats.json").stderr == ""
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert (stats["threads"], stats["ranks"], stats["passes_resumed"]) == (3, 1, 0)
    assert (stats["bytes_spilled"], stats["bytes_communicated"]) == (0, 0)
    assert stats["bytes_read"] >= CAFE.stat().st_size
    assert min(stats[name] for name in ("passes", "seconds", "reduction_bytes", "peak_memory")) > 0


def test_a_plain_run_imports_only_what_it_needs(cli):
    imports = cli(*MINE_ARGUMENTS, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "numpy" in modules
    assert not modules & {
        "mpi4py",
        "pandas",
        "rich",
        "scipy",
        "freeride_plugins.trees.learners.spies",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("rum",), "Did you mean 'run'"),
        (("run", "fpgrowht", CAFE), "Did you mean 'fpgrowth'"),
        ((*MINE_ARGUMENTS, "--min-suport", "1"), "--min-support"),
        ((*MINE_ARGUMENTS, "--threads", "two"), "--threads"),
        ((*MINE_ARGUMENTS, "-o", "sets.xml"), "the formats are"),
        ((*MINE_ARGUMENTS, "-o", "missing/sets.csv"), "directory is missing"),
        (("run", "fpgrowth", "input.csv", "-o", "input.csv"), "also reads"),
        (("run", "fpgrowth", ".", "-o", "input.csv"), "also reads"),
        (("run", "fpgrowth", "*.csv", "--stats", "input.csv"), "also reads"),
        (("run", "knn", CAFE, "--queries", "input.csv", "-o", "input.csv"), "also reads"),
        ((*MINE_ARGUMENTS, "-o", "input.csv/sets.csv"), "directory is missing"),
        ((*MINE_ARGUMENTS, "--stats", "-"), "/dev/stdout"),
        (("run", "--quiet", "fpgrowth", CAFE), "plugin first"),
        ((*MINE_ARGUMENTS, "-o", ""), "Cannot write"),
        (("generate", "quest", "-o", "input.csv/sets.dat"), "Not a directory"),
        (("run", "fpgrowth", "absent.dat", "-o", "sets.csv"), "absent.dat"),
        (("run", "absent.py", CAFE), "no such plugin file"),
        (("run", "fpgrowth", "absent.dat", "--ranks", "2"), "absent.dat"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(cli, tmp_path, arguments, message):
    (tmp_path / "input.csv").write_text("a,b\na\n")
    process = cli(*arguments, status=2)
    assert message in process.stderr
    assert (process.stdout, process.stderr.count("\n")) == ("", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["input.csv"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments", [("generate", "quest"), ("generate", "agrawal"), MINE_ARGUMENTS]
)
def test_a_full_standard_output_is_one_line(arguments):
    with Path("/dev/full").open("wb") as full:
        command = [sys.executable, "-m", "freeride", *arguments]
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("Error: Cannot write to standard output")


@pytest.mark.parametrize(
    ("redirect", "status", "message"),
    [(">&-", 1, "Cannot write to standard output"), ("-o sets.csv <&- >&- 2>&-", 0, "")],
)
def test_closed_streams(tmp_path, redirect, status, message):
    command = [
        "sh",
        "-c",
        f'"$@" {redirect}',
        "sh",
        sys.executable,
        "-m",
        "freeride",
        *MINE_ARGUMENTS,
    ]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, (tmp_path / "sets.csv").exists()) == (status, not status)
    assert message in process.stderr


def test_ranks_report_a_tmpdir_too_long_for_a_socket(cli, tmp_path):
    (directory := tmp_path / ("long" * 30)).mkdir()
    assert (
        "Set TMPDIR"
        in cli(*MINE_ARGUMENTS, "--ranks", 2, env={"TMPDIR": str(directory)}, status=2).stderr
    )


SLOW_PLUGIN = """
import time
from dataclasses import dataclass
from typing import ClassVar
from freeride import Pass, Sum, hookimpl

@dataclass
class Slow:
    input: ClassVar = "baskets"

    @hookimpl
    def iterate(self):
        return (yield Pass(self, {"done": Sum(2)}, range(8), title="slow pass")).done

    @hookimpl
    def local_reduce(self, into):
        time.sleep(0.1)
        into.done.add(1)
"""


def test_hook_output_goes_to_standard_error(cli, tmp_path):
    (tmp_path / "printing.py").write_text(SLOW_PLUGIN.replace("time.sleep(0.1)", "print('here')"))
    process = cli("run", "printing.py", CAFE, mpiexec=2)
    assert (process.stdout, process.stderr.count("here")) == ("value\n0\n8\n", 8)


def test_a_returned_array_is_saved_with_its_plugin_and_options(cli, tmp_path):
    (tmp_path / "vector.py").write_text(
        SLOW_PLUGIN.replace("0.1", "0").replace("input:", "k: int; input:")
    )
    cli("run", "vector.py", CAFE, "--k", 3, "-o", "array.arrow")
    saved = freeride.load(tmp_path / "array.arrow")
    assert (saved.plugin, saved.options) == ("Slow", {"k": 3})


def test_a_signal_ends_a_long_call_in_iterate(tmp_path):
    call = "import hashlib; print('begun'); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"
    (tmp_path / "busy.py").write_text(SLOW_PLUGIN.replace("return (", f"{call}; ("))
    command = [sys.executable, "-m", "freeride", "run", tmp_path / "busy.py", CAFE, "--quiet"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == "begun\n"
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, "Interrupted.\n")
        finally:
            process.kill()


def run_on_terminal(*arguments):
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-m", "freeride", *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(command, stdout=slave_fd, stderr=slave_fd, env=environment):
        os.close(slave_fd)
        output = b""
        try:
            while data := os.read(master_fd, 1 << 16):
                output += data
        except OSError:
            pass  # Linux signals the end of a terminal's output with EIO.
    os.close(master_fd)
    return output.decode()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_gets_a_summary(ranks):
    output = run_on_terminal(*MINE_ARGUMENTS, "--ranks", ranks)
    assert "items,count" not in output
    assert " more" in output


def test_only_a_terminal_gets_progress(cli, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_PLUGIN)
    arguments = ("run", tmp_path / "slow.py", CAFE, "--threads", 1)
    assert "slow pass" in run_on_terminal(*arguments)
    assert "slow pass" not in cli(*arguments).stderr


def test_many_short_passes_show_progress(tmp_path):
    plugin_source = SLOW_PLUGIN.replace("0.1", "0.01").replace("range(8)", "range(1)")
    (tmp_path / "short.py").write_text(plugin_source.replace("return (", "for _ in range(60): ("))
    assert "slow pass" in run_on_terminal("run", tmp_path / "short.py", CAFE)


def test_rules_fit_the_terminal():
    output = run_on_terminal(*MINE_ARGUMENTS, "--target", "rules").splitlines()
    assert max(map(len, output)) <= 80
    assert any(line.split()[-2:] == ["confidence", "lift"] for line in output)
    assert "Too wide to show: antecedent_count, consequent_count" in "".join(output)


def test_a_writable_output_in_a_read_only_directory_fails_before_the_run(tmp_path):
    (output := tmp_path / "sets.csv").write_text("earlier")
    command = [sys.executable, "-m", "freeride", "run", "fpgrowth", "absent.dat", "-o", output]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and setpriv is not installed")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    tmp_path.chmod(0o555)
    process = subprocess.run(command, capture_output=True, text=True)
    tmp_path.chmod(0o755)
    assert (process.returncode, output.read_text()) == (2, "earlier")
    assert "its directory is missing or read-only" in process.stderr


def test_predict_rejects_a_basket_option_for_a_tree(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,a\n2,b\n")
    freeride.run("spies", tmp_path / "rows.csv", label="y").save(tmp_path / "tree.json")
    process = cli("predict", "tree.json", "rows.csv", "--basket", "x", status=2)
    assert (process.stdout, "--basket x does not apply" in process.stderr) == ("", True)
