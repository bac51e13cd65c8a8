"""Builds the input of a plugin that runs inside another one, from a view or from records."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.chunks import Chunk
from freeride.data.request import InputOptions, Request
from freeride.dataset import Data, Local
from freeride.driver.datasets import is_same_option
from freeride.errors import PluginError
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Keep, Kept, Pass, Piece, Steps, Sum, Work
from freeride.storage.keyed_store import KeyedStore
from freeride.storage.shuffle import shuffle


@dataclass
class _KeepChunks:
    @hookimpl
    def local_reduce(self, chunk: Chunk, into: Into) -> None:
        into.row_counts.add(chunk.index, len(chunk))
        into.chunks.add(chunk)


class _KeptChunks(Work[Chunk]):
    """The chunks in `kept`, numbered anew. `indexes` has the new index of each that is used."""

    def __init__(self, kept: Kept[Chunk], indexes: dict[int, int], starts: np.ndarray) -> None:
        self._kept, self._starts = kept, starts
        self._indexes = {key: indexes[key] for key in kept.keys() if key in indexes}  # noqa: SIM118
        self.reads, self.share = kept.reads, len(self._indexes)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Chunk]]:
        for key, index in self._indexes.items():
            if selected_keys is None or index in selected_keys:
                chunk, start = self._kept.parts(key)[0], int(self._starts[index])
                yield Piece.from_chunk(index, replace(chunk, index=index, start=start))


def require_weights(chunk: Chunk) -> Chunk:
    """Return `chunk` if it has weights, which those of `data.open` do not."""
    if getattr(chunk, "weights", None) is None:
        raise PluginError(
            "A sub-step has weight=, but its chunks have no weights. Give data.run their source."
        )
    return chunk


def check_view(name: str, request: Request, parent: Request, data: Data) -> None:
    """Raise unless the plugin `name`, with its `request`, can use the chunks of `data`."""
    expected_names = [column.name for column in request.expects or data.columns]
    problems = {
        f"its input is {request.kind!r}, not {parent.kind!r}": request.kind != parent.kind,
        "input options do not apply to them": request.options != InputOptions(),
        "they have no labels": request.label is not None and data.label is None,
        "their label has another type": request.label is not None
        and data.label is not None
        and request.label_type == ("class" if data.label.kind == "number" else "number"),
        "they have other labels": request.label is not None
        and not is_same_option(request.label, parent.label),
        "they have no weights": request.weight is not None and parent.weight is None,
        "they have other weights": request.weight is not None
        and not is_same_option(request.weight, parent.weight),
        "they have other key columns": request.key_columns not in ((), parent.key_columns),
        "it expects other columns": expected_names != [column.name for column in data.columns],
    }
    for problem, applies in problems.items():
        if applies:
            raise PluginError(
                f"{name} cannot run on these chunks: {problem}. Give data.run the total of a "
                "Records instead."
            )


def materialize_view(view: Work, data: Data) -> Steps[Data]:
    """Return the rows of `view`, a sample or a slice of `data`, as an input of their own."""
    into = {"chunks": Keep(), "row_counts": Sum(data.chunk_count)}
    totals = yield Pass(_KeepChunks(), into, view, "keep rows")
    keys = np.flatnonzero(totals.row_counts)
    if not len(keys):
        raise PluginError("The sample or slice that was given to data.run has no rows.")
    starts = np.concatenate([[0], np.cumsum(totals.row_counts[keys])])
    indexes = {key: index for index, key in enumerate(keys.tolist())}
    return replace(data, chunks=_KeptChunks(totals.chunks, indexes, starts), starts=starts)


def stream_records(records: KeyedStore[Any]) -> Local:
    """Return this rank's part of `records`, such that the parts follow in order. Collective."""
    context = records.context
    if context.communicator.size > 1:
        # A shuffle moves values, and later passes expect those of `records` where they are.
        entries, records = records.iter_entries(records.keys()), KeyedStore(context)
        for entry in entries:
            records.add(*entry.load_item())
            context.communicator.poll()
        shuffle(records, keeps_order=True)

    def iter_batches() -> Iterator[pa.RecordBatch]:
        for entry in records.iter_entries(records.keys()):
            batch = entry.block.load()
            if not isinstance(batch, pa.RecordBatch):
                raise PluginError(
                    "data.run takes the total of a Records or a SumByKey, but this one has values "
                    f"of the type {type(batch).__name__}."
                )
            if batch.num_rows:
                yield batch

    first_rows = context.communicator.allgather(next((batch[:0] for batch in iter_batches()), None))
    schema = next((batch.schema for batch in first_rows if batch is not None), None)
    if schema is None:
        raise PluginError("The records that were given to data.run have no rows.")
    return Local(pa.RecordBatchReader.from_batches(schema, iter_batches()))
