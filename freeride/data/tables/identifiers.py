"""Detects identifier columns, from which a model could only memorize its training rows.

The detectors keep the smallest hashes of a column. That sample has a bounded size and does not
depend on blocks, threads or ranks.
"""

import re
import threading

import numpy as np
import pyarrow as pa

from freeride.buffers import to_ragged
from freeride.data.arrow_types import cast_to_text, is_text_type
from freeride.data.kernels import _vocabulary
from freeride.data.partitioning import RankPartitioner
from freeride.resources import Resources

#: A text column is an identifier if it has this many values, in fewer than twice as many rows.
MIN_TEXT_ID_COUNT = 200
#: Up to this many values, the detectors are exact.
ID_SAMPLE_SIZE = 1 << 16
_TEXT_HASH_COUNT = (1 << 31) - 1
_BYTES_PER_CATEGORY = 256
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx)|id[\W_].*|(row[\W_]?)?index|row[\W_]?(id|names?|number|num|no)"
    r"|level_0|unnamed: \d+(\.\d+)?)|.*[a-z](Id|ID)"
)


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


class _HashSample:
    """The `ID_SAMPLE_SIZE` smallest hashes that any thread has added."""

    def __init__(self, *, keeps_duplicates: bool) -> None:
        self._keeps_duplicates = keeps_duplicates
        self._hashes, self._lock = np.empty(0, np.uint64), threading.Lock()

    def add(self, hashes: np.ndarray) -> None:
        if len(smallest := self._hashes) == ID_SAMPLE_SIZE:
            is_small: np.ndarray = hashes <= smallest[-1]
            hashes = hashes[is_small]
        with self._lock:
            self._hashes = self._merge([self._hashes, hashes])

    def allgather(self, partitioner: RankPartitioner) -> np.ndarray:
        """Return the sorted sample of all ranks."""
        return self._merge(partitioner.allgather(self._hashes, "id hashes"))

    def _merge(self, parts: list[np.ndarray]) -> np.ndarray:
        hashes = np.sort(np.concatenate(parts))
        if not self._keeps_duplicates and len(hashes):
            is_first = np.ones(len(hashes), bool)
            is_first[1:] = hashes[1:] != hashes[:-1]
            hashes = hashes[is_first]
        return hashes[:ID_SAMPLE_SIZE].copy()


class IntegerIdDetector:
    """Tests whether a numeric column holds distinct integers."""

    def __init__(self) -> None:
        self._has_fractions = False
        self._sample = _HashSample(keeps_duplicates=True)

    def add(self, values: np.ndarray, missing_mask: np.ndarray | None) -> None:
        values = values if missing_mask is None else values[~missing_mask]
        if values.dtype.kind == "f":  # pandas stores integers with missing values as floats.
            values = values[~np.isnan(values)]
            if not ((values == np.floor(values)) & (abs(values) < 2.0**63)).all():
                self._has_fractions = True
                return
        # Multiplication by an odd constant is a bijection, so equal hashes mean equal values.
        self._sample.add(values.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))

    def allreduce_evidence(self, partitioner: RankPartitioner) -> str | None:
        """Return why the column is an identifier, or None if it is not."""
        hashes = self._sample.allgather(partitioner)
        has_fractions = partitioner.allreduce_any(self._has_fractions, "fractional ids")
        if has_fractions or len(hashes) < 2 or (hashes[1:] == hashes[:-1]).any():
            return None
        return "it is named like an id and holds distinct integers"


class TextIdDetector:
    """Tests whether a text column is nearly unique, without a dictionary of all its values."""

    def __init__(self, resources: Resources) -> None:
        self._row_counts: list[int] = []
        self._sample = _HashSample(keeps_duplicates=False)
        #: The dictionary size from which blocks are to be hashed instead of encoded.
        self.max_category_count = max(ID_SAMPLE_SIZE, resources.memory // _BYTES_PER_CATEGORY)

    def add_codes(self, codes: np.ndarray) -> None:
        """Count an encoded block, in which 0 stands for a missing value."""
        self._row_counts.append(int(np.count_nonzero(codes)))

    def add_text(self, text: pa.Array) -> None:
        """Count a block that is not encoded."""
        self._row_counts.append(self.add_hashes(text))

    def allreduce_evidence(self, partitioner: RankPartitioner, categories: pa.Array) -> str | None:
        """Return why the column is an identifier, or None. `categories` are the encoded values."""
        if not is_text_type(categories.type) or len(categories) < MIN_TEXT_ID_COUNT:
            return None
        row_count = partitioner.allreduce_sum(sum(self._row_counts), "id row counts")
        self.add_hashes(categories)
        hashes = self._sample.allgather(partitioner)
        value_count, qualifier = max(len(categories), len(hashes)), ""
        if len(hashes) == ID_SAMPLE_SIZE:
            value_count = min(ID_SAMPLE_SIZE * _TEXT_HASH_COUNT // int(hashes[-1]), row_count)
            qualifier = "about "
        if 2 * value_count <= row_count:
            return None
        return f"it has {qualifier}{value_count:,} different texts in {row_count:,} rows"

    def add_hashes(self, text: pa.Array) -> int:
        """Add the values that are not missing, and return their count."""
        offsets, data = to_ragged(cast_to_text(text, fill_nulls=True))
        hashes = _vocabulary.hash_to_buckets(offsets.astype(np.int64), data, _TEXT_HASH_COUNT)
        has_text: np.ndarray = np.diff(offsets) > 0
        hashes = hashes[has_text]
        self._sample.add(hashes.astype(np.uint64))
        return len(hashes)
