"""Keeps the dictionary of one column within the memory budget."""

import math

import numpy as np

from freeride.data.arrow_types import Ragged
from freeride.data.context import ReadContext
from freeride.data.kernels import _codes, _vocabulary
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.errors import ResourceError
from freeride.resources import MEMORY_HEADROOM_BYTES, Resources

#: Peak memory is at most `BYTES_PER_LABEL` for each label and `_TEXT_COPY_COUNT` times their text.
BYTES_PER_LABEL, _TEXT_COPY_COUNT = 128, 5
#: One label in this many, chosen by its hash, is sampled to estimate the size of the dictionary.
_SAMPLING_INTERVAL = 256
#: Covers the sampling error in the suggested budget.
_SAFETY_FACTOR = 1.2


class DictionaryBudget:
    """Tracks a dictionary's size. Once it is full, only a sample of further labels is kept."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._max_bytes = resources, resources.ceiling
        self._label_count = self._text_bytes = 0
        self._sample = Vocabulary()

    @property
    def is_full(self) -> bool:
        return _estimate_memory(self._label_count, self._text_bytes) > self._max_bytes

    def record_size(self, label_count: int, added_text_bytes: int) -> None:
        self._label_count, self._text_bytes = label_count, self._text_bytes + added_text_bytes

    def sample(self, labels: Ragged) -> None:
        is_sampled = _vocabulary.hash_to_buckets(*labels, _SAMPLING_INTERVAL) == 0
        self._sample.add(*_codes.gather_rows(*labels, np.flatnonzero(is_sampled)))

    def allreduce_error(
        self, context: ReadContext, vocabulary: Vocabulary, subject: str, noun: str
    ) -> ResourceError | None:
        """Return an error if the union of all ranks' `vocabulary` and samples would not fit."""
        partitioner, resources = context.partitioner, self._resources
        parts = partitioner.allgather((self._label_count, self._text_bytes), "dictionary sizes")
        label_counts, text_sizes = zip(*parts, strict=True)
        if _estimate_memory(sum(label_counts), sum(text_sizes)) <= self._max_bytes:
            return None
        self.sample(vocabulary.get_labels(1))
        sample = Vocabulary()
        for labels in partitioner.allgather(self._sample.get_labels(), "dictionary samples"):
            sample.add(*labels)
        # A small sample can underestimate, but no rank has more labels than the whole input.
        count = max(_SAMPLING_INTERVAL * len(sample), *label_counts)
        text_bytes = max(_SAMPLING_INTERVAL * len(sample.get_labels()[1]), *text_sizes)
        if (required_bytes := _estimate_memory(count, text_bytes)) <= self._max_bytes:
            return None
        # Only a fraction of the budget counts for `ceiling`.
        memory = _SAFETY_FACTOR * required_bytes - MEMORY_HEADROOM_BYTES
        budget = memory * resources.budget / resources.memory
        option = context.request.format_option("memory", f"{math.ceil(budget / 1e6)}MB")
        return ResourceError(
            f"{subject} has about {count:,} distinct {noun}, which need "
            f"{required_bytes / 1e6:,.0f} MB on each rank. Use {option}, or leave out any column "
            "of ids."
        )


def _estimate_memory(label_count: int, text_bytes: int) -> int:
    return BYTES_PER_LABEL * label_count + _TEXT_COPY_COUNT * text_bytes
