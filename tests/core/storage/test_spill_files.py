import os

import numpy as np
import pytest
from support.passes import create_pass, run_steps

from freeride import Records, ResourceError, TableResult
from freeride.serialization import pack
from freeride.storage.spill_files import ValueFile, get_default_scratch_directory


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_forked_processes_read_a_spilled_result_concurrently():
    def generate_steps(data):
        step = create_pass(
            lambda task, into: into.rows.add({"n": np.full(500, task.value)}),
            {"rows": Records()},
            range(1500),
        )
        return TableResult((yield step).rows)

    result = run_steps(generate_steps, None, memory="1MB")
    assert result.stats.bytes_spilled > 5e6
    process_ids = []
    for _ in range(4):
        if not (process_id := os.fork()):
            status = 1
            try:
                status = not np.array_equal(result.to_arrow()["n"], np.arange(1500).repeat(500))
            finally:
                os._exit(status)
        process_ids.append(process_id)
    assert [os.waitpid(process_id, 0)[1] for process_id in process_ids] == [0] * 4


def test_a_read_leaves_the_file_offset_alone_and_detects_truncation(tmp_path):
    stream = (tmp_path / "values").open("w+b", buffering=0)
    file_range = ValueFile(stream, tmp_path, "").append(pack(np.arange(100)))
    stream.seek(7)
    assert file_range.load().tolist() == list(range(100))
    assert stream.tell() == 7
    stream.truncate(200)
    with pytest.raises(ResourceError, match=f"truncated: read 200 of {file_range.length} bytes"):
        file_range.load()


@pytest.mark.skipif(not os.access("/var/tmp", os.W_OK), reason="needs /var/tmp")
def test_scratch_avoids_tmp_unless_tmpdir_is_set(monkeypatch, tmp_path):
    monkeypatch.delenv("TMPDIR", raising=False)
    assert str(get_default_scratch_directory()) == "/var/tmp"
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    assert get_default_scratch_directory() == tmp_path
