"""Per-thread vocabularies, which spare most lookups the lock of the rank's dictionary."""

import threading
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from freeride.data.arrow_types import Ragged
from freeride.data.kernels import _codes
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.resources import Resources

#: The estimated cost of a label. A cache is cleared when it exceeds its share of the memory.
_BYTES_PER_LABEL = 256
MIN_CACHE_SIZE = 1 << 16


class ThreadCache:
    """One thread's vocabulary, and the rank's code for each of its labels."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._clear()

    def _clear(self) -> None:
        self.vocabulary, self._rank_codes = Vocabulary(), np.empty(256, np.int32)
        self._translated_count = 0

    def translate(self, codes: np.ndarray, insert: Callable[[Ragged], np.ndarray]) -> np.ndarray:
        """Replace `codes` of `vocabulary` by the rank's, which `insert` returns for new labels."""
        start, count = self._translated_count, len(self.vocabulary)
        if count > len(self._rank_codes):
            self._rank_codes = np.resize(self._rank_codes, 2 * count)
        if count > start:
            self._rank_codes[start:count] = insert(self.vocabulary.get_labels(start))
            self._translated_count = count
        _codes.translate_codes(codes, self._rank_codes, codes)
        if count > self._max_size:
            self._clear()
        return codes


class ThreadCaches(threading.local):
    def __init__(self, resources: Resources) -> None:
        max_size = max(resources.memory // (_BYTES_PER_LABEL * resources.threads), MIN_CACHE_SIZE)
        #: The key is the dtype of numbers, or `str`.
        self.by_type = defaultdict[np.dtype | type, ThreadCache](lambda: ThreadCache(max_size))
