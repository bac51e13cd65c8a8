"""The tree depends on nothing but the rows and the options that define it."""

import gc
import json

import numpy as np
import pytest
from support.tree_data import generate_random_table

import freeride
from freeride.data.agrawal import Agrawal
from freeride.testing import check_plugin

ROW_COUNT = 60_000
OPTIONS = {"label": "class", "min_split": 200}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    path = tmp_path_factory.mktemp("agrawal") / "people.parquet"
    Agrawal(7).save(path, ROW_COUNT)
    return path


@pytest.fixture(scope="module")
def expected(people):
    return freeride.run("spies", people, finish_rows=ROW_COUNT, **OPTIONS).to_dict()


def get_pass_titles(tree):
    return [step.title for step in tree.stats.by_pass]


def test_false_pruning_is_caught_by_the_additional_step(people, expected):
    # A tiny sample and no margin prune the best interval of most nodes.
    tree = freeride.run("spies", people, sample=0.01, delta=1, finish_rows=5000, **OPTIONS)
    assert tree.stats.tallies["false_prunings"] > 3
    assert get_pass_titles(tree)[1:8] == [
        "sampling step",
        "search bins",
        "completion step",
        "search bins",
        "search points",
        "additional step",
        "search points",
    ]
    assert tree.to_dict() == expected


def test_a_sufficient_sample_needs_no_additional_step(people):
    tree = freeride.run("spies", people, label="class", max_depth=1, sample=0.2, intervals=100)
    assert tree.stats.tallies["sampled_nodes"] == 1
    assert tree.stats.tallies["false_prunings"] == 0
    assert "additional step" not in get_pass_titles(tree)


def test_a_node_whose_gain_is_below_the_margin_waits_for_exact_counts():
    rng = np.random.default_rng(0)
    values, labels = rng.random((5000, 2)), rng.integers(0, 2, 5000)
    tree = freeride.run("spies", values, label=labels, max_depth=1, sample=0.2, finish_rows=0)
    assert tree.stats.tallies["deferred_nodes"] == 1
    assert tree.stats.tallies["false_prunings"] == 0
    assert "additional step" in get_pass_titles(tree)


@pytest.mark.parametrize("working_memory", [500_000, None])
def test_a_small_budget_spills_nothing(people, expected, working_memory):
    budget = {"memory": "1MB", "working_memory": working_memory}
    tree = freeride.run("spies", people, threads=2, **budget, **OPTIONS)
    assert tree.stats.bytes_spilled == 0
    assert (get_pass_titles(tree).count("gather small nodes") > 1) == (working_memory is not None)
    assert tree.to_dict() == expected


def test_rf_read_takes_more_passes_when_its_groups_do_not_fit(people):
    options = {"label": "class", "max_depth": 2, "finish_rows": 0}
    in_memory = freeride.run("rf-read", people, **options)
    limited = freeride.run("rf-read", people, memory="4MB", working_memory=2_000_000, **options)
    pruned = freeride.run("spies", people, **options)
    assert in_memory.stats.scans == 3  # one for the classes and one for step level
    assert limited.stats.scans > 5
    assert limited.stats.bytes_spilled == 0
    assert pruned.stats.reduction_bytes < in_memory.stats.reduction_bytes / 10
    assert in_memory.to_dict() == limited.to_dict() == pruned.to_dict()


@pytest.mark.mpi
def test_a_point_goes_to_one_rank(comm):
    rng = np.random.default_rng(0)
    values, labels = rng.random((200_000, 2)), rng.integers(0, 2, 200_000)
    tree = freeride.run("rf-read", values, label=labels, max_depth=1, finish_rows=0, comm=comm)
    build_pass = next(step for step in tree.stats.by_pass if step.title == "build AVC groups")
    assert build_pass.bytes_communicated < 12 * values.size
    assert tree.to_dict() == freeride.run("spies", values, label=labels, max_depth=1).to_dict()


@pytest.mark.parametrize("plugin", ["spies", "rf-read"])
def test_threads_ranks_and_strategies(plugin):
    check_plugin(
        plugin,
        generate_random_table(3, 600, class_count=3),
        label="y",
        finish_rows=100,
        holdout=0.2,
    )


def test_chunks_of_two_rows():
    table = generate_random_table(5, 120)
    trees = [
        freeride.run("spies", table, label="y", holdout=0.3, **options).to_dict()
        for options in (
            {},
            {"chunk_rows": 2},
            {"chunk_rows": 2, "finish_rows": 0, "max_depth": None},
        )
    ]
    assert trees[0] == trees[1] == trees[2]


def test_a_chunk_of_more_than_65536_rows():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.random(200_000), np.arange(200_000) % 150_000])
    labels = values[:, 0] + rng.random(200_000) > values[:, 1] / 100_000
    trees = [
        freeride.run("spies", values, label=labels, max_depth=4, finish_rows=0, chunk_rows=rows)
        for rows in (200_000, 20_000)
    ]
    assert trees[0].stats.by_pass[0].pieces == 1
    assert trees[0].to_dict() == trees[1].to_dict()


def test_the_same_file_from_the_command_line(cli, tmp_path, people):
    common = [people, "--label", "class", "--min-split", 200]
    cli("run", "spies", *common, "-o", "a.json", env={"FREERIDE_VECTOR": "baseline"})
    cli("run", "rf-read", *common, "--threads", 1, "-o", "b.json")
    cli("run", "spies", *common, "--ranks", 2, "--sample", 0.2, "--equal-width", "-o", "c.json")
    assert len({(tmp_path / f"{name}.json").read_bytes() for name in "abc"}) == 1


@pytest.mark.mpi
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_ranks_with_local_rows(comm, memory):
    block = next(Agrawal(6).blocks(ROW_COUNT))
    labels = block.pop("class")
    values = np.column_stack(list(block.values()))
    # Sorted, so that no rank sees the uninterrupted range.
    order = np.argsort(values[:, 0])
    local_rows = np.array_split(order, comm.size)[comm.rank]
    options = {"finish_rows": 2000, "memory": memory}
    part = freeride.local(values[local_rows])
    tree = freeride.run("spies", part, label=labels[local_rows], comm=comm, **options)
    assert tree.to_dict() == freeride.run("spies", values, label=labels).to_dict()


@pytest.fixture
def without_garbage_collection():
    """Expose reference cycles through a transient total, which would delay commits."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("without_garbage_collection")
@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("spies", {}),
        ("spies", {"memory": "1MB", "working_memory": 4 << 20}),
        ("spies", {"sample": 0.2}),
        ("rf-read", {}),
    ],
)
def test_a_restart_repeats_at_most_one_scan(people, tmp_path, plugin, options):
    options = OPTIONS | options | {"max_depth": 4, "finish_rows": 8000, "checkpoint": tmp_path}
    uninterrupted = freeride.run(plugin, people, **options)
    journal = tmp_path / "0001-0.journal"
    lines = journal.read_text().splitlines(keepends=True)
    commits = [[r["pass_index"] for r in json.loads(line) if r["is_complete"]] for line in lines]
    assert sum(map(len, commits)) == uninterrupted.stats.passes
    assert max(sum(uninterrupted.stats.by_pass[i].scan for i in commit) for commit in commits) == 1

    journal.write_text("".join(lines[: len(lines) // 2]))
    resumed = freeride.run(plugin, people, **options)
    assert 0 < resumed.stats.passes_resumed < uninterrupted.stats.passes
    assert resumed.to_dict() == uninterrupted.to_dict()
