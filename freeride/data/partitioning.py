"""Assigns the blocks of an input to ranks, and exchanges metadata between the ranks."""

from freeride.comm import Communicator

#: A block key holds the rank, the file index and the block index, in this order of significance.
_RANK_SHIFT, _FILE_SHIFT = 48, 28
MAX_BLOCKS_PER_FILE = 1 << _FILE_SHIFT


class RankPartitioner:
    """The `topic` of a collective method names it in the error of ranks that diverge."""

    def __init__(self, communicator: Communicator, is_local: bool) -> None:
        self._communicator = communicator
        self.rank, self.rank_count = communicator.rank, communicator.size
        #: Whether each rank has its own part of the source. Otherwise all see the whole input.
        self.is_local = is_local
        #: Whether an array of labels covers only this rank's rows.
        self.has_local_labels = is_local

    def assign_to_first_rank[T](self, source: T) -> T | None:
        """Make a source that can be read only once the part of rank 0. Return this rank's part."""
        if self.is_local or self.rank_count == 1:
            return source
        self.is_local = True
        return source if self.rank == 0 else None

    def get_block_range(self, block_count: int) -> range:
        """Return the consecutive indexes below `block_count` that this rank reads."""
        if self.is_local:
            return range(block_count)
        start, stop = (-(-block_count * r // self.rank_count) for r in (self.rank, self.rank + 1))
        return range(start, stop)

    def get_block_key(self, block_index: int, file_index: int = 0) -> int:
        """Return a key that sorts a block among the blocks of all ranks."""
        rank = self.rank if self.is_local else 0
        return rank << _RANK_SHIFT | file_index << _FILE_SHIFT | block_index

    def allgather[T](self, value: T, topic: str) -> list[T]:
        self._communicator.synchronize(topic)
        return self._communicator.allgather(value)

    def allreduce_sum(self, value: int, topic: str) -> int:
        return sum(self.allgather(value, topic))

    def allreduce_any(self, value: bool, topic: str) -> bool:
        return any(self.allgather(value, topic))

    def allgather_parts[T](self, value: T, topic: str) -> list[T]:
        """Return a property of the source once for each part: once in all, unless `is_local`."""
        return self.allgather(value, topic) if self.is_local else [value]

    def allgather_first[T](self, value: T | None, topic: str) -> T | None:
        """Return the first `value` among the parts that is not None."""
        return next((part for part in self.allgather_parts(value, topic) if part is not None), None)
