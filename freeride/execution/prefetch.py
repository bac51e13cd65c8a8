"""Thread-safe sources of a pass's pieces."""

import threading
from collections.abc import Iterator
from queue import SimpleQueue

from freeride.execution import thread_pool
from freeride.passes import Piece

#: The maximum number of pieces that have been read but that no worker has taken yet.
PREFETCH_DEPTH = 2


class SynchronizedIterator:
    """For pieces that are in memory already."""

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces
        self._lock = threading.Lock()

    def take(self) -> Piece | None:
        """Return the next piece, or None at the end."""
        with self._lock:
            return next(self._pieces, None)

    def close(self) -> None:
        pass


class Prefetcher(SynchronizedIterator):
    """Reads on its own thread while the workers compute, at most `PREFETCH_DEPTH` pieces ahead."""

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces
        self._queue: SimpleQueue[Piece | BaseException | None] = SimpleQueue()
        # A slot is acquired before a read, so that the piece being read counts too.
        self._free_slots = threading.Semaphore(PREFETCH_DEPTH)
        self._is_closed = False
        thread_pool.submit(self._read_pieces)

    def take(self) -> Piece | None:
        piece = self._queue.get()
        if isinstance(piece, Piece):
            self._free_slots.release()
            return piece
        self._queue.put(None)
        if piece is not None:
            raise piece
        return None

    def close(self) -> None:
        """Unblock the workers and the reader. A blocked read is left to end by itself."""
        self._is_closed = True
        self._free_slots.release()
        self._queue.put(None)

    def _read_pieces(self) -> None:
        try:
            while self._free_slots.acquire() and not self._is_closed:
                self._queue.put(next(self._pieces))
        except StopIteration:
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)
