"""`--weight`: presents a basket of weight w as w equal baskets, so that every miner counts it."""

import threading
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from freeride import Baskets, Data, InputError, Into, Pass, Steps, Sum, Work, hookimpl
from freeride.passes import Piece

MAX_TOTAL_WEIGHT = (1 << 31) - 1
_MIN_CHUNK_ROWS = 1 << 14


def repeat_baskets(data: Data) -> Steps[Data]:
    """Return a view of `data`, whose chunks have weights, that repeats each basket when read."""
    into = {"weights": Sum(data.chunk_count)}
    totals = (yield Pass(_SumWeights(), into, data, "sum weights", brief=True)).weights
    if totals.sum() > MAX_TOTAL_WEIGHT:
        raise InputError(f"The weights must not add up to more than {MAX_TOTAL_WEIGHT:,}.")
    steps = np.maximum(np.diff(data.starts), _MIN_CHUNK_ROWS)
    stops = np.cumsum(totals)
    starts = [np.arange(*bounds) for bounds in zip(stops - totals, stops, steps, strict=True)]
    if not stops[-1]:
        starts[0] = np.zeros(1, np.int64)  # An input without rows has one empty chunk.
    first_indexes = np.cumsum([0, *map(len, starts)])
    all_starts = np.concatenate([*starts, stops[-1:]])
    return replace(
        data, chunks=_RepeatedBaskets(data, first_indexes, all_starts), starts=all_starts
    )


class _SumWeights:
    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        assert chunk.weights is not None
        weights = np.minimum(chunk.weights, MAX_TOTAL_WEIGHT + 1)  # Their sum must not overflow.
        into.weights.add(chunk.index, min(int(weights.sum()), MAX_TOTAL_WEIGHT + 1))


class _RepeatedBaskets(Work[Baskets]):
    """Chunk i of `source` becomes the chunks from `first_indexes[i]` to `first_indexes[i + 1]`."""

    def __init__(self, source: Data, first_indexes: np.ndarray, starts: np.ndarray) -> None:
        self._source, self._first_indexes, self._starts = source, first_indexes, starts
        self.reads = source.reads

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Baskets]]:
        for piece in self._source.pieces():
            first, stop = self._first_indexes[piece.key : piece.key + 2].tolist()
            source = _SourceChunk(piece, int(self._starts[first]))
            for index in range(first, stop):
                if selected_keys is None or index in selected_keys:
                    bounds = self._starts[index : index + 2].tolist()
                    yield Piece(index, partial(source.repeat, index, *bounds))


class _SourceChunk:
    """A weighted chunk, decoded once for all threads. Its repeats begin at the row `start`."""

    def __init__(self, piece: Piece[Baskets], start: int) -> None:
        self._piece, self._start, self._lock = piece, start, threading.Lock()
        self._decoded: tuple[Baskets, np.ndarray] | None = None

    def repeat(self, index: int, start: int, stop: int) -> Baskets:
        with self._lock:
            if self._decoded is None:
                chunk = self._piece.decode()
                assert chunk.weights is not None
                self._decoded = replace(chunk, weights=None), self._start + np.cumsum(chunk.weights)
        chunk, stops = self._decoded
        rows = np.searchsorted(stops, np.arange(start, stop), "right")
        return replace(chunk.take(rows), index=index, start=start)
