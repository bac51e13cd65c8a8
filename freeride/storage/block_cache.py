"""The cache for parsed input, kept state, groups and records."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from freeride.comm import Communicator
from freeride.metrics import AtomicCounter
from freeride.serialization import estimate_size, pack
from freeride.storage.memory_pool import MemoryPool
from freeride.storage.spill_files import FileRange, ValueFile, create_spill_file


class StorageLevel(Enum):
    """What a `BlockCache` does with a value."""

    #: Keep it in memory and reserve nothing: its owner has accounted for it.
    PINNED = auto()
    #: Keep it in memory if it fits, or else drop it: it can be read or computed again.
    MEMORY_ONLY = auto()
    #: Keep it in memory if it fits, or else spill it to scratch.
    MEMORY_AND_DISK = auto()


@dataclass(frozen=True)
class StorageContext:
    """What all caches and stores of one run share."""

    communicator: Communicator
    memory_pool: MemoryPool
    scratch_directory: Path
    #: The maximum that a rank sends or receives in one round of an exchange.
    max_message_bytes: int
    spilled_bytes: AtomicCounter = field(default_factory=AtomicCounter)


@dataclass(slots=True, eq=False)
class Block[T]:
    """A value in memory or in a file."""

    #: Its size in memory.
    nbytes: int
    #: In memory, it may be replaced by another form that is no larger.
    content: T | FileRange

    @property
    def is_in_memory(self) -> bool:
        return not isinstance(self.content, FileRange)

    def load(self) -> T:
        return self.content.load() if isinstance(self.content, FileRange) else self.content


class BlockCache:
    """Stores blocks at one storage level. Thread-safe.

    The caller holds the blocks. Their memory returns to the run's pool when this cache is
    collected, and the spill file closes when its last block is. `advice` ends the message of a
    failed spill.
    """

    def __init__(self, context: StorageContext, level: StorageLevel, advice: str = "") -> None:
        self.level = level
        self._context, self._advice = context, advice
        is_pinned = level is StorageLevel.PINNED
        self._reservation = MemoryPool(parent=None if is_pinned else context.memory_pool)
        self._spill_file: ValueFile | None = None
        self._lock = threading.Lock()

    def put[T](
        self, value: T, nbytes: int | None = None, compact: Callable[[T], Any] | None = None
    ) -> Block[T] | None:
        """Return the block of `value`, or None if it was dropped.

        `nbytes` is the memory to reserve: by default an estimate, and 0 for a view of memory that
        exists anyway. If `value` is spilled, `compact(value)` is written in its stead.
        """
        nbytes = estimate_size(value) if nbytes is None else nbytes
        if self._reservation.reserve(nbytes):
            return Block(nbytes, value)
        if self.level is StorageLevel.MEMORY_ONLY:
            return None
        with self._lock:
            if self._spill_file is None:
                self._spill_file = create_spill_file(self._context.scratch_directory, self._advice)
        file_range = self._spill_file.append(pack(compact(value) if compact else value))
        self._context.spilled_bytes.add(file_range.length)
        return Block(nbytes, file_range)

    def release(self, block: Block) -> None:
        """Release the memory of a block from `put` that the caller is about to discard."""
        if block.is_in_memory:
            self._reservation.release(block.nbytes)

    def is_external(self, block: Block) -> bool:
        """Return whether `block` is in another file than this cache's, such as a checkpoint's."""
        return isinstance(block.content, FileRange) and block.content.file is not self._spill_file
