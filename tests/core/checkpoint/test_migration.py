"""Checkpoints of format version 1. tests/integration/test_stored_formats.py resumes each plugin."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import freeride
from freeride.checkpoint import migration
from freeride.checkpoint.compatibility import PassSignature

STORED_DIRECTORY = Path(__file__).parents[2] / "integration" / "stored_formats"
PLUGIN = STORED_DIRECTORY / "column_range.py"


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """The two passes of `PLUGIN`, written after its input was last modified."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED_DIRECTORY / "0.1.0" / "points.csv", "points.csv")
    shutil.copytree(STORED_DIRECTORY / "0.1.0" / "checkpoints" / "user-plugin", "checkpoint")
    os.utime("points.csv", (1000, 1000))
    os.utime("checkpoint/run.json", (2000, 2000))
    return Path("checkpoint")


def run_plugin(checkpoint, **options):
    return freeride.run(PLUGIN, "points.csv", checkpoint=checkpoint, **{"chunk_rows": 64} | options)


def test_a_migrated_checkpoint_is_version_2_and_resumes_again(checkpoint):
    for _ in range(2):
        assert run_plugin(checkpoint).stats.passes_resumed == 2
        content = json.loads((checkpoint / "run.json").read_text())
        assert content["version"] == content["inputs"][0]["version"] == 2
        assert content["resources"]["working_memory"] == content["resources"]["memory"] == 32e6


def test_a_changed_input_or_option_is_refused_and_migrates_nothing(checkpoint):
    manifest = (checkpoint / "run.json").read_bytes()
    with pytest.raises(freeride.UsageError, match="--chunk-rows 64, not 65"):
        run_plugin(checkpoint, chunk_rows=65)
    with pytest.raises(freeride.UsageError, match="--columns unset"):
        run_plugin(checkpoint, columns=["x", "y"])
    with Path("points.csv").open("a") as stream:
        stream.write("1.5,2.5\n")
    with pytest.raises(freeride.InputError, match=r"points\.csv has changed"):
        run_plugin(checkpoint)
    assert (checkpoint / "run.json").read_bytes() == manifest


def test_an_unmodified_file_that_is_parsed_differently_is_recomputed(checkpoint):
    with Path("points.csv").open("a") as stream:
        stream.write("99.5,2.5\n")
    os.utime("points.csv", (1000, 1000))
    expected = run_plugin(None).to_arrow()
    first, second = run_plugin(checkpoint), run_plugin(checkpoint)
    assert (first.stats.passes_resumed, second.stats.passes_resumed) == (0, 2)
    assert first.to_arrow() == second.to_arrow() == expected
    assert "reads points.csv differently" in first.notes[-1]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("points.csv", True),
        (["point?.csv"], True),
        (["points.csv", "checkpoint/run.json"], False),
        (".", False),
        ("-", False),
        ([[1.0]], False),
    ],
)
def test_only_old_files_count_as_unmodified(checkpoint, source, expected):
    assert migration.is_unmodified_since(source, 1500) == expected


@pytest.mark.parametrize(
    ("old", "new", "resumed_count"),
    [("offsets=Sum[2]", "offsets=Sum[3]", 1), ("bounds=NoneType", "limits=NoneType", 0)],
)
def test_a_pass_that_differs_is_recomputed(checkpoint, old, new, resumed_count):
    journal = checkpoint / "0001-0.journal"
    journal.write_text(journal.read_text().replace(old, new))
    result = run_plugin(checkpoint)
    assert result.stats.passes_resumed == resumed_count
    assert result.to_arrow() == run_plugin(None).to_arrow()
    assert run_plugin(checkpoint).stats.passes_resumed == 2


def test_a_description_is_parsed():
    signature = migration.parse_signature(
        "A into a=Min[  3 100], b=Sum[], c=Keep, d=Best over 7 tasks"
    )
    objects = {"a": "Min[3, 100]", "b": "Sum[]", "c": "Keep", "d": "object"}
    assert signature == PassSignature(objects, 7, "A")


def test_only_a_complete_pass_may_drop_an_object_or_collect_a_list():
    logged = migration.parse_signature("A into unused=Sum[1], values=list")
    current = replace(logged, objects={"values": "Collect"})
    assert migration.adapt_signature(logged, current, is_complete=True) == current
    partial = migration.adapt_signature(logged, current, is_complete=False)
    assert partial.objects == {"unused": "Sum[1]", "values": "object"}
