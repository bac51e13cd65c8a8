"""Beyond the budget, one scan verifies several estimated levels. The tree must not change."""

import numpy as np
import pyarrow as pa
import pytest
from support.tree_data import generate_random_table

import freeride
from freeride.data.agrawal import Agrawal
from freeride_plugins.trees.learners.coarse_tree import CoarseTree

ROW_COUNT = 20_000


def pad_beyond_one_megabyte(table):
    for name in "pqr":
        table = table.append_column(name, pa.array(np.zeros(len(table))))
    return table


def generate_people(function, row_count):
    return pa.concat_tables(map(pa.table, Agrawal(function).blocks(row_count)))


@pytest.mark.parametrize("seed", range(16))
def test_random_tables_give_the_in_memory_tree(seed):
    table = pad_beyond_one_megabyte(generate_random_table(seed, ROW_COUNT, 2 + seed % 3))
    options = {"label": "y", "max_depth": 4, "finish_rows": 300, "holdout": 0.1 * (seed % 2)}
    options |= {"criterion": "entropy", "class_weight": {0: 3}} if seed >= 12 else {}
    working_memory = [1 << 20, 4 << 20][seed // 2 % 2]
    tree = freeride.run("spies", table, memory="1MB", working_memory=working_memory, **options)
    assert tree.stats.tallies["guessed_nodes"] > 0
    assert tree.stats.bytes_spilled == 0
    assert tree.to_dict() == freeride.run("spies", table, **options).to_dict()


def test_threshold_outside_its_confidence_interval_discards_the_levels_below(monkeypatch):
    outcomes, is_confirmed = set(), CoarseTree.is_confirmed

    def record_outcome(coarse, node, exact_tree, exact_node):
        outcome = is_confirmed(coarse, node, exact_tree, exact_node)
        if node in coarse.intervals and exact_tree.nodes.is_split[exact_node]:
            outcomes.add(outcome)
        return outcome

    monkeypatch.setattr(CoarseTree, "is_confirmed", record_outcome)
    table = generate_people(7, 60_000)
    options = {"label": "class", "max_depth": 4, "finish_rows": 0}
    tree = freeride.run("spies", table, memory="1MB", working_memory=4 << 20, **options)
    assert outcomes == {False, True}
    assert tree.to_dict() == freeride.run("spies", table, **options).to_dict()


def test_fewer_scans_than_levels():
    table = generate_people(6, 200_000)
    table = table.take(np.argsort(table["salary"]))
    options = {"label": "class", "min_split": 10_000, "finish_rows": 0, "threads": 2}
    tree = freeride.run("spies", table, memory="1MB", working_memory=8 << 20, **options)
    assert tree.stats.scans < tree.depth
    assert tree.to_dict() == freeride.run("spies", table, **options).to_dict()


def test_node_with_too_many_points_takes_additional_steps():
    rng = np.random.default_rng(0)
    values, labels = rng.random((ROW_COUNT, 4)), rng.integers(0, 2, ROW_COUNT)
    options = {"label": labels, "max_depth": 2, "finish_rows": 0}
    budget = {"memory": "1MB", "working_memory": 500_000}
    tree = freeride.run("spies", values, intervals=100, **budget, **options)
    assert tree.stats.tallies["additional_steps"] > 1
    assert tree.to_dict() == freeride.run("spies", values, **options).to_dict()
