"""What type and layout inference see of a source with columns."""

from abc import ABC, abstractmethod
from typing import Any

import pyarrow as pa

from freeride.data.column_names import ColumnNames


class TableSample(ABC):
    """The names, types and first values of the columns. They are the same on every rank."""

    names: ColumnNames
    #: Whether cells are text without a declared type.
    is_untyped = False
    #: Whether the source is a text format, whose labels need `cells.normalize_text`.
    is_from_text = False
    #: For delimited text: the delimiter, and the line number of the header if there is one.
    delimiter = ""
    header_line_number: int | None = None

    @abstractmethod
    def get_type(self, index: int) -> pa.DataType:
        """Return the declared type of the column `index`."""

    @abstractmethod
    def get_first_values(self, index: int) -> list[Any]:
        """Return the first values of the column `index`, as Python objects."""
