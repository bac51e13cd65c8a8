"""`freeride.Session`, listeners, and the cost of a pass in threads and collectives."""

import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from support.passes import ROWS, create_pass, run_steps

import freeride
from freeride import Max, Pass, PluginError, Session, Sum, UsageError, hookimpl


@dataclass
class Moments:
    pass_count: int = 1
    failing_row: int = -1

    @hookimpl
    def iterate(self, data):
        data.note("started")
        for _ in range(self.pass_count):
            into = {"rows": Sum(), "gram": Sum((3, 3), float), "peak": Max(3, float)}
            totals = yield Pass(self, into, title="moments")
        return (
            totals.rows.item(),
            totals.gram.tolist(),
            totals.peak.tolist(),
            data.resources.threads,
        )

    @hookimpl
    def local_reduce(self, chunk, into):
        if chunk.start == self.failing_row:
            raise ValueError("invalid row")
        into.rows.add(..., len(chunk))
        into.gram.add(..., chunk.values.T @ chunk.values)
        into.peak.add(..., chunk.values.max(0))


def check_session(comm):
    expected = freeride.run(Moments, ROWS, threads=3, chunk_rows=100)
    with Session(comm=comm, threads=3, memory="100MB") as session:
        for _ in range(2):
            assert session.run(Moments, ROWS, chunk_rows=100) == expected
            assert session.run(Moments, ROWS, threads=1)[-1] == 1
            with pytest.raises(PluginError, match="invalid row"):
                session.run(Moments, ROWS, chunk_rows=100, failing_row=900)
        assert session.run(Moments, ROWS, chunk_rows=100) == expected
    with pytest.raises(UsageError, match="closed"):
        session.run(Moments, ROWS)


def test_a_session_gives_the_results_of_run_and_survives_errors():
    check_session(None)


@pytest.mark.mpi
def test_a_session_on_ranks(comm):
    check_session(comm)


def test_a_session_takes_only_run_options():
    with pytest.raises(UsageError, match="Did you mean 'threads'"):
        Session(thread=2)


@pytest.mark.mpi
def test_a_pass_of_small_arrays_takes_one_collective(comm):
    from mpi4py import MPI

    calls = Counter()

    class CountingComm(MPI.Intracomm):
        def __getattribute__(self, name):
            if name.lower().endswith(("gather", "gatherv", "reduce", "bcast", "alltoall", "dup")):
                calls[name] += 1
            return super().__getattribute__(name)

    def count_calls(pass_count):
        calls.clear()
        session.run(Moments, ROWS, chunk_rows=100, pass_count=pass_count)
        return calls.copy()

    with Session(CountingComm(comm)) as session:
        assert count_calls(1)["Idup"] == 1
        one_pass, six_passes = count_calls(1), count_calls(6)
    assert six_passes - one_pass == {"Iallgather": 5}
    assert one_pass.keys() == {"Iallgather"}


@pytest.mark.parametrize(("max_seconds", "expected"), [(60, [False, True, True]), (0, [False] * 3)])
def test_a_scan_that_was_brief_stays_on_the_calling_thread(monkeypatch, max_seconds, expected):
    monkeypatch.setattr("freeride.execution.pass_reduction._MAX_BRIEF_SECONDS", max_seconds)
    caller, is_inline = threading.get_ident(), []
    step = create_pass(lambda chunk, into: is_inline.append(threading.get_ident() == caller), {})

    def generate_steps(data):
        for _ in range(3):
            yield step

    run_steps(generate_steps, chunk_rows=len(ROWS))
    assert is_inline == expected


class EventLog:
    def __init__(self):
        self.events = []

    @hookimpl
    def on_run_start(self, plugin, resources):
        self.events.append((type(plugin), resources.threads))

    @hookimpl
    def on_note(self, text):
        if not text.startswith("Read "):
            self.events.append(text)

    @hookimpl
    def on_pass_start(self, title):
        self.events.append(title)

    @hookimpl
    def on_progress(self, title, done_count, total_count):
        self.last_progress = title, total_count

    @hookimpl
    def on_pass_end(self, stats):
        self.events.append(stats.pieces)

    @hookimpl
    def on_run_end(self, stats, error):
        self.events.append((stats and stats.passes, type(error)))


def test_listeners_get_the_events_in_order():
    logs = [EventLog(), EventLog()]
    freeride.run(Moments, ROWS, listeners=logs, threads=2, chunk_rows=100, pass_count=2)
    expected = [(Moments, 2), "started", "moments", 10, "moments", 10, (2, type(None))]
    assert logs[0].events == logs[1].events == expected
    assert logs[0].last_progress == ("moments", 10)
    with pytest.raises(PluginError):
        freeride.run(Moments, np.ones((2, 3)), listeners=logs, failing_row=0)
    assert logs[0].events[-2:] == ["moments", (None, PluginError)]


class Misspelt:
    @hookimpl
    def on_pass_ended(self):
        pass


class Undecorated:
    def on_note(self, text):
        pass


class UnknownArgument:
    @hookimpl
    def on_note(self, message):
        pass


class Failing:
    @hookimpl
    def on_pass_end(self):
        raise ValueError("no log file")


@pytest.mark.parametrize(
    ("listener", "message"),
    [
        (Misspelt(), "Did you mean 'on_pass_end'"),
        (Undecorated(), "lacks the @hookimpl"),
        (UnknownArgument(), "(?s)UnknownArgument is invalid.*message"),
        (Failing(), "on_pass_end failed: ValueError: no log file"),
    ],
)
def test_a_defective_listener_is_reported(listener, message):
    with pytest.raises(PluginError, match=message):
        freeride.run(Moments, ROWS, listeners=[listener])
