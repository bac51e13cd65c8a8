"""The columns of a sparse input, which may be too many for an object each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from freeride.chunks import Column
from freeride.data.request import COLUMN_OPTIONS, Request
from freeride.errors import InputError

#: `Sparse.indices` is int32.
MAX_SPARSE_COLUMNS = 2**31 - 1


@dataclass(frozen=True)
class NumberedColumns(Sequence[Column]):
    """Numeric columns that are named by consecutive numbers, and created on access."""

    numbers: range
    dtype: str

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return NumberedColumns(self.numbers[index], self.dtype)
        return Column(str(self.numbers[index]), "number", self.dtype)


def create_columns(column_count: int, dtype: str, first_number: int = 1) -> tuple[Column, ...]:
    """Return a sequence that stands in for the tuple of `Data.columns`."""
    if not 0 < column_count <= MAX_SPARSE_COLUMNS:
        raise InputError(
            f"The input has {column_count:,} columns; it may have 1 to {MAX_SPARSE_COLUMNS:,}."
        )
    numbers = range(first_number, first_number + column_count)
    return cast("tuple[Column, ...]", NumberedColumns(numbers, dtype))


def reject_column_options(request: Request, subject: str) -> None:
    """Reject the options that select columns, except `categorical` for the label."""
    request.reject_options([name for name in COLUMN_OPTIONS if name != "categorical"], subject)
    if request.label is None:
        request.reject_options(["categorical"], subject)
    if request.weight_name is not None:
        raise InputError(f"The weights of {subject} must be an array, not a column.")
