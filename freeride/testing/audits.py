"""Runs that audit passes for writes to read-only state, and for the algebraic laws of `merge`."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from freeride.errors import PluginError
from freeride.execution.custom_objects import iter_floats
from freeride.execution.hook_calls import require_hook
from freeride.execution.pass_reduction import BuiltinSpec
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Pass, Piece, Steps, Totals
from freeride.testing.snapshots import find_difference, take_snapshot
from freeride.testing.trials import OrderedWork, Recorder

#: Sums in another order agree this closely even in float32.
ROUNDING_RTOL = 1e-5


class CheckError(PluginError, AssertionError):
    """A plugin's result depends on how it is run, or a hook writes to what is read-only."""


class ReadOnlyAudit(Recorder):
    def run_pass(self, step: Pass, pieces: list[Piece]) -> Steps[Totals]:
        chunks = {piece.key: piece.decode() for piece in pieces}
        before = take_snapshot(chunks)
        totals = yield from super().run_pass(
            step, [Piece.from_chunk(*item) for item in chunks.items()]
        )
        record = self.passes[-1]
        if change := find_difference("self", record.reducer, take_snapshot(step.reducer)):
            raise CheckError(
                f"State changed on the reducer during {record.name}: {change}. Threads share the "
                "reducer and each rank has its own, so it is read-only. Put results in `into`, "
                "and buffers in `into.workspace`."
            )
        for key, chunk in chunks.items():
            if change := find_difference("chunk", before[key], take_snapshot(chunk)):
                raise CheckError(
                    f"Chunk {key} was changed during {record.name}: {change}. Its arrays may be "
                    "the caller's, or be read again from disk. Work on a copy."
                )
        return totals


@dataclass
class MergeAudit(Recorder):
    """Reduces each third of one pass's chunks separately, then merges them in several orders."""

    pass_index: int = 0
    rtol: float = 0
    #: Audit only the ordered objects. They need not commute, and their floats may round.
    is_ordered_only: bool = False
    violations: list[str] = field(default_factory=list)

    def run_pass(self, step: Pass, pieces: list[Piece]) -> Steps[Totals]:
        custom_names = [
            name for name, spec in step.into.items() if not isinstance(spec, BuiltinSpec)
        ]
        if self.is_ordered_only:
            custom_names = list(step.ordered)
        if custom_names and len(self.passes) == self.pass_index + 1:
            bounds = [-(-len(pieces) * third // 3) for third in range(4)]
            spans = [*pairwise(bounds), (0, bounds[2])]
            partial_totals = []
            for start, stop in spans:
                part = OrderedWork(pieces[start:stop])
                partial_step = replace(
                    step, reducer=_LocalReducer(step.reducer), over=part, ordered=()
                )
                partial_totals.append((yield partial_step))
            for name in custom_names:
                objects = [getattr(totals, name) for totals in partial_totals]
                self.violations += self._find_violations(step, name, *objects)
        return (yield from super().run_pass(step, pieces))

    def _find_violations(
        self, step: Pass, name: str, a: Any, b: Any, c: Any, ab: Any
    ) -> Iterator[str]:
        hook = _LocalReducer(step.reducer).merge

        def merge(left: Any, right: Any) -> Any:
            if left is None or right is None:
                return right if left is None else left
            return hook(copy.deepcopy(left), copy.deepcopy(right))

        laws = {
            "is not associative: in merge(a, merge(b, c)) against merge(merge(a, b), c)": (
                merge(merge(a, b), c),
                merge(a, merge(b, c)),
            ),
            "is not commutative: in merge(b, a) against merge(a, b)": (merge(a, b), merge(b, a)),
            "is changed by the empty object, which every thread starts from: in merge(empty, a) "
            "against a": (a, merge(step.into[name], a)),
            "disagrees with local_reduce: in merge(a, b) against one fold of the same chunks": (
                ab,
                merge(a, b),
            ),
        }
        rtol, atol = self.rtol, 0.0
        if self.is_ordered_only:
            laws = {law: pair for law, pair in laws.items() if "commutative" not in law}
            rtol = max(rtol, ROUNDING_RTOL)
            # Terms may cancel, as in the mean of centered data.
            magnitudes = (np.abs(floats) for floats in iter_floats([a, b, c]))
            largest = [np.max(each, initial=0, where=np.isfinite(each)) for each in magnitudes]
            atol = rtol * float(max(largest, default=0))
        for law, (expected, actual) in laws.items():
            if difference := find_difference(
                name, take_snapshot(expected), take_snapshot(actual), rtol, atol
            ):
                yield f"{type(step.reducer).__name__}.merge {law}, {difference}."


class _LocalReducer:
    """A reducer without its `global_reduce`, so that a total is what `merge` takes."""

    def __init__(self, reducer: Any) -> None:
        self._get_hook: Callable[[str], Any] = lambda name: require_hook(reducer, name, "a Pass")

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        self._get_hook("local_reduce")(chunk, into)

    @hookimpl
    def merge(self, left: Any, right: Any) -> Any:
        return self._get_hook("merge")(left, right)
