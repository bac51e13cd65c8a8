from collections.abc import Sequence

import numpy as np

from freeride_plugins._utils.bitmaps.trie import TrieLevel

INFREQUENT: int
PERFECT: int
OPEN: int

def generate_candidates(
    levels: Sequence[TrieLevel], start: int, batch_size: int
) -> tuple[np.ndarray, np.ndarray, int]: ...
def filter_frequent(
    candidates: TrieLevel, counts: np.ndarray, min_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def copy_partial_counts(
    old_level: TrieLevel,
    old_remaining: np.ndarray,
    old_parents: np.ndarray,
    new_level: TrieLevel,
    new_remaining: np.ndarray,
) -> np.ndarray: ...
def find_nodes(levels: Sequence[TrieLevel], itemsets: np.ndarray) -> np.ndarray: ...
