"""The last step of every reader of sequences."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from freeride.chunks import Column, Sequences
from freeride.data.baskets.encoded import create_empty_keys
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.chunk_source import ChunkSource, EmptyInput
from freeride.data.context import ReadContext
from freeride.data.kernels import _codes
from freeride.data.sequences import _events
from freeride.dataset import Data


def normalize_events(
    offsets: np.ndarray, event_offsets: np.ndarray, codes: np.ndarray, item_count: int
) -> Sequences:
    """Return a chunk whose events are sorted, without duplicates and without negative `codes`."""
    event_offsets, items, _ = _codes.remove_duplicates(event_offsets, codes, item_count)
    _events.sort_events(event_offsets, items)
    return Sequences(0, 0, offsets, event_offsets, items)


def create_sequence_data[T](
    context: ReadContext,
    blocks: BlockSet[T],
    finalize: Callable[[T], Sequences],
    items: pa.Array,
    is_view: bool = False,
    keys: pa.Schema | None = None,
    time: Column | None = None,
) -> Data:
    """See `ChunkSource` for `finalize` and `is_view`. Collective."""
    starts = blocks.allgather_starts(context.partitioner)
    chunks: ChunkSource[T] | EmptyInput
    if starts.row_count:
        chunks = ChunkSource(context, blocks, starts, finalize, is_view)
    else:
        offsets, times = np.zeros(1, np.int64), np.empty(0, time.dtype) if time else None
        arrays = offsets, offsets, np.empty(0, np.int32), times
        empty_chunk = Sequences(0, 0, *arrays, create_empty_keys(keys))
        chunks = EmptyInput(context.partitioner.rank, empty_chunk)
    return Data(chunks, chunks.starts, context.run, items, keys=keys, time=time)
