"""The Apriori family against pyfim's apriori, and all six miners against each other.

A row runs if its name, such as `pyfim chess.dat 1800` or `odd all-equal 2`, holds a filter.
"""

from collections.abc import Sequence
from functools import partial

from benchmarks.basket_inputs import get_matrix_file
from benchmarks.harness import (
    MarkdownTable,
    Ratio,
    compare_implementations,
    is_selected,
    measure_avx2_speedup,
)
from benchmarks.itemsets import create_freeride_trial, create_pyfim_trial
from benchmarks.jobs import MINERS

PYFIM_WORKLOADS = [
    ("chess.dat", 2600),
    ("chess.dat", 1700),
    ("mushroom.dat", 400),
    ("connect.dat", 61000),
    ("connect.dat", 47000),
    ("retail.dat", 50),
    ("retail.dat", 5),
    ("T10I4D100K.dat", 200),
    ("T10I4D100K.dat", 5),
    ("bms1.dat", 34),
    ("bms2.dat", 15),
    ("online-retail-baskets.csv", 60),
    ("T25I20D10K", 50),
]
SHAPES = [
    ("chess.dat", 1700),
    ("connect.dat", 61000),
    ("retail.dat", 50),
    ("T10I4D100K.dat", 200),
    *(("T25I20D10K", count) for count in (300, 100, 50)),
]
HASH_TREE_WORKLOADS = [
    ("chess.dat", 2600),
    ("mushroom.dat", 2000),
    ("retail.dat", 50),
    ("T10I4D100K.dat", 200),
]
ODD_SHAPES = [
    ("long-baskets", 100),
    ("million-items", 3),
    ("all-equal", 2),
    ("sorted-T10I4D1M", 1000),
]


def main(filters: Sequence[str]) -> None:
    def select_workloads(table: str, workloads: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
        return [each for each in workloads if is_selected(f"{table} {each[0]} {each[1]}", filters)]

    if workloads := select_workloads("pyfim", PYFIM_WORKLOADS):
        compare_with_pyfim(workloads)
    if workloads := select_workloads("hash-tree", HASH_TREE_WORKLOADS):
        compare_counting_methods(workloads)
    for table, all_workloads in ("shapes", SHAPES), ("odd", ODD_SHAPES):
        if workloads := select_workloads(table, all_workloads):
            compare_miners(table, workloads)


def compare_with_pyfim(workloads: Sequence[tuple[str, int]]) -> None:
    miners = "apriori", "apriori-tid"
    columns = [f"{miner}{suffix}" for miner in miners for suffix in (" s", "", ", AVX2")]
    report = MarkdownTable("pyfim", "Data", "Min count", "Itemsets", "pyfim s", *columns)
    for name, min_count in workloads:
        job = get_matrix_file(name), min_count
        implementations = {
            miner: partial(create_freeride_trial, *job, miner=miner) for miner in miners
        }
        results = compare_implementations(
            {"pyfim": partial(create_pyfim_trial, "apriori", *job), **implementations}
        )
        peer, cells = results["pyfim"], []
        for miner in miners:
            seconds, avx2_speedup = (
                results[miner].seconds,
                measure_avx2_speedup(implementations[miner], peer.seconds),
            )
            cells += [seconds, Ratio(peer.seconds / seconds), avx2_speedup]
        report.add_row(name, min_count, peer.summary, peer.seconds, *cells)
    report.close()


def compare_counting_methods(workloads: Sequence[tuple[str, int]]) -> None:
    variants = {
        f"{counting}, filter {pair_filter}": {"counting": counting, "pair_filter": pair_filter}
        for counting in ("bitmap", "hash-tree")
        for pair_filter in ("none", "hash")
    }
    report = MarkdownTable("hash-tree: seconds", "Data", "Min count", "Itemsets", *variants)
    for name, min_count in workloads:
        create_trial = partial(create_freeride_trial, get_matrix_file(name), min_count, "apriori")
        results = compare_implementations(
            {variant: partial(create_trial, **options) for variant, options in variants.items()}
        ).values()
        times = [each.seconds for each in results]
        report.add_row(name, min_count, next(iter(results)).summary, *times)


def compare_miners(table: str, workloads: Sequence[tuple[str, int]]) -> None:
    report = MarkdownTable(f"{table}: seconds", "Data", "Min count", "Itemsets", *MINERS)
    for name, min_count in workloads:
        job = get_matrix_file(name), min_count
        results = compare_implementations(
            {miner: partial(create_freeride_trial, *job, miner=miner) for miner in MINERS}
        )
        times = [each.seconds for each in results.values()]
        report.add_row(name, min_count, results["fpgrowth"].summary, *times)
