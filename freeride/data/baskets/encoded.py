"""Blocks of baskets in provisional codes, and the `Data` that is created from any basket blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from freeride.chunks import Baskets
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.chunk_source import ChunkSource, EmptyInput
from freeride.data.context import ReadContext
from freeride.data.kernels import _codes
from freeride.dataset import Data
lazy from freeride.data.dictionary.encoder import DictionaryEncoder


@dataclass
class BasketBlock:
    """Baskets without duplicate items, in provisional codes."""

    offsets: np.ndarray
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def drop_blank_baskets(self) -> BasketBlock:
        """Return the baskets that have an item that is not missing."""
        if self.items.all():
            return self
        present_counts = np.diff(np.concatenate([[0], np.cumsum(self.items > 0)])[self.offsets])
        rows = np.flatnonzero(present_counts)
        return BasketBlock(*_codes.gather_rows(self.offsets, self.items, rows))

    def compact(self) -> _CompactBasketBlock:
        return _CompactBasketBlock(_downcast(np.diff(self.offsets)), _downcast(self.items))


@dataclass
class _CompactBasketBlock:
    """The spilled form of a `BasketBlock`, in about half the bytes."""

    lengths: np.ndarray
    items: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        offsets = np.zeros(len(self.lengths) + 1, np.int64)
        offsets[1:] = self.lengths
        return offsets.cumsum(out=offsets)


def _downcast(values: np.ndarray) -> np.ndarray:
    maximum = values.max(initial=0)
    return values.astype(np.min_scalar_type(maximum) if maximum < 1 << 16 else np.int32, copy=False)


def create_encoded_data(
    context: ReadContext,
    blocks: BlockSet[BasketBlock],
    encoder: DictionaryEncoder,
    item_names: Mapping[str, str] | None = None,
) -> Data:
    """Return the baskets that `encoder` encoded. `item_names` replaces some labels. Collective."""
    items = encoder.allgather_items(item_names)

    def finalize(block: BasketBlock | _CompactBasketBlock) -> Baskets:
        codes = encoder.finalize_codes(block.items)
        if encoder.has_merged_labels:
            return create_distinct_baskets(block.offsets, codes, len(items))
        return Baskets(0, 0, block.offsets, codes)

    return create_basket_data(context, blocks, finalize, items)


def create_distinct_baskets(offsets: np.ndarray, codes: np.ndarray, item_count: int) -> Baskets:
    """Return a chunk without negative `codes` and without duplicates within a basket."""
    return Baskets(0, 0, *_codes.remove_duplicates(offsets, codes, item_count)[:2])


def create_empty_keys(schema: pa.Schema | None) -> pa.RecordBatch | None:
    return schema and pa.record_batch([pa.nulls(0, each) for each in schema.types], schema)


def create_basket_data[T](
    context: ReadContext,
    blocks: BlockSet[T],
    finalize: Callable[[T], Baskets],
    items: pa.Array,
    is_view: bool = False,
    keys: pa.Schema | None = None,
) -> Data:
    """See `ChunkSource` for `finalize` and `is_view`. Collective."""
    starts = blocks.allgather_starts(context.partitioner)
    chunks: ChunkSource[T] | EmptyInput
    if starts.row_count:
        chunks = ChunkSource(context, blocks, starts, finalize, is_view)
    else:
        empty_keys = create_empty_keys(keys)
        empty_chunk = Baskets(0, 0, np.zeros(1, np.int64), np.empty(0, np.int32), empty_keys)
        chunks = EmptyInput(context.partitioner.rank, empty_chunk)
    return Data(chunks, chunks.starts, context.run, items, keys=keys)
