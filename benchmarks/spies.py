"""The experiment of the SPIES paper: 20 million rows, stopping at nodes of a million.

Every set-up is one run of the command on a Parquet file, and all must write the same tree.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import MarkdownTable, get_cached_input, is_selected
from freeride.data.agrawal import Agrawal

ROW_COUNT, MIN_SPLIT = 20_000_000, 1_000_000
SETUPS = {
    "rf-read": ["rf-read"],
    "default": ["spies"],
    **{
        f"paper-{count}": ["spies", "--sample", "0.2", "--equal-width", "--intervals", str(count)]
        for count in (100, 1000, 20_000)
    },
}
#: The set-ups that function 7 also runs on one thread, and on two ranks.
SCALED = ("rf-read", "default", "paper-100")
#: What Jin and Agrawal report, on 250 MHz processors; speed-ups are on 8 machines.
PAPER = {
    1: {
        "rf-read": "420 MB; 2.25x",
        "paper-100": "95 % saved; 13 % quicker; 6.7x",
    },
    6: {
        "rf-read": "570 MB; 1.88x",
        "paper-100": "95 % saved; 15 % quicker; 7.58x",
    },
    7: {
        "rf-read": "660 MB; 1.75x",
        "paper-100": "95 % saved; 19 % quicker; 7.15x",
    },
}
PAPER_OTHERWISE = "85 % saved or more"
COLUMNS = (
    *("set-up", "2 threads s", "by threads", "by ranks", "objects MB", "saved", "sent MB"),
    *("scans", "false prunings", "deferred nodes", "the paper"),
)


def run_setup(path: Path, setup: str, ranks: int, threads: int, trees: set[str]) -> Any:
    plugin, *options = SETUPS[setup]
    with tempfile.TemporaryDirectory() as directory:
        tree, stats = Path(directory, "tree.json"), Path(directory, "stats.json")
        command = ["run", plugin, path, "--label", "class", "--min-split", MIN_SPLIT, *options]
        command += ["--ranks", ranks, "--threads", threads, "--quiet", "-o", tree, "--stats", stats]
        subprocess.run([sys.executable, "-m", "freeride", *map(str, command)], check=True)
        trees.add(tree.read_text())
        if len(trees) > 1:
            sys.exit(f"{setup} on {ranks} ranks of {threads} threads grew another tree.")
        return json.loads(stats.read_text())


def run_experiment(function: int, setups: Sequence[str]) -> None:
    path = get_cached_input(
        f"agrawal-{function}-{ROW_COUNT}.parquet", partial(Agrawal(function).save, rows=ROW_COUNT)
    )
    report, trees, full_groups = MarkdownTable(f"Function {function}", *COLUMNS), set[str](), 0
    for setup in setups:
        stats = run_setup(path, setup, 1, 2, trees)
        size, tallies = stats["reduction_bytes"], stats["tallies"]
        full_groups = size if setup == "rf-read" else full_groups
        speedups, sent = ["", ""], ""
        if function == 7 and setup in SCALED:
            single_thread, ranks = (
                run_setup(path, setup, 1, 1, trees),
                run_setup(path, setup, 2, 1, trees),
            )
            speedups = [
                f"{single_thread['seconds'] / each['seconds']:.2f}x" for each in (stats, ranks)
            ]
            sent = ranks["bytes_communicated"] / 1e6
        report.add_row(
            setup,
            stats["seconds"],
            *speedups,
            size / 1e6,
            f"{1 - size / full_groups:.1%}" if 0 < size < full_groups else "",
            sent,
            stats["scans"],
            tallies.get("false_prunings", ""),
            tallies.get("deferred_nodes", ""),
            PAPER[function].get(setup, "" if setup == "default" else PAPER_OTHERWISE),
        )
    print(f"\nThe tree has {len(json.loads(trees.pop())['nodes'])} nodes.")


def main(filters: Sequence[str]) -> None:
    for function in PAPER:
        if setups := [setup for setup in SETUPS if is_selected(f"F{function}-{setup}.", filters)]:
            run_experiment(function, setups)
