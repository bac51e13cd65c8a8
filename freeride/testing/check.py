"""Compares each trial's result with that of a baseline run, and looks for the cause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from freeride.comm import connect
from freeride.dataset import Data, Local
from freeride.driver.driver import Driver
from freeride.driver.job import Job, create_job
from freeride.errors import FreerideError, ResourceError, UsageError
from freeride.execution.listeners import RunListener
from freeride.passes import Steps
from freeride.reduction.arrays import STRATEGIES
from freeride.testing.audits import ROUNDING_RTOL, CheckError, MergeAudit, ReadOnlyAudit
from freeride.testing.snapshots import find_difference, take_snapshot
from freeride.testing.trials import Recorder, Trial, run_trial

# Each trial adds little to the ones before it, so the first to fail points at the cause.
TRIALS = (
    Trial(),
    Trial(order="reversed"),
    Trial(order="shuffled"),
    Trial(ranks=2),
    Trial(ranks=3),
    Trial(ranks=3, idle_ranks=1),
    Trial(threads=2),
    Trial(threads=4),
    *(Trial(threads=3, strategy=name) for name in STRATEGIES if name != "auto"),
    Trial(spills=True),
    Trial(threads=2, ranks=2, order="shuffled", spills=True),
)
_VARIED_OPTIONS = ("threads", "strategy", "ranks", "comm", "checkpoint")
_MIN_CHUNK_COUNT = 7


def check_plugin(plugin: Any, data: Any = None, *, rtol: float = 0, **options: Any) -> Any:
    """Return the plugin's result if it is the same however it is run, or raise `CheckError`.

    The arguments are those of `freeride.run`. Floats must be equal, or within `rtol` of each other.
    Give it little data: it makes some twenty runs, and copies each pass's chunks and totals.
    """
    if names := [name for name in _VARIED_OPTIONS if name in options]:
        raise UsageError(f"check_plugin takes no {names[0]}=: it chooses how to run the plugin.")
    source = data.part if isinstance(data, Local) else data
    if isinstance(source, pa.RecordBatchReader):
        source = source.read_all()
    job = create_job(plugin, list(source) if isinstance(source, Iterator) else source, options)
    job = _split_into_chunks(job)
    baseline: list[Recorder] = []
    run_trial(job, Trial(), baseline, ReadOnlyAudit)
    check = _Comparison(job, baseline[0], take_snapshot(baseline[0].result, has_ended=True), rtol)
    check.audit_ordered_objects()
    for trial in TRIALS:
        if trial.strategy == "auto" or baseline[0].stats.strategies:
            check.compare(trial)
    return baseline[0].result


def _split_into_chunks(job: Job) -> Job:
    """One chunk would hide every defect. Chunks may affect results, so all trials get the same."""

    class InputProbe(RunListener):
        def wrap_steps(self, steps: Steps[Any], data: Data) -> Steps[tuple[int, int]]:
            yield from ()
            return data.rows, data.chunk_count

    with connect(None) as communicator:
        driver = Driver(job, communicator, InputProbe())
        (row_count, chunk_count), _ = driver.execute(to_all_ranks=True)
    if job.input_options.chunk_rows or chunk_count >= _MIN_CHUNK_COUNT or not row_count:
        return job
    options = replace(job.input_options, chunk_rows=max(row_count // _MIN_CHUNK_COUNT, 1))
    return replace(job, input_options=options)


@dataclass
class _Comparison:
    job: Job
    baseline: Recorder
    expected: Any
    rtol: float

    def audit_ordered_objects(self) -> None:
        """A fixed order gives one result even with a wrong `merge`, so no trial would find it."""
        first_indexes: dict[str, int] = {}
        for index, record in enumerate(self.baseline.passes):
            if record.has_ordered_objects:
                first_indexes.setdefault(record.name.partition("(")[2], index)
        for index in first_indexes.values():
            if violations := self._audit_merge(index, is_ordered_only=True):
                raise CheckError("\n".join(violations))

    def compare(self, trial: Trial) -> None:
        ranks: list[Recorder] = []
        subject = f"With {trial}, {type(self.job.plugin).__name__}"
        try:
            run_trial(self.job, trial, ranks, Recorder)
        except FreerideError as error:
            if trial.spills and isinstance(error, ResourceError):
                return  # A plugin may refuse a budget that is too small.
            lines = [f"{subject} fails: {error}", *self._explain_divergence(ranks), error.details]
            raise CheckError("\n".join(lines).strip()) from error
        results = [take_snapshot(rank.result, has_ended=True) for rank in ranks]
        for rank, result in enumerate(results[1:], 1):
            if difference := find_difference("result", results[0], result, self.rtol):
                headline = f"{subject} lets the ranks diverge: on rank {rank}, {difference}."
                raise CheckError("\n".join([headline, *self._explain_divergence(ranks)]))
        pair = self.expected, results[0]
        difference = find_difference("result", *pair, self.rtol)
        if difference and trial.spills:
            # A budget too small for one task may change the order of rows.
            difference = find_difference(
                "result", _sort_rows(pair[0]), _sort_rows(pair[1]), self.rtol
            )
        if difference:
            lines = [
                f"{subject} gives another result: {difference}.",
                *self._explain_difference(trial, ranks[0]),
            ]
            if not find_difference("result", *pair, ROUNDING_RTOL):
                lines.append(
                    "This looks like rounding: floats add up differently in another order. "
                    "Add them to a Sum(shape, float), which does not; name their custom object in "
                    "Pass(ordered=[...]), so that it merges in a fixed order; or pass rtol=."
                )
            raise CheckError("\n".join(lines))

    def _explain_divergence(self, ranks: list[Recorder]) -> Iterator[str]:
        for records in zip(*(rank.passes for rank in ranks), strict=False):
            first = records[0]
            for rank, record in enumerate(records[1:], 1):
                if difference := find_difference("self", first.reducer, record.reducer):
                    yield (
                        f"Rank {rank} starts {record.name} unlike rank 0: {difference}. "
                        "iterate must decide by totals, data and options alone."
                    )
                    return
                if first.totals is None or record.totals is None:
                    continue
                if difference := find_difference("total", first.totals, record.totals):
                    yield (
                        f"Rank {rank} ends {record.name} unlike rank 0: {difference}. "
                        "global_reduce must give every rank the same total."
                    )
                    return

    def _explain_difference(self, trial: Trial, run: Recorder) -> Iterator[str]:
        pairs = zip(self.baseline.passes, run.passes, strict=False)
        for pass_index, (expected, actual) in enumerate(pairs):
            if difference := find_difference("total", expected.totals, actual.totals, self.rtol):
                yield f"The totals first differ in {actual.name}: {difference}."
                if start := find_difference("self", expected.reducer, actual.reducer, self.rtol):
                    yield f"That pass started with another reducer: {start}."
                elif trial != Trial() and (violations := self._audit_merge(pass_index)):
                    yield from violations
                    return
                break
        yield _suggest_cause(trial)

    def _audit_merge(self, pass_index: int, is_ordered_only: bool = False) -> list[str]:
        audits: list[MergeAudit] = []
        create_audit = partial(
            MergeAudit, pass_index=pass_index, rtol=self.rtol, is_ordered_only=is_ordered_only
        )
        run_trial(self.job, Trial(), audits, create_audit)
        return audits[0].violations


def _suggest_cause(trial: Trial) -> str:
    if trial.spills:
        return (
            "What is kept may come back from disk as a copy, or not at all if it is optional; and "
            "data.resources may affect passes, but not the result."
        )
    if trial.order != "given":
        return (
            "local_reduce must not rely on the order of chunks, or keep results in the workspace."
        )
    if trial.ranks > 1:
        return (
            "Check that global_reduce combines all ranks, and that iterate takes no one rank's "
            "share (keys, parts) for the whole."
        )
    if trial.threads > 1:
        return "Threads share everything but `into`; data.resources must not affect the result."
    return (
        "Nothing else changed, so ranks would diverge too. Look for random numbers without a seed, "
        "the clock, or state that outlives a run."
    )


def _sort_rows(result: Any) -> Any:
    """Return the snapshot `result` with the rows of its tables sorted."""
    if not isinstance(result, dict):
        return result
    if result and all(isinstance(column, pa.ChunkedArray) for column in result.values()):
        return sorted(pa.table(result).to_pylist(), key=repr)
    return {name: _sort_rows(member) for name, member in result.items()}
