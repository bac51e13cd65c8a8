"""`check_plugin` passes sound plugins, and names the fault of each broken one."""

import itertools
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest

import freeride
from freeride import Groups, Keep, Pass, Records, Sum, TableResult, Zip, hookimpl
from freeride.passes import Piece
from freeride.testing import CheckError, check_plugin

ROWS = np.random.default_rng(0).normal(size=(200, 2))
BASKETS = [[i % 3, 3 + i % 5, 8 + i * i % 7] for i in range(60)]


@dataclass
class Positives:
    """Sound. Most of the broken plugins change one of its hooks."""

    start: ClassVar = 0

    @hookimpl
    def iterate(self, data):
        return (yield Pass(self, {"count": self.start})).count

    @hookimpl
    def local_reduce(self, chunk, into):
        into.count += int((chunk.values > 0).sum())

    @hookimpl
    def merge(self, left, right):
        return left + right


class Averages(Positives):
    @hookimpl
    def merge(self, left, right):
        return (left + right) / 2


class IgnoresRight(Positives):
    @hookimpl
    def merge(self, left, right):
        return left


class StartsAtOne(Positives):
    start = 1


class MergesByMax(Positives):
    @hookimpl
    def merge(self, left, right):
        return max(left, right)


class Appends(Positives):
    start = ()

    @hookimpl
    def local_reduce(self, chunk, into):
        into.count += (chunk.index,)


class AddsFloats(Positives):
    @hookimpl
    def local_reduce(self, chunk, into):
        into.count += (chunk.values * 10.0**chunk.index).sum()


@dataclass
class CountsOnItself(Positives):
    seen: list = field(default_factory=list)

    @hookimpl
    def local_reduce(self, chunk, into):
        self.seen.append(chunk.index)


@dataclass
class SharesABuffer(Positives):
    def __post_init__(self):
        self.buffer = np.zeros(2)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.count += int(np.sum(chunk.values > 0, 0, out=self.buffer).sum())


@dataclass
class SharesAGenerator(Positives):
    def __post_init__(self):
        self.random = np.random.default_rng(0)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.count += int(self.random.integers(len(chunk)))


class CountsOnItsClass(Positives):
    seen: ClassVar = Counter()

    @hookimpl
    def local_reduce(self, chunk, into):
        self.seen[chunk.index] += 1


class SortsTheChunk(Positives):
    input: ClassVar = "table"

    @hookimpl
    def local_reduce(self, chunk, into):
        chunk.columns[0].flags.writeable = True
        chunk.columns[0].sort()


class KeepsItsOwnTotal(Positives):
    @hookimpl
    def global_reduce(self, local, peers):
        return local


class BroadcastsRankZero(Positives):
    @hookimpl
    def global_reduce(self, local, peers):
        return peers.broadcast(local)


class Unseeded(Positives):
    @hookimpl
    def iterate(self, data):
        yield Pass(self, {"count": 0})
        return np.random.default_rng().random()


class CountsThreads(Positives):
    @hookimpl
    def iterate(self, data):
        return (yield Pass(self, {"count": 0})).count + data.resources.threads


class Opaque:
    count = 0


class UsesUnserializable(Positives):
    start = Opaque()

    @hookimpl
    def local_reduce(self, chunk, into):
        into.count.count += len(chunk)

    @hookimpl
    def merge(self, left, right):
        left.count += right.count
        return left


@dataclass
class KeepsLengths:
    optional: ClassVar = False

    @hookimpl
    def iterate(self, data):
        return sum((yield Pass(self, {"lengths": Keep(self.optional)})).lengths)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.lengths.add(len(chunk))


class NeedsWhatIsOptional(KeepsLengths):
    optional = True


class LoopsByItsShare(KeepsLengths):
    @hookimpl
    def iterate(self, data):
        kept = (yield Pass(self, {"lengths": Keep()})).lengths
        if 0 in kept.keys():  # noqa: SIM118
            yield Pass(self, {"lengths": Keep()})
        return kept.rows


@pytest.mark.parametrize(
    ("plugin", "explanation"),
    [
        (Averages, r"(?s)With 2 ranks.*pass 1 \(Averages\).*Averages.merge is not associative"),
        (IgnoresRight, "IgnoresRight.merge is not commutative"),
        (StartsAtOne, "changed by the empty object"),
        (MergesByMax, "disagrees with local_reduce"),
        (Appends, r"(?s)With the chunks reversed.*result\[0\] is 7, not 0.*not commutative"),
        (AddsFloats, "looks like rounding"),
        (CountsOnItself, "State changed on the reducer.*self.seen has 8 members, not 0"),
        (SharesABuffer, r"State changed on the reducer.*self.buffer\[0\]"),
        (SharesAGenerator, "State changed on the reducer.*self.random"),
        (CountsOnItsClass, "State changed on the reducer.*self.seen"),
        (SortsTheChunk, "Chunk 0 was changed.*chunk.columns"),
        (KeepsItsOwnTotal, "(?s)ranks diverge.*global_reduce must give every rank the same"),
        (BroadcastsRankZero, "(?s)With 2 ranks.*global_reduce combines all ranks"),
        (Unseeded, "(?s)With a second run.*without a seed"),
        (CountsThreads, "(?s)With 2 threads.*data.resources"),
        (UsesUnserializable, "Opaque cannot be sent"),
        (NeedsWhatIsOptional, "(?s)With the minimum memory.*result is 0, not 200.*optional"),
        (LoopsByItsShare, "With 2 ranks.*The ranks diverged"),
    ],
)
def test_a_fault_is_explained(plugin, explanation):
    with pytest.raises(CheckError, match=explanation):
        check_plugin(plugin, ROWS.copy())


def test_a_sound_plugin_gets_its_result_back():
    assert check_plugin(Positives, ROWS) == (ROWS > 0).sum()
    assert check_plugin(KeepsLengths(), freeride.local(ROWS)) == len(ROWS)


def test_rounding_can_be_allowed():
    assert isinstance(check_plugin(AddsFloats, ROWS, rtol=1e-9), float)


def test_an_order_that_the_result_does_not_show_passes():
    class Sorts(Appends):
        @hookimpl
        def iterate(self, data):
            return sorted((yield Pass(self, {"count": ()})).count)

    assert check_plugin(Sorts, ROWS, chunk_rows=50) == [0, 1, 2, 3]


def test_a_cached_property_and_nan_passes():
    class Caches(Positives):
        @cached_property
        def zero(self):
            return np.zeros(2)

        @hookimpl
        def iterate(self, data):
            return {"count": (yield Pass(self, {"count": 0})).count, "gap": np.array([np.nan])}

        @hookimpl
        def local_reduce(self, chunk, into):
            into.count += int((chunk.values > self.zero).sum())

    assert check_plugin(Caches, ROWS)["count"] == (ROWS > 0).sum()


def test_a_small_list_is_still_shared_among_the_ranks():
    class Baskets(BroadcastsRankZero):
        input = "baskets"

        @hookimpl
        def local_reduce(self, chunk, into):
            into.count += len(chunk)

    with pytest.raises(CheckError, match="With 2 ranks"):
        check_plugin(Baskets, iter(BASKETS))


def test_every_kind_of_object_and_work_runs_on_the_thread_ranks():
    class Scatter:
        @hookimpl
        def local_reduce(self, chunk, into):
            into.kept.add(len(chunk))
            for item in chunk.items.tolist():
                into.groups.add(item, 1)

    class Recount:
        @hookimpl
        def local_reduce(self, chunk, into):
            into.rows.add((), chunk[1] / 3)

    @dataclass
    class Report:
        input: ClassVar = "baskets"

        @hookimpl
        def iterate(self, data):
            total = yield Pass(Scatter(), {"groups": Groups(), "kept": Keep()})
            again = yield Pass(Recount(), {"rows": Sum((), float)}, Zip(data, total.kept))
            rows = (yield Pass(self, {"rows": Records()}, total.groups)).rows
            return TableResult(rows, {"thirds": float(again.rows)})

        @hookimpl
        def local_reduce(self, chunk, into):
            into.rows.add({"item": [chunk.index], "count": [len(chunk.parts)]})

    result = check_plugin(Report, BASKETS)
    counts = Counter(itertools.chain(*BASKETS))
    assert result.to_arrow()["count"].to_pylist() == [counts[item] for item in sorted(counts)]
    assert result.metadata["thirds"] == pytest.approx(20)


def test_a_plugin_with_only_tasks():
    @dataclass
    class Squares:
        @hookimpl
        def iterate(self, data):
            return (yield Pass(self, {"order": ()}, range(9))).order

        @hookimpl
        def local_reduce(self, chunk, into):
            into.order += (chunk.value**2,)

        @hookimpl
        def merge(self, left, right):
            return left + right

    with pytest.raises(CheckError, match=r"result\[0\] is 64, not 0"):
        check_plugin(Squares)


def test_a_plugins_own_error_is_raised_unchanged():
    class Raises(Positives):
        @hookimpl
        def local_reduce(self, chunk, into):
            raise KeyError("boom")

    with pytest.raises(freeride.PluginError, match=r"^Raises.local_reduce failed on chunk 0"):
        check_plugin(Raises, ROWS)
    with pytest.raises(freeride.UsageError, match="threads"):
        check_plugin(Positives, ROWS, threads=2)


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("kmeans", ROWS, {"k": 3, "chunk_rows": 20}),
        ("knn", ROWS, {"queries": ROWS[:9], "k": 3}),
        ("spies", ROWS, {"label": ROWS.prod(1) > 0, "max_depth": 3}),
        ("fpgrowth", BASKETS, {"top_k": 20}),
        ("apriori", BASKETS, {"min_count": 3, "target": "rules"}),
    ],
)
def test_bundled_plugins_pass(name, data, options):
    assert check_plugin(name, data, **options).stats.passes > 1


def test_ranks_that_are_threads_read_a_csv_file_together(tmp_path):
    np.savetxt(tmp_path / "rows.csv", ROWS, delimiter=",")
    assert check_plugin(Positives, tmp_path / "rows.csv") == (ROWS > 0).sum()


def test_state_behind_a_lock_is_checked_by_the_result():
    class Tallies(Positives):
        @hookimpl
        def iterate(self, data):
            self.shared = SimpleNamespace(lock=threading.Lock(), rows=0)
            yield Pass(self, {})
            return self.shared.rows

        @hookimpl
        def local_reduce(self, chunk):
            with self.shared.lock:
                self.shared.rows += len(chunk)

    with pytest.raises(CheckError, match=r"With 2 ranks.*result is \d+, not"):
        check_plugin(Tallies, ROWS)


def test_ranks_need_no_mpi():
    script = (
        "import sys; sys.modules['mpi4py'] = None\n"
        "import freeride.testing\n"
        "print(len(freeride.testing.check_plugin('kmeans', [[0], [1], [5], [6]], k=2)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


def test_custom_work_needs_no_default_for_its_parameter():
    class ChunkIndexes(freeride.Work):
        def __init__(self, work):
            self.work = work

        def pieces(self, selected_keys):
            return (
                Piece.from_chunk(piece.key, piece.key) for piece in self.work.pieces(selected_keys)
            )

    class SumsChunkIndexes(Positives):
        @hookimpl
        def iterate(self, data):
            return (yield Pass(self, {"count": 0}, ChunkIndexes(data))).count

        @hookimpl
        def local_reduce(self, chunk, into):
            into.count += chunk

    assert check_plugin(SumsChunkIndexes, ROWS, chunk_rows=50) == 6
