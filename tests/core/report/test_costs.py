"""The measurement, storage and display of a run's costs, and the `report` command."""

import json
import time
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pytest

import freeride
from freeride import Pass, Sum, TableResult, hookimpl
from freeride.formats.costs import MAX_BARS, summarize_stats
from freeride.results import as_result

DELAY_SECONDS = 0.05


class SlowRows:
    shape, dtype = (4, 1), np.dtype(float)

    def __getitem__(self, rows):
        time.sleep(DELAY_SECONDS)
        return np.ones(self.shape)[rows]


@dataclass
class SlowPlugin:
    passes: int = 1
    delay: float = field(default=0.0, compare=False)

    @hookimpl
    def iterate(self, data):
        for _ in range(self.passes):
            total = yield Pass(self, {"rows": Sum(1)}, title="slow")
        return as_result({"rows": total.rows})

    @hookimpl
    def local_reduce(self, chunk, into):
        time.sleep(self.delay)
        into.rows.add(0, len(chunk))


def read_page_costs(page):
    return json.loads(page.read_text().split('id="data">')[1].split("</script>")[0])["costs"]


def test_reading_and_reducing_are_timed_separately():
    (pass_stats,) = freeride.run(
        SlowPlugin(delay=2 * DELAY_SECONDS), SlowRows(), threads=1
    ).stats.by_pass
    assert pass_stats.reading_seconds > DELAY_SECONDS / 2
    assert pass_stats.reducing_seconds >= 2 * DELAY_SECONDS
    parts = (
        pass_stats.reading_seconds + pass_stats.reducing_seconds + pass_stats.communication_seconds
    )
    assert parts <= pass_stats.seconds


@pytest.mark.mpi
def test_waiting_is_not_counted_as_communication(comm):
    rows = freeride.local(np.ones((1, 1)))
    slow = SlowPlugin(delay=10 * DELAY_SECONDS * (comm.rank == 0))
    (pass_stats,) = freeride.run(slow, rows, comm=comm).stats.by_pass
    assert pass_stats.communication_seconds < pass_stats.global_seconds
    assert 10 * DELAY_SECONDS / comm.size <= pass_stats.reducing_seconds < pass_stats.seconds


def test_many_passes_are_saved_in_few_bars_that_add_up():
    result = freeride.run(SlowPlugin(passes=130), np.ones((4, 1)))
    costs = summarize_stats(result.stats)
    assert len(costs["bars"]) <= MAX_BARS
    assert [costs["bars"][index][0] for index in (0, -1)] == ["1-4. slow", "129-130. slow"]
    plotted_seconds = sum(sum(trace.x) for trace in result.plot("Pass by pass").data)
    assert plotted_seconds == pytest.approx(result.stats.seconds, abs=1e-3)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_costs_survive_saving_and_filtering(rules, tmp_path, suffix):
    rules.save(tmp_path / f"first{suffix}")
    freeride.load(tmp_path / f"first{suffix}").filter("jam").save(tmp_path / f"second{suffix}")
    assert freeride.load(tmp_path / f"second{suffix}").saved_costs == summarize_stats(rules.stats)


def test_damaged_costs_are_reported(rules):
    result = TableResult(rules.to_arrow())
    result.saved_costs = summarize_stats(rules.stats) | {"bars": [["short"]]}
    with pytest.raises(freeride.InputError, match="costs saved with this result are damaged"):
        result.plot()


def test_a_tree_takes_its_costs_from_the_run_or_the_stats_file(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,kind\n1,a\n2,a\n3,b\n")
    outputs = "-o", "tree.json", "--stats", "stats.json", "--report", "live.html"
    cli("run", "spies", "t.csv", "--label", "kind", *outputs, "--ranks", 2)
    assert ["ranks", "2"] in read_page_costs(tmp_path / "live.html")["facts"]
    cli("report", "tree.json")
    assert read_page_costs(tmp_path / "report.html") is None
    cli("report", "tree.json", "--stats", "stats.json", "-o", "later.html")
    assert read_page_costs(tmp_path / "later.html") == read_page_costs(tmp_path / "live.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report tree.json -o page.pdf", "formats are .html"),
        ("report tree.json -o absent/page.html", "its directory is missing"),
        ("report tree.json --stats tree.json", "not a file that --stats wrote"),
        ("export tree.json -o tree.json", "also reads or writes"),
        ("export tree.json -o tree.png", "the formats are .json, .txt, .dot, .sql, .pmml"),
        ("run kmeans absent.csv --report page.txt", "formats are .html"),
    ],
)
def test_bad_usage_is_refused_and_writes_nothing(cli, tree, tmp_path, arguments, message):
    tree.save(tmp_path / "tree.json")
    assert message in cli(*arguments.split(), status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["tree.json"]


def test_the_stats_file_of_another_run_is_rejected(cli, tree, rules, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\na\n")
    cli(
        "run",
        "fpgrowth",
        "t.csv",
        "--layout",
        "baskets",
        "-o",
        "sets.arrow",
        "--stats",
        "sets.json",
    )
    (tmp_path / "t.csv").write_text("x,kind\n1,a\n2,a\n3,b\n")
    cli("run", "spies", "t.csv", "--label", "kind", "--stats", "small_tree.json")
    tree.save(tmp_path / "tree.json")
    rules.save(tmp_path / "rules.arrow")
    report_path = tmp_path / "report.html"
    for result_name, stats_name in product(
        ["tree.json", "rules.arrow"], ["sets.json", "small_tree.json"]
    ):
        with pytest.raises(freeride.UsageError, match="statistics of another run"):
            freeride.load(tmp_path / result_name).report(report_path, tmp_path / stats_name)
    assert not report_path.exists()
    freeride.load(tmp_path / "sets.arrow").report(report_path, tmp_path / "sets.json")
    assert ["ranks", "1"] in read_page_costs(report_path)["facts"]
