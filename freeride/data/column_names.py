"""Finds the columns that options and models name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from freeride.data.diagnostics import Diagnostics
from freeride.data.messages import format_list, quote
from freeride.data.request import Request
from freeride.errors import InputError, suggestion
from freeride.wording import counted


def normalize_column_name(name: str) -> str:
    """Return a key that ignores case, Unicode composition, and spaces versus underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def create_positional_names(column_count: int) -> list[str]:
    return [str(number) for number in range(1, column_count + 1)]


def get_requested_keys(request: Request) -> set[str]:
    """Return the normalized names of the columns that the user or the model names."""
    return set(map(normalize_column_name, request.requested_names))


def check_column_count(expected_names: Sequence[str], column_count: int) -> None:
    if len(expected_names) != column_count:
        raise InputError(
            f"The input has {counted(column_count, 'column')} without names, "
            f"but it needs {len(expected_names)}: {format_list(expected_names)}."
        )


class ColumnNames:
    """The names of the columns of the input called `source`. Without a header: 1, 2, ..."""

    def __init__(self, source: str, header: Sequence[str] | None, column_count: int) -> None:
        self.source, self.has_header = source, header is not None
        self.all = create_positional_names(column_count) if header is None else list(header)

    @cached_property
    def _indexes_by_name(self) -> dict[str, list[int]]:
        return _group_indexes(self.all)

    @cached_property
    def _indexes_by_key(self) -> dict[str, list[int]]:
        return _group_indexes(map(normalize_column_name, self.all))

    def __contains__(self, name: str) -> bool:
        return name in self._indexes_by_name or normalize_column_name(name) in self._indexes_by_key

    def find(self, name: str, by_number: bool = True) -> int:
        """Return the index of the column `name`. With `by_number`, it may be a position from 1."""
        indexes = self._indexes_by_name.get(name)
        indexes = indexes or self._indexes_by_key.get(normalize_column_name(name), [])
        if len(indexes) > 1:
            raise InputError(f"{self.source} has {len(indexes)} columns called {quote(name)}.")
        if indexes:
            return indexes[0]
        if by_number and name.isdecimal() and 0 < int(name) <= len(self.all):
            return int(name) - 1
        hint = f"Its columns are {format_list(self.all, 20)}.{suggestion(name, self.all[:1000])}"
        if not self.has_header:
            hint = f"It has no header, so its columns are called 1 to {len(self.all)}."
        raise InputError(f"{self.source} has no column {quote(name)}. {hint}")

    def find_all(self, request: Request, names: Iterable[str]) -> set[int]:
        """Return the indexes of `names`. New rows for a model may lack some of those columns."""
        is_required = request.expects is None
        return {self.find(name) for name in names if is_required or name in self}

    def select_columns(
        self, request: Request, diagnostics: Diagnostics, label_index: int | None = None
    ) -> list[int]:
        """Return the indexes of the named columns that the options select, except the label."""
        excluded = {*self.find_all(request, request.options.ignore), label_index}
        indexes = [index for index in range(len(self.all)) if index not in excluded]
        if request.options.columns:
            selected = self.find_all(request, request.options.columns)
            indexes = [index for index in indexes if index in selected]
        named = [index for index in indexes if self.all[index]]
        unnamed_count = len(indexes) - len(named)
        diagnostics.add_counted_remark("skipped {} column| without a name", unnamed_count)
        for index in named:
            self.find(self.all[index])  # Raises for a duplicate name.
        return named


def _group_indexes(names: Iterable[str]) -> dict[str, list[int]]:
    indexes: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indexes.setdefault(name, []).append(index)
    return indexes
