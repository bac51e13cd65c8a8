"""The same rows in the same order however the work is divided, and extreme inputs."""

import itertools
import random
import threading

import pyarrow as pa
import pytest
from support.sequence_data import generate_skewed_sequences, to_counts

import freeride
from freeride import PluginError, ResourceError
from freeride.checkpoint import resumable
from freeride_plugins.prefixspan.query import PatternWriter

SEQUENCES = generate_skewed_sequences(600, 100, 8, max_width=2)
QUERIES = [
    {"target": "frequent"},
    {"target": "closed"},
    {"target": "maximal", "max_gap": 2},
    {"target": "rules", "min_confidence": 0.05, "max_window": 4},
]


def mine(sequences=SEQUENCES, **options):
    return freeride.run("prefixspan", sequences, **{"min_count": 15, **options})


def get_titles(result):
    return [each.title for each in result.stats.by_pass]


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query["target"])
def test_threads_chunks_and_budget(query):
    expected = mine(threads=1, **query).to_arrow()
    assert len(expected) > 100
    assert mine(threads=5, chunk_rows=70, **query).to_arrow() == expected
    assert mine(SEQUENCES[::-1], **query).to_arrow() == expected
    spilled = mine(threads=2, chunk_rows=200, memory="1MB", working_memory=60_000, **query)
    assert get_titles(spilled).count("measure projections") > 1
    assert spilled.to_arrow() == expected


@pytest.mark.mpi
@pytest.mark.parametrize("query", [*QUERIES, {"top_k": 30, "min_count": None}])
def test_ranks(query, comm):
    expected = mine(**query)
    assert mine(comm=comm, chunk_rows=70, **query).to_arrow() == expected.to_arrow()
    part = freeride.local(SEQUENCES[comm.rank :: comm.size])
    assert mine(part, comm=comm, working_memory=60_000, **query).to_arrow() == expected.to_arrow()
    recounted = expected.evaluate(part, comm=comm, working_memory=60_000)
    assert recounted.to_arrow() == expected.to_arrow()


@pytest.mark.parametrize("budget", [{}, {"working_memory": 100_000}])
def test_restart_skips_finished_tasks(budget, tmp_path, monkeypatch):
    finish_task, calls, options = PatternWriter.finish_task, [], {"target": "closed", **budget}

    def fail_at_fifth_task(writer):
        calls.append(writer)
        if len(calls) == 5:
            raise RuntimeError("stopped")
        finish_task(writer)

    expected = mine(**options).to_arrow()
    monkeypatch.setattr(resumable, "MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(resumable, "MAX_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(PatternWriter, "finish_task", fail_at_fifth_task)
    with pytest.raises(PluginError, match="stopped"):
        mine(checkpoint=tmp_path, threads=1, **options)
    assert mine(checkpoint=tmp_path, threads=2, **options).to_arrow() == expected
    call_count = len(calls)
    mine(threads=1, **options)
    task_count = len(calls) - call_count
    assert call_count == task_count + 1


def test_result_larger_than_the_budget():
    sequences = [list(range(18))] * 2
    result = mine(sequences, min_count=2, memory="1MB")
    assert result.stats.bytes_spilled > 4_000_000
    assert len(result) == 2**18 - 1
    assert result.to_arrow() == mine(sequences, min_count=2).to_arrow()


def test_few_long_sequences_are_searched_in_many_tasks():
    """The first item alone starts half of the patterns."""
    result = mine([list(range(16))] * 2, min_count=2, threads=4)
    assert max(map(len, result.batches())) < len(result) / 6


@pytest.mark.parametrize("limits", [{}, {"min_gap": 1}])
def test_pattern_deeper_than_the_stack(limits):
    length = 3000 if limits else 200_000
    previous_size = threading.stack_size(256 << 10)
    try:
        result = mine([[7] * length] * 2, min_count=2, target="closed", threads=3, **limits)
    finally:
        threading.stack_size(previous_size)
    assert to_counts(result) == {((7,),) * length: 2}


@pytest.mark.parametrize(
    "events",
    [
        [[item] for item in range(600)],
        [[item] for item in random.Random(0).choices(range(5), k=600)],
        [list(range(50)), list(range(25, 75))],
        [list(range(200))],
        [sorted(random.Random(seed).sample(range(12), 4)) for seed in range(40)],
    ],
    ids=["distinct", "repetitive", "wide", "one event", "mixed"],
)
@pytest.mark.parametrize("target", ["closed", "maximal"])
def test_subpatterns_of_a_shared_sequence_are_not_enumerated(events, target):
    result = mine([events, events, [[-1]]], min_count=2, target=target)
    assert to_counts(result) == {tuple(map(tuple, events)): 2}


@pytest.mark.parametrize("limits", [{"max_gap": 1}, {"max_gap": 3}, {"max_window": 100}])
def test_shared_sequence_under_time_limits(limits):
    result = mine([list(range(80))] * 2, min_count=2, target="maximal", **limits)
    assert to_counts(result) == {tuple((item,) for item in range(80)): 2}


@pytest.mark.parametrize("events", [list(range(5000)), [0, 1] * 5000, [list(range(100))]])
@pytest.mark.parametrize("options", [{}, {"min_length": 5, "include": [1]}])
def test_explosion_stops_at_once(events, options):
    with pytest.raises(ResourceError, match=r"More than [\d,]+ patterns.*--target closed"):
        mine([events] * 2, min_count=2, **options)


@pytest.mark.parametrize("query", [*QUERIES, {"top_k": 30, "min_count": None}])
def test_max_results_is_exact(query):
    count = len(mine(**query))
    assert len(mine(max_results=count, **query)) == count
    with pytest.raises(ResourceError, match=f"More than {count - 1:,} "):
        mine(max_results=count - 1, **query)


def test_top_k_omits_long_ties():
    result = freeride.run("prefixspan", [list(range(60))])
    pairs = [((first,), (second,)) for first, second in itertools.combinations(range(60), 2)]
    assert set(to_counts(result)) == {*pairs, *(((item,),) for item in range(60))}
    assert "more than 2 items are omitted" in result.notes[-1]


def test_explicit_top_k_keeps_many_ties():
    assert len(freeride.run("prefixspan", [list(range(15))], top_k=5)) == 2**15 - 1


def test_failure_cancels_an_endless_search(monkeypatch):
    calls = itertools.count()

    def fail_once(writer, *columns):
        if next(calls) == 3:
            raise RuntimeError("stopped")
        return 2

    monkeypatch.setattr(PatternWriter, "write", fail_once)
    with pytest.raises(PluginError, match="stopped"):
        mine([list(range(60))] * 2, min_count=2, count_only=True, threads=2)


def test_no_sequences():
    result = mine([], min_count=1)
    assert result.to_arrow().schema.field("count").type == pa.int64()
    assert len(result) == 0


def test_a_gap_keeps_its_unit_on_other_data():
    log = {"c": [1, 1, 2, 2], "t": [0, 5, 0, 5], "i": list("pqpq")}
    columns = {"sequence": "c", "time": "t", "item": "i"}
    lists = [["p", "q"]] * 2
    with pytest.raises(freeride.UsageError, match="count events"):
        freeride.run("prefixspan", lists, max_gap=1, min_count=2).evaluate(log, **columns)
    with pytest.raises(freeride.UsageError, match="need --time"):
        freeride.run("prefixspan", log, max_gap=10, min_count=2, **columns).evaluate(lists)
