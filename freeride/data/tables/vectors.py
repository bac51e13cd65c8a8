"""Reads a column of equal-length vectors as several columns of a matrix."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import get_null_mask, to_numpy
from freeride.chunks import Column
from freeride.data.arrow_types import is_list_type, is_numeric_type
from freeride.data.inference.table_sample import TableSample
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch
from freeride.data.request import Request
from freeride.data.tables.value_reader import ValueBlock
from freeride.errors import InputError


def get_vector_length(table: TableSample, index: int) -> int:
    """Return the length of the first vector in column `index`, or 0 if it holds no vectors."""
    if not _is_vector_type(table.get_type(index)):
        return 0
    return next((len(vector) for vector in table.get_first_values(index) if vector), 0)


def get_element_name(name: str, element: int) -> str:
    return f"{name}[{element}]"


class VectorReader:
    """Reads the selected elements of the vectors in column `index`."""

    source_type = pa.null()

    def __init__(
        self, request: Request, table: TableSample, index: int, elements: Sequence[int]
    ) -> None:
        self.index, self.name = index, table.names.all[index]
        self.elements, self._length = list(elements), get_vector_length(table, index)
        self._missing_values = cells.parse_numbers(request.missing_markers)
        is_float32 = table.get_type(index).value_type in (pa.float16(), pa.float32())
        self._dtype = np.dtype(np.float32 if is_float32 else np.float64)

    def build_columns(self) -> list[Column]:
        names = (get_element_name(self.name, element) for element in self.elements)
        return [Column(name, "number", self._dtype.name) for name in names]

    def read(self, batch: Batch) -> ValueBlock:
        """Return a float array of rows by elements, with NaN for a missing element."""
        vectors, subject = batch.columns[self.index], f"column {quote(self.name)}"
        if not _is_vector_type(vectors.type):
            raise InputError(f"{batch.locate_row(0)}: {subject} holds {vectors.type}, not vectors.")
        lengths = to_numpy(pc.list_value_length(vectors))
        lengths = np.where(to_numpy(vectors.is_valid()), lengths, 0)
        is_invalid = lengths != self._length
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(
                f"{batch.locate_row(row)}: the vector in {subject} has length {lengths[row]}, "
                f"but the first has length {self._length}."
            )
        elements = vectors.flatten()
        values = to_numpy(elements).astype(self._dtype)
        values[np.isin(values, self._missing_values)] = np.nan
        if (missing_mask := get_null_mask(elements)) is not None:
            values[missing_mask] = np.nan
        return ValueBlock(values.reshape(batch.row_count, self._length).take(self.elements, 1))


def _is_vector_type(data_type: pa.DataType) -> bool:
    return is_list_type(data_type) and is_numeric_type(data_type.value_type)
