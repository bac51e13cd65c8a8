"""A plugin that uses every kind of reduction object, and can be stopped at any piece."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import freeride
from freeride import (
    Collect,
    Groups,
    Keep,
    Max,
    Pass,
    Records,
    Sum,
    TableResult,
    Tasks,
    Zip,
    hookimpl,
)

ROWS = np.random.default_rng(1).random((300, 2))
TASK_COUNT = 24


class CallLog:
    """The pieces that the last run has processed, each as its phase and index."""

    calls: ClassVar = []
    fail_at: ClassVar = None

    @classmethod
    def reset(cls, fail_at=None):
        cls.calls, cls.fail_at = [], fail_at

    @classmethod
    def record(cls, phase, index):
        if cls.fail_at == (phase, index):
            raise RuntimeError("stopped")
        cls.calls.append((phase, index))


class Scatter:
    @hookimpl
    def local_reduce(self, chunk, into):
        CallLog.record("scatter", chunk.index)
        into.sums.add(..., chunk.values.sum(0))
        into.state.add(chunk.values * 2)
        into.groups.add(chunk.index % 4, chunk.values[:, 0])


class Revisit:
    @hookimpl
    def local_reduce(self, chunk, into):
        rows, state = chunk
        CallLog.record("revisit", rows.index)
        into.equal.add(..., int(np.array_equal(rows.values * 2, state)))


class Mine:
    @hookimpl
    def local_reduce(self, chunk, into):
        CallLog.record("mine", chunk.index)
        into.rows.add({"task": [chunk.index], "sum": [float(np.concatenate(chunk.parts).sum())]})
        into.tasks.add(..., 1)
        into.names.add(chunk.index)
        into.hints.add(chunk.index)
        into.order.add(chunk.index)
        into.last.add(..., chunk.index)
        into.kinds[chunk.index % 3] += 1

    @hookimpl
    def merge(self, left, right):
        return left + right


class Verify:
    @hookimpl
    def local_reduce(self, chunk, into):
        group, hint = chunk
        into.correct.add(..., int(group.parts == [group.index] and hint in (None, group.index)))


@dataclass
class AllObjects:
    scale: int = 1

    @hookimpl
    def iterate(self, data):
        first = yield Pass(Scatter(), {"sums": Sum(2, float), "state": Keep(), "groups": Groups()})
        second = yield Pass(Revisit(), {"equal": Sum()}, Zip(data, first.state))
        into = {"rows": Records(), "tasks": Sum(), "last": Max(), "kinds": Counter()}
        into |= {"names": Keep(), "hints": Keep(optional=True), "order": Collect()}
        keys = [index % 4 for index in range(TASK_COUNT)]
        third = yield Pass(Mine(), into, Tasks(range(TASK_COUNT), beside=first.groups, keys=keys))
        fourth = yield Pass(Verify(), {"correct": Sum()}, Zip(third.names, third.hints))
        metadata = {
            "sums": first.sums.tolist(),
            "counts": [*map(int, (second.equal, third.tasks, third.last, fourth.correct))],
            "kinds": dict(third.kinds),
            "order": third.order,
        }
        return TableResult(third.rows, metadata)


def run_attempt(directory, fail_at=None, data=ROWS, **options):
    """Run `AllObjects` with a checkpoint. With `fail_at`, expect it to stop there."""
    CallLog.reset(fail_at)
    options = {"chunk_rows": 20, "threads": 1, "checkpoint": directory} | options
    if fail_at is None:
        return freeride.run(AllObjects, data, **options)
    with pytest.raises(freeride.PluginError, match="stopped"):
        freeride.run(AllObjects, data, **options)
    return None


def assert_correct(result):
    expected = run_attempt(None)
    assert result.metadata == expected.metadata
    assert result.metadata["counts"] == [15, TASK_COUNT, TASK_COUNT - 1, TASK_COUNT]
    assert result.metadata["order"] == list(range(TASK_COUNT))
    assert result.to_arrow() == expected.to_arrow()
