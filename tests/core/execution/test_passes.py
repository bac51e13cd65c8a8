"""Each kind of reduction object and of work, alone and on several ranks."""

from collections import Counter
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np
import pytest
from support.passes import ROWS, create_pass, run_steps

import freeride
from freeride import (
    Collect,
    Groups,
    Joined,
    Keep,
    Max,
    Min,
    Pass,
    Records,
    Shared,
    Sum,
    TableResult,
    Tasks,
    Zip,
    hookimpl,
)


def test_kmeans_as_in_the_readme(optional_comm):
    @dataclass
    class Assign:
        centers: np.ndarray

        @hookimpl
        def local_reduce(self, chunk, into):
            nearest = ((chunk.values[:, None] - self.centers) ** 2).sum(2).argmin(1)
            into.sums.add(nearest, chunk.values)
            into.counts.add(nearest)

    @dataclass
    class KMeans:
        k: int = 8

        @hookimpl
        def iterate(self, data):
            centers = yield from data.draw(self.k, seed=0)
            into = {"sums": Sum(centers.shape, float), "counts": Sum(self.k)}
            for _ in range(5):
                total = yield Pass(Assign(centers), into)
                centers = total.sums / np.maximum(total.counts, 1)[:, None]
            return centers

    points = np.array([[0.0], [1], [10], [11]] * 50)
    assert sorted(freeride.run(KMeans, points, k=2, comm=optional_comm, chunk_rows=7)) == [
        0.5,
        10.5,
    ]
    alone = freeride.run(KMeans, ROWS, threads=1, chunk_rows=37)
    assert np.array_equal(
        freeride.run(KMeans, ROWS, comm=optional_comm, threads=4, chunk_rows=37), alone
    )


def test_arrays_see_every_row_once(optional_comm):
    def reduce_chunk(chunk, into):
        into.seen.add(chunk.start + np.arange(len(chunk)))
        into.low.add(..., chunk.values.min(0))
        into.high.add(..., chunk.values.max(0))

    def generate_steps(data):
        return (
            yield create_pass(
                reduce_chunk, {"seen": Sum(1000), "low": Min(3, float), "high": Max(3, float)}
            )
        )

    total = run_steps(generate_steps, comm=optional_comm)
    assert total.seen.tolist() == [1] * 1000
    assert np.array_equal(total.low, ROWS.min(0))
    assert np.array_equal(total.high, ROWS.max(0))


def test_custom_objects_merge(optional_comm):
    def reduce_chunk(chunk, into):
        into.signs.update((chunk.values[:, 0] > 0).tolist())
        into.rows += len(chunk)

    def generate_steps(data):
        return (
            yield create_pass(
                reduce_chunk, {"signs": Counter(), "rows": 0}, merge=lambda a, b: a + b
            )
        )

    total = run_steps(generate_steps, comm=optional_comm)
    assert total.signs == Counter((ROWS[:, 0] > 0).tolist())
    assert total.rows == 1000


def test_global_reduce_can_partition_by_key(optional_comm):
    def generate_steps(data):
        total = yield create_pass(
            lambda chunk, into: into.counts.update((chunk.start + np.arange(len(chunk))) % 7),
            {"counts": Counter()},
            merge=lambda a, b: a + b,
            global_reduce=lambda local, peers: peers.partition(local),
        )
        total = yield create_pass(
            lambda group, into: into.sums.add(group.index, sum(group.parts)),
            {"sums": Sum(7)},
            total.counts,
        )
        return total.sums

    assert run_steps(generate_steps, comm=optional_comm).tolist() == [143] * 6 + [142]


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_groups_arrive_whole_and_in_order(optional_comm, memory):
    def scatter(chunk, into):
        for key in range(5):
            into.groups.add(key, np.full(2000, chunk.index * 10 + key))

    def gather(group, into):
        firsts = [int(part[0]) for part in group.parts]
        into.rows.add({"key": [group.index], "firsts": [firsts]})

    def generate_steps(data):
        total = yield create_pass(scatter, {"groups": Groups()})
        total = yield create_pass(gather, {"rows": Records()}, total.groups)
        return TableResult(total.rows)

    result = run_steps(generate_steps, comm=optional_comm, memory=memory)
    assert result.to_arrow().to_pylist() == [
        {"key": key, "firsts": list(range(key, 280, 10))} for key in range(5)
    ]
    assert (result.stats.bytes_spilled > 0) == (memory == "1MB")
    assert (result.stats.bytes_communicated > 1e6) == (optional_comm is not None)
    assert (result.stats.passes, result.stats.scans) == (2, 1)


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_records_keep_task_order_whatever_the_schedule(optional_comm, memory):
    def emit_rows(task, into):
        for half in range(2):
            into.rows.add({"n": np.arange(5000) + 5000 * (2 * task.value + half)})

    def generate_steps(data):
        total = yield create_pass(
            emit_rows, {"rows": Records()}, Tasks(range(40), costs=np.arange(40) % 7)
        )
        return TableResult(total.rows)

    result = run_steps(generate_steps, None, comm=optional_comm, memory=memory)
    assert np.array_equal(result.to_arrow()["n"], np.arange(400_000))


def test_too_many_records_stop_the_run(optional_comm):
    def generate_steps(data):
        emit_rows = lambda task, into: into.rows.add({"n": [1, 2]})  # noqa: E731
        yield create_pass(emit_rows, {"rows": Records(limit=11, advice="Ask for less.")}, range(6))

    with pytest.raises(freeride.ResourceError, match=r"more than 11 results\. Ask for less"):
        run_steps(generate_steps, comm=optional_comm)


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_tasks_run_beside_their_group(optional_comm, memory):
    def generate_steps(data):
        total = yield create_pass(
            lambda chunk, into: into.groups.add(chunk.index % 4, np.ones(9000, int)),
            {"groups": Groups()},
        )
        total = yield create_pass(
            lambda task, into: into.parts.add(task.index, len(task.parts)),
            {"parts": Sum(10)},
            Tasks(range(10), beside=total.groups, keys=[0, 1, 2, 3, 4] * 2),
        )
        return total.parts

    assert (
        run_steps(generate_steps, comm=optional_comm, memory=memory).tolist() == [7, 7, 7, 7, 0] * 2
    )


def test_joined_chunks_hold_every_row_once(optional_comm):
    def generate_steps(data):
        keep = lambda chunk, into: into.rows.add(chunk.values)  # noqa: E731
        return list((yield create_pass(keep, {"rows": Keep()}, Joined(data, 3))).rows)

    joined = run_steps(generate_steps, comm=optional_comm)
    assert max(map(len, joined)) == 3 * 37
    assert sorted(np.concatenate(joined).tolist()) == sorted(ROWS.tolist())
    assert np.array_equal(joined[0][:37], ROWS[:37])


@pytest.mark.parametrize(("most_loaded", "reread"), [(10**9, False), (100_000, True)])
def test_a_group_above_most_loaded_is_read_at_each_use(optional_comm, most_loaded, reread):
    def use_twice(task, into):
        first, second = task.parts[-1], list(task.parts)[-1]
        into.seen.add(np.arange(3), np.array([len(task.parts), first[0], first is not second]))

    def generate_steps(data):
        total = yield create_pass(
            lambda chunk, into: into.groups.add(0, np.full(100_000, chunk.index)),
            {"groups": Groups()},
        )
        tasks = Tasks([0], beside=total.groups, keys=[0], most_loaded=most_loaded)
        return (yield create_pass(use_twice, {"seen": Sum(3)}, tasks)).seen

    assert run_steps(generate_steps, comm=optional_comm, memory="1MB").tolist() == [28, 27, reread]


@pytest.mark.parametrize(("optional", "spills"), [(False, True), (True, False)])
def test_kept_state_returns_beside_its_chunk(optional_comm, optional, spills):
    def check(pair, into):
        chunk, state = pair
        into.counts.add(2 if state is None else int(state[0] == chunk.start))

    def generate_steps(data):
        total = yield create_pass(
            lambda chunk, into: into.state.add(np.full(20_000, chunk.start)),
            {"state": Keep(optional)},
        )
        total = yield create_pass(check, {"counts": Sum(3)}, Zip(data, total.state))
        return TableResult(freeride.results.as_result(total.counts).to_arrow())

    result = run_steps(generate_steps, comm=optional_comm, memory="1MB")
    wrong_count, correct_count, dropped_count = result.to_arrow().column(0).to_pylist()
    assert (wrong_count, correct_count + dropped_count) == (0, 28)
    assert correct_count > 0
    assert (result.stats.bytes_spilled > 0, dropped_count == 0) == (spills, spills)


def test_forgotten_state_gives_its_memory_back(optional_comm):
    def generate_steps(data):
        for _ in range(10):
            yield create_pass(lambda chunk, into: into.state.add(np.zeros(1000)), {"state": Keep()})
        return freeride.results.as_result(0)

    assert run_steps(generate_steps, comm=optional_comm, memory="1MB").stats.bytes_spilled == 0


def test_views_do_not_depend_on_threads_or_ranks(optional_comm):
    def sum_rows(work):
        total = yield create_pass(
            lambda chunk, into: into.sums.add(np.zeros(len(chunk), int), chunk.values),
            {"sums": Sum((1, 3), float)},
            work,
        )
        return total.sums[0].tolist()

    def generate_steps(data):
        sample = yield from sum_rows(data.sample(0.3, seed=5))
        sliced = yield from sum_rows(data.slice(range(2, 4)))
        rows = yield from data.take(np.array([999, 0, 500, 0]))
        return sample, sliced, rows.values

    sample, sliced, rows = run_steps(generate_steps, comm=optional_comm)
    assert sample == run_steps(generate_steps, threads=1)[0]
    assert sliced == pytest.approx(ROWS[74:148].sum(0))
    assert np.array_equal(rows, ROWS[[999, 0, 500, 0]])


@dataclass(slots=True)
class Slotted:
    rows: object


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda total: {"a": TableResult(total.rows)}, lambda result: result["a"].records),
        (lambda total: [(1, {"a": total.rows})], lambda result: result[0][1]["a"]),
        (lambda total: Slotted(total.rows), lambda result: result.rows),
        (lambda total: (Slotted(total), 1), lambda result: result[0].rows.rows),
    ],
)
def test_records_deep_in_a_result_come_from_all_ranks(optional_comm, wrap, unwrap):
    def add_index(chunk, into):
        into.rows.add({"chunk": [chunk.index]})

    def generate_steps(data):
        return wrap((yield create_pass(add_index, {"rows": Records()})))

    batches = unwrap(run_steps(generate_steps, comm=optional_comm))
    assert [batch["chunk"][0].as_py() for batch in batches] == list(range(28))


@pytest.mark.parametrize("zipped", [False, True])
def test_a_plugin_cannot_write_to_the_callers_array(zipped):
    rows = np.ones((50, 2))

    def overwrite_chunk(chunk, into):
        (chunk[0] if zipped else chunk).values[:] = 0

    def generate_steps(data):
        first = yield create_pass(lambda chunk, into: into.state.add(1), {"state": Keep()})
        yield create_pass(overwrite_chunk, {}, Zip(data, first.state) if zipped else data)

    with pytest.raises(freeride.PluginError, match="read-only"):
        run_steps(generate_steps, rows)
    assert rows.all()
    assert rows.flags.writeable


def run_records(*batches):
    def generate_steps(data):
        add = create_pass(
            lambda task, into: into.rows.add(task.value), {"rows": Records()}, batches
        )
        return TableResult((yield add).rows)

    return run_steps(generate_steps)


def test_records_are_matched_by_name_and_may_be_empty(tmp_path):
    result = run_records({"a": [], "b": []}, {"a": [1], "b": [2]}, {"b": [4], "a": [3]})
    result.save(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == "a,b\n1,2\n3,4\n"
    assert result.to_arrow().to_pydict() == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize("other", [{"b": [1]}, {"a": ["x"]}])
def test_records_with_other_columns_are_refused(tmp_path, other):
    with pytest.raises(freeride.PluginError, match=r"the columns a \(int64\), but others"):
        run_records({"a": [1]}, other).save(tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())


def test_collect_gives_a_list_in_task_order_without_spilling(optional_comm):
    def add_values(task, into):
        into.values.add(2 ** (20_000 + task.value))
        into.values.add(np.zeros(50_000, np.uint8))

    def generate_steps(data):
        tasks = Tasks(range(20), costs=np.arange(20) % 7)
        values = (yield create_pass(add_values, {"values": Collect()}, tasks)).values
        return freeride.results.as_result([value.bit_length() for value in values[::2]])

    result = run_steps(generate_steps, None, comm=optional_comm, memory="1MB")
    assert result.to_arrow()[0].to_pylist() == list(range(20_001, 20_021))
    assert result.stats.bytes_spilled == 0


def test_all_threads_get_the_same_shared_object(tmp_path):
    queue = SimpleQueue()

    def generate_steps(data):
        into = {"queue": Shared(queue)}
        return (yield create_pass(lambda task, into: into.queue.put(1), into, range(9)))

    for directory in None, tmp_path:
        assert vars(run_steps(generate_steps, None, checkpoint=directory)) == {}
    assert queue.qsize() == 18


def test_keep_stores_values_without_a_pass(optional_comm):
    def generate_steps(data):
        kept = data.keep(np.full(20_000, index) for index in range(10))
        step = create_pass(
            lambda group, into: into.rows.add({"key": [group.index], "value": group.parts[0][:1]}),
            {"rows": Records()},
            kept,
        )
        return TableResult((yield step).rows, {"count": kept.rows})

    result = run_steps(generate_steps, None, comm=optional_comm, memory="1MB")
    assert result.to_arrow().to_pydict() == {"key": [*range(10)], "value": [*range(10)]}
    assert (result.metadata["count"], result.stats.passes) == (10, 1)
    assert result.stats.bytes_spilled > 0
