"""Joins chunks into blocks. Each candidate has a fixed cost in each block, so fewer are faster."""

from freeride import Data, Joined

_TARGET_BLOCK_ROWS = 1 << 16
# The memory for a chunk of the default size, with its copies and its `BasketIndex`.
_BYTES_PER_CHUNK = 32 << 20
# A `BasketIndex` has entries for every item, so with millions of items a block needs many rows.
_MAX_ITEMS_PER_ROW = 16


class ChunkBlocks(Joined):
    """The chunks of `data`, or those at `chunk_indexes`. A block has the key of its first chunk."""

    def __init__(self, data: Data, chunk_indexes: range | None = None) -> None:
        work = data if chunk_indexes is None else data.slice(chunk_indexes)
        chunk_count = data.chunk_count if chunk_indexes is None else len(chunk_indexes)
        resources, chunks_per_row = data.resources, data.chunk_count / max(data.rows, 1)
        preferred_size = min(
            int(_TARGET_BLOCK_ROWS * chunks_per_row),
            chunk_count // (resources.threads * resources.ranks),
            resources.count_fitting(_BYTES_PER_CHUNK, per_thread=True),
        )
        min_size = int(len(data.items or ()) / _MAX_ITEMS_PER_ROW * chunks_per_row)
        chunks_per_block = max(preferred_size, min_size, 1)
        super().__init__(work, chunks_per_block)
        #: An estimate that, unlike `share`, is the same on every rank.
        self.blocks_per_rank = chunk_count // chunks_per_block // resources.ranks + 1
