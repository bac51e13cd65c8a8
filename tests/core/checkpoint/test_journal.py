"""Truncated, damaged and unwritable checkpoint files."""

import os
import shutil
import time
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from support.checkpoints import TASK_COUNT, CallLog, assert_correct, run_attempt

import freeride
from freeride import Pass, hookimpl
from freeride.driver import driver


@pytest.mark.parametrize("suffix", ["journal", "values"])
@pytest.mark.parametrize("lost_bytes", [2, 40, 700, 10**6])
def test_a_truncated_end_is_dropped(tmp_path, suffix, lost_bytes):
    run_attempt(tmp_path)
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-lost_bytes])
    result = run_attempt(tmp_path)
    assert result.stats.passes_resumed < 4
    assert_correct(result)


def test_what_other_ranks_built_on_a_truncated_record_is_dropped_permanently(tmp_path):
    run_attempt(tmp_path, ("mine", 10))
    first, _, *tasks = (tmp_path / "0001-0.journal").read_text().splitlines(keepends=True)
    (tmp_path / "0001-0.journal").write_text(first)
    (tmp_path / "0001-1.journal").write_text("".join(tasks))
    run_attempt(tmp_path, ("mine", 0))
    result = run_attempt(tmp_path)
    assert sorted(CallLog.calls) == [("mine", task) for task in range(TASK_COUNT)]
    assert_correct(result)


@pytest.mark.parametrize("failing", [0, 20, 33, -1])
def test_nothing_is_committed_after_a_failed_write(tmp_path, monkeypatch, failing):
    def get_disk_usage(directory):
        writes.append(directory)
        return SimpleNamespace(total=10**12, free=10**12 * (len(writes) != failing_write))

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    monkeypatch.setattr(driver, "get_free_disk_bytes", lambda directory: 10**12)
    writes, failing_write = [], None
    run_attempt(tmp_path / "complete")
    writes, failing_write = [], failing % len(writes) + 1
    with pytest.raises(
        freeride.FreerideError, match="Give --checkpoint a directory with free space"
    ):
        run_attempt(tmp_path / "saved")
    assert len(writes) == failing_write
    assert_correct(run_attempt(tmp_path / "saved"))


def test_small_passes_do_not_run_far_ahead_of_a_slow_disk(tmp_path, monkeypatch):
    """An interrupted run waits for the commits that are due, and a killed one loses them."""
    synced, unsynced_counts = [], []

    @dataclass
    class ManyPasses:
        @hookimpl
        def iterate(self):
            for pass_index in range(100):
                unsynced_counts.append(pass_index - len(synced))
                yield Pass(self, {}, [0], brief=True)

        @hookimpl
        def local_reduce(self, chunk):
            pass

    def sync_slowly(descriptor):
        time.sleep(0.003)
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", sync_slowly)
    freeride.run(ManyPasses, checkpoint=tmp_path)
    assert max(unsynced_counts) <= 32


def test_a_damaged_value_is_refused(tmp_path):
    run_attempt(tmp_path, ("revisit", 0))
    (path,) = tmp_path.glob("*.values")
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    path.write_bytes(content)
    with pytest.raises(freeride.InputError, match="damaged"):
        run_attempt(tmp_path)
