import os
import subprocess
import sys

import pytest

from freeride import ResourceError, UsageError
from freeride.formats import whole_file


@pytest.fixture(params=["unnamed", "named"])
def existing_file(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    path.chmod(0o600)
    return path


def test_a_complete_file_replaces_the_existing_one_with_its_permissions(existing_file):
    with whole_file(existing_file) as stream:
        stream.write(b"later")
        stream.flush()
        assert existing_file.read_text() == "earlier"
    assert existing_file.read_text() == "later"
    assert existing_file.stat().st_mode & 0o777 == 0o600
    assert list(existing_file.parent.iterdir()) == [existing_file]


def test_a_failure_leaves_the_existing_file_unchanged(existing_file):
    with pytest.raises(KeyboardInterrupt), whole_file(existing_file):
        raise KeyboardInterrupt
    assert existing_file.read_text() == "earlier"
    assert list(existing_file.parent.iterdir()) == [existing_file]


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE")
def test_a_killed_writer_leaves_nothing(tmp_path):
    script = (
        "import os, sys; from freeride.formats import whole_file\n"
        "with whole_file(sys.argv[1]) as s: s.write(b'x'); s.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -9
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_reported():
    with pytest.raises(ResourceError, match="No space"), whole_file("/dev/full") as stream:
        stream.write(b"x")


def test_an_open_descriptor_is_appended_to_and_not_replaced(tmp_path, capfd):
    with (tmp_path / "log").open("ab", buffering=0) as log:
        log.write(b"before ")
        for name in f"/dev/fd/{log.fileno()}", "/dev/stderr":
            with whole_file(name) as stream:
                stream.write(b"costs")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before costs after"
    assert capfd.readouterr().err == "costs"


def test_a_missing_directory_is_reported(tmp_path):
    with pytest.raises(UsageError, match="No such file"), whole_file(tmp_path / "no" / "out"):
        pass


def test_content_is_synced_before_the_rename_and_the_directory_after(existing_file, monkeypatch):
    synced = []

    def record_sync(descriptor):
        synced.append((os.fstat(descriptor), existing_file.read_text()))

    monkeypatch.setattr(os, "fsync", record_sync)
    with whole_file(existing_file) as stream:
        stream.write(b"later")
    assert [(status.st_ino, content) for status, content in synced] == [
        (existing_file.stat().st_ino, "earlier"),
        (existing_file.parent.stat().st_ino, "later"),
    ]
    assert synced[0][0].st_size == len("later")
