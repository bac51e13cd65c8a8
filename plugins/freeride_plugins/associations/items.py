"""Matches the item names that a user gives to the labels of the data."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects, from_strings
from freeride.errors import suggestion
from freeride.wording import clipped, visible
lazy from freeride import CategoryMatcher

MAX_EXAMPLES, _MAX_EXAMPLE_LENGTH = 5, 60


class ItemLookup:
    """Finds items by their text, since a command line says "7" for the item 7."""

    def __init__(self, labels: pa.Array) -> None:
        self._labels = labels
        self.codes_by_text = {str(label): code for code, label in enumerate(labels.to_pylist())}

    def find_codes(self, names: Sequence[Any]) -> np.ndarray:
        """Return the int32 index in the labels of each of `names`, or -1."""
        codes = np.array([self.codes_by_text.get(str(name), -1) for name in names], np.int32)
        unmatched = np.flatnonzero(codes < 0)
        if len(unmatched):
            codes[unmatched] = self._matcher.match(
                _to_array([names[i] for i in unmatched.tolist()])
            )
        return codes

    @cached_property
    def _matcher(self) -> CategoryMatcher:
        """Matches other spellings, such as 7.0, or text that is not trimmed and normalized."""
        return CategoryMatcher(self._labels)


def _to_array(names: list[Any]) -> pa.Array:
    """Integers keep their type, because the number 2134 matches "02134" but its text does not."""
    if all(type(name) is int and abs(name) < 1 << 63 for name in names):
        return from_objects(names)
    return from_strings([str(name).encode(errors="replace").decode() for name in names])


def are_integers(texts: Iterable[str]) -> bool:
    """Whether all `texts` convert to int64 and back, so that 10 may sort after 9."""
    return all(text.isdecimal() and len(text) < 19 and str(int(text)) == text for text in texts)


def format_examples(items: Sequence[Any]) -> str:
    """List the first few of `items` for a message."""
    names = [clipped(repr(item), _MAX_EXAMPLE_LENGTH) for item in items[:MAX_EXAMPLES]]
    return ", ".join(names) + (", ..." if len(items) > len(names) else "")


def find_items(labels: pa.Array, names: Sequence[Any]) -> tuple[list[int], list[str]]:
    """Return the ascending indexes of `names` in `labels`, and a note for each unknown name."""
    if not names:
        return [], []
    lookup = ItemLookup(labels)
    codes = dict(zip(names, lookup.find_codes(names).tolist(), strict=True))
    notes = [
        visible(f"There is no item {name!r}.{suggestion(str(name), lookup.codes_by_text)}")
        for name, code in codes.items()
        if code < 0
    ]
    return sorted({code for code in codes.values() if code >= 0}), notes
