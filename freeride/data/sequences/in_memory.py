"""Reads sequences from Python lists."""

from collections.abc import Iterable

import numpy as np

from freeride.chunks import Sequences
from freeride.data.baskets.in_memory import allgather_items, compute_block_bounds
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.slices import SlicedWork
from freeride.data.context import ReadContext
from freeride.data.messages import quote
from freeride.data.sequences import _events
from freeride.data.sequences.encoded import create_sequence_data, normalize_events
from freeride.dataset import Data
from freeride.errors import InputError


def read_sequence_lists(context: ReadContext, source: Iterable[object]) -> Data:
    """An event is an item or a collection of items. An empty one keeps its position. Collective."""
    partitioner, rows = context.partitioner, list(source)
    try:
        offsets, event_offsets, values = _events.flatten_sequences(rows)
    except TypeError as error:
        if not isinstance(row := error.args[0], int):
            raise
        raise InputError(
            f"Sequence {row + 1} is {quote(rows[row])}. Each sequence must be a list or a tuple."
        ) from None
    _, codes, items, lookup_table = allgather_items(
        partitioner, [values], len(values), keeps_duplicates=True
    )
    missing_count = np.count_nonzero(lookup_table[codes] < 0) if (lookup_table < 0).any() else 0
    missing_counts = partitioner.allgather_parts(int(missing_count), "missing items")
    context.diagnostics.add_counted_remark("skipped {} missing item", sum(missing_counts))

    def read_slice(start: int, stop: int) -> Sequences:
        bounds = event_offsets[offsets[start] : offsets[stop] + 1]
        entries = slice(int(bounds[0]), int(bounds[-1]))
        return normalize_events(
            offsets[start : stop + 1] - offsets[start],
            bounds - bounds[0],
            lookup_table[codes[entries]],
            len(items),
        )

    slices = SlicedWork(partitioner, compute_block_bounds(event_offsets[offsets]), read_slice)
    return create_sequence_data(
        context, BlockSet(slices.row_counts, slices), lambda chunk: chunk, items
    )
