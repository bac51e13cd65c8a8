"""An inverted index of a chunk of baskets, in which supports are counted."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from freeride import Baskets, ResourceError
from freeride_plugins._utils.bitmaps.kernels.indexing import index_baskets

#: The size of a `BasketIndex` for each occurrence of an item.
BYTES_PER_OCCURRENCE = 9


@dataclass(frozen=True)
class BasketIndex:
    """Sorted baskets, and for each item the suffix that follows it in every basket."""

    former_fields: ClassVar = ("items", "starts", "suffixes", "dense_row", "dense_bits")

    #: int32: the baskets, each terminated by a sentinel that equals the number of items.
    items: np.ndarray
    #: int64: the suffixes of item i are `suffixes[offsets[i]:offsets[i + 1]]`.
    offsets: np.ndarray
    #: uint32: indexes into `items`.
    suffixes: np.ndarray
    #: int32: each item's row of `bitmaps`, or 0 for an item that is too rare to have one.
    bitmap_rows: np.ndarray
    #: uint64, shape (rows, words): a bit for each basket.
    bitmaps: np.ndarray


@dataclass(frozen=True)
class ItemEncoding:
    """Renumbers the input's items for a trie. Counting is fastest if rare items have low codes."""

    #: int32: the code of each of the input's items, or -1 to drop it.
    code_of: np.ndarray
    item_count: int

    def build_index(self, chunk: Baskets) -> BasketIndex:
        if len(chunk.items) + len(chunk) >= 2**32:
            raise ResourceError("A chunk holds over 4 billion items. Lower --chunk-rows.")
        arrays = index_baskets(chunk.offsets, chunk.items, self.code_of, self.item_count)
        return BasketIndex(*arrays)
