"""Every bundled plugin gives the same result on input several times its budget."""

import json


def test_same_result_beyond_the_budget(cli, tmp_path, workloads, plugin):
    (tmp_path / "scratch").mkdir()
    cli(
        *workloads.get_arguments(plugin),
        "--memory",
        "2MB",
        "--scratch",
        "scratch",
        "--stats",
        "s.json",
    )
    assert workloads.read_output(plugin, tmp_path) == workloads.get_expected_output(plugin)
    stats = json.loads((tmp_path / "s.json").read_text())
    assert stats["peak_memory"] < 2e6 + 250e6
    reads_text = "baskets.dat" in workloads.get_arguments(plugin)[2]
    assert (stats["bytes_spilled"] > 0) == reads_text
    assert not any((tmp_path / "scratch").iterdir())
