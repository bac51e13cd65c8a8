"""Runs the passes of a small job on the calling thread, as from within a `local_reduce`."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.chunks import Chunk
from freeride.comm import Communicator
from freeride.dataset import Data
from freeride.errors import ResourceError
from freeride.execution.pass_reduction import ExecutionContext, PassReduction, resolve_work
from freeride.passes import Kept, Piece, Steps, Work
from freeride.resources import Resources
from freeride.storage.block_cache import StorageContext
from freeride.storage.keyed_store import KeyedStore
from freeride.storage.memory_pool import MemoryPool


class InlineRun:
    """A run within one thread's share of `resources`, and the `Context` of its `Data`.

    It spills nothing: `execute` raises `ResourceError` if kept values exceed that share, or if the
    flag `cancel` is set.
    """

    def __init__(self, resources: Resources, cancel: np.ndarray) -> None:
        share = resources.count_fitting(1, 0.5, per_thread=True)
        self.resources = Resources(1, 1, share, share, 0, 2 * share, share)
        self.notes: list[str] = []
        self._cancel = cancel
        self._storage = StorageContext(Communicator(), _StrictPool(share), Path(), share)

    def create_data(self, chunk: Chunk, items: pa.Array | None = None) -> Data:
        """Return an input that consists of `chunk`."""
        work = _SingleChunk(replace(chunk, index=0, start=0))
        return Data(work, np.array([0, len(chunk)]), self, items)

    def execute[T](self, steps: Steps[T], data: Data) -> T:
        """Run each pass of `steps`, by default over `data`, and return its result."""
        context = ExecutionContext(self._storage, self.resources, "replication")
        totals: Any = None
        while not self._cancel[0]:
            try:
                step = steps.send(totals)
            except StopIteration as stop:
                return stop.value
            work = resolve_work(step, data, self._storage.communicator)
            reduction = PassReduction(step, work, context)
            reduction.reduce_inline(self._cancel)
            totals = reduction.reduce_globally()
        raise ResourceError("The run was cancelled.")

    def note(self, text: str) -> None:
        self.notes.append(text)

    warn = note

    def tally(self, name: str, amount: int) -> None:
        """An inline run has no statistics."""

    def keep[T](self, values: Iterable[T]) -> Kept[T]:
        store: KeyedStore[T] = KeyedStore(self._storage)
        for key, value in enumerate(values):
            store.add(key, (key, 0), value)
        store.finalize(len(store.keys()))
        return store

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"An inline run reads no other input, so its context has no {name}.")


class _StrictPool(MemoryPool):
    def reserve(self, nbytes: int) -> bool:
        if not super().reserve(nbytes):
            raise ResourceError("The values of an inline run exceed its memory.")
        return True


class _SingleChunk(Work[Chunk]):
    share = 1

    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Chunk]]:
        if selected_keys is None or 0 in selected_keys:
            yield Piece.from_chunk(0, self._chunk)
