"""The frequent items and constraints of one pattern-growth search."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from freeride_plugins.associations import Search

_NO_ITEMS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class ConditionalDatabase:
    """Describes the baskets that contain `prefix`: all baskets if it is empty.

    Codes number the frequent items by descending count, except that excluded items come last.
    """

    #: int32: the code of each item of the baskets, or -1.
    code_of: np.ndarray
    #: int64: the exact count of each code.
    counts: np.ndarray
    #: int32: the item to report to the sink for each code.
    items: np.ndarray
    #: The codes below this may be in a result.
    allowed_count: int
    basket_count: int
    min_count: int
    min_length: int
    max_length: int
    target: Literal["frequent", "closed", "maximal"] = "frequent"
    #: The mean number of pairs in a basket, relative to independent items. For estimates only.
    length_dispersion: float = 1.0
    prefix: np.ndarray = field(default_factory=lambda: _NO_ITEMS)
    #: The perfect extensions of `prefix`: other items that are in all these baskets.
    perfect: np.ndarray = field(default_factory=lambda: _NO_ITEMS)

    @classmethod
    def from_search(cls, search: Search) -> Self:
        items = np.argsort(search.forbidden, kind="stable").astype(np.int32)
        return cls(
            _recode_items(search.code_of, items, len(items)),
            search.counts[items],
            items,
            len(items) - int(np.count_nonzero(search.forbidden)),
            search.data.rows,
            search.min_count,
            search.min_length,
            search.max_length,
            search.target,
        )

    def select_codes(self, codes: np.ndarray, counts: np.ndarray) -> Self:
        """Return the database of only `codes`, renumbered in that order and with new `counts`."""
        code_of = _recode_items(self.code_of, codes, self.code_count)
        return replace(self, code_of=code_of, counts=counts, items=self.items[codes])

    def sort_by_count(self) -> Self:
        """Return the database with its allowed codes in descending order of count."""
        codes, allowed = np.arange(self.code_count), slice(self.allowed_count)
        codes[allowed] = np.lexsort((self.items[allowed], -self.counts[allowed]))
        return self.select_codes(codes, self.counts[codes])

    @property
    def code_count(self) -> int:
        return len(self.counts)

    @cached_property
    def source_items(self) -> np.ndarray:
        """The inverse of `code_of`."""
        items = np.flatnonzero(self.code_of >= 0)
        return items[np.argsort(self.code_of[items])]

    @property
    def needs_full_paths(self) -> bool:
        """An itemset is closed or maximal only if no item extends it, not even a later one."""
        return self.target != "frequent"

    @cached_property
    def cumulative_counts(self) -> np.ndarray:
        """Element i is the sum of `counts[:i]`, as a float."""
        totals = np.zeros(self.code_count + 1)
        np.cumsum(self.counts, out=totals[1:])
        return totals

    @property
    def occurrence_count(self) -> float:
        return self.cumulative_counts[-1]


def _recode_items(code_of: np.ndarray, selected: np.ndarray, code_count: int) -> np.ndarray:
    """Replace each code of `code_of` by its index in `selected`, or by -1."""
    new_codes = np.full(code_count + 1, -1, np.int32)  # The extra element maps -1 to itself.
    new_codes[selected] = np.arange(len(selected))
    return new_codes[code_of]
