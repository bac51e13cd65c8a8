"""Every bundled plugin, killed at a seeded random moment, resumes to the identical result."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest

#: Kills for each plugin.
KILL_COUNT = int(os.environ.get("FREERIDE_KILLS", "1"))


def count_journal_bytes(directory):
    return sum(path.stat().st_size for path in directory.glob("*.journal"))


@pytest.mark.parametrize("seed", range(KILL_COUNT))
def test_kill_and_resume(cli, tmp_path, workloads, plugin, seed):
    generator = random.Random(f"{plugin} {seed}")
    arguments = [*workloads.get_arguments(plugin), "--checkpoint", "saved"]

    budgets = iter(generator.choice([("8MB", "8MB"), ("8MB", "1GB"), ("1GB", "1GB")]))

    def choose_resources():
        return ["--ranks", generator.choice("1123"), "--memory", next(budgets)]

    command = [sys.executable, "-m", "freeride", *arguments, *choose_resources(), "--quiet"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as job:
        # From the first passes on: before that there is nothing to get wrong.
        min_journal_bytes = generator.choice([0, 1, 1, 150, 300])
        saved = tmp_path / "saved"
        while job.poll() is None and not (
            saved.exists() and count_journal_bytes(saved) >= min_journal_bytes
        ):
            time.sleep(0.002)
        time.sleep(generator.expovariate(1 / 0.03))
        job.send_signal(signal.SIGKILL)
    committed = any(b"true" in path.read_bytes() for path in saved.glob("*.journal"))

    cli(*arguments, *choose_resources(), "--stats", "stats.json")
    assert workloads.read_output(plugin, tmp_path) == workloads.get_expected_output(plugin)
    assert json.loads((tmp_path / "stats.json").read_text())["passes_resumed"] >= committed
