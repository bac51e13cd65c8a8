"""A run that is stopped anywhere resumes to the same result, on any number of ranks."""

import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from support.checkpoints import TASK_COUNT, CallLog, assert_correct, run_attempt

import freeride
from freeride import Pass, Sum, hookimpl


@pytest.mark.parametrize(
    ("fail_at", "resumed"), [(("scatter", 9), 0), (("revisit", 9), 1), (("mine", 17), 2)]
)
def test_resumes_after_the_last_complete_pass(tmp_path, fail_at, resumed):
    run_attempt(tmp_path, fail_at, memory="1MB")
    result = run_attempt(tmp_path, threads=3, memory="2MB")
    assert (result.stats.passes, result.stats.passes_resumed) == (4, resumed)
    assert {phase for phase, _ in CallLog.calls} == set(["scatter", "revisit", "mine"][resumed:])
    assert_correct(result)


def test_a_lower_budget_is_refused_because_the_plans_would_break_it(tmp_path):
    run_attempt(tmp_path, ("mine", 3), memory="1MiB")
    with pytest.raises(freeride.UsageError, match="planned for --memory 2MB"):
        run_attempt(tmp_path, memory="1MB")
    assert_correct(run_attempt(tmp_path, memory="1MiB"))


def test_finished_tasks_are_not_run_again(tmp_path):
    run_attempt(tmp_path, ("mine", 10))
    before = {index for phase, index in CallLog.calls if phase == "mine"}
    result = run_attempt(tmp_path)
    assert len(before) == 10
    assert sorted(index for _, index in CallLog.calls) == sorted(set(range(TASK_COUNT)) - before)
    assert_correct(result)


@pytest.mark.parametrize("fail_at", [("mine", 10), None])
def test_a_resumed_result_outlives_its_checkpoint(tmp_path, fail_at):
    run_attempt(tmp_path / "saved", fail_at)
    result = run_attempt(tmp_path / "saved")
    shutil.rmtree(tmp_path / "saved")
    assert_correct(result)


def test_a_finished_run_replays_without_work(tmp_path):
    run_attempt(tmp_path)
    result = run_attempt(tmp_path)
    assert (CallLog.calls, result.stats.passes_resumed) == ([], 4)
    assert_correct(result)


@pytest.mark.mpi
@pytest.mark.parametrize("fail_at", [("revisit", 9), ("mine", 17)])
@pytest.mark.parametrize("grows", [True, False])
def test_resumes_on_another_number_of_ranks(comm, shared_tmp_path, fail_at, grows):
    def run_once(uses_all_ranks, fail_at):
        result = None
        if uses_all_ranks or comm.rank == 0:
            result = run_attempt(shared_tmp_path, fail_at, comm=comm if uses_all_ranks else None)
        comm.Barrier()
        return result

    run_once(not grows, fail_at)
    result = run_once(grows, None)
    if result is not None:
        assert result.stats.passes_resumed >= 1
        assert_correct(result)


@pytest.mark.parametrize("options", [{}, {"count_only": True}, {"min_count": None, "top_k": 50}])
def test_a_search_for_itemsets_resumes_in_the_middle(tmp_path, options):
    baskets = [np.flatnonzero(row) for row in np.random.default_rng(0).random((900, 12)) < 0.5]
    options = {"min_count": 30, "threads": 1} | options
    complete = freeride.run("fpgrowth", baskets, checkpoint=tmp_path, **options)
    titles = [stats.title for stats in complete.stats.by_pass]
    pass_index, journal = titles.index("mine"), tmp_path / "0001-0.journal"
    lines = journal.read_text().splitlines(keepends=True)
    first = [json.loads(line)[0]["pass_index"] for line in lines].index(pass_index)
    journal.write_text("".join(lines[: first + 3]))

    resumed = freeride.run("fpgrowth", baskets, checkpoint=tmp_path, **options)
    assert resumed.stats.by_pass[pass_index].pieces == complete.stats.by_pass[pass_index].pieces - 3
    assert not resumed.stats.by_pass[pass_index].resumed
    assert len(resumed) == len(complete) > 0
    assert "count_only" in options or resumed.to_arrow() == complete.to_arrow()


@pytest.mark.parametrize("has_passes", [True, False])
def test_a_run_without_input_resumes(tmp_path, has_passes):
    @dataclass
    class Counts:
        @hookimpl
        def iterate(self):
            if not has_passes:
                return 6
            return int((yield Pass(self, {"sum": Sum()}, range(4))).sum)

        @hookimpl
        def local_reduce(self, chunk, into):
            into.sum.add(..., chunk.value)

    assert [freeride.run(Counts, checkpoint=tmp_path) for _ in range(2)] == [6, 6]
