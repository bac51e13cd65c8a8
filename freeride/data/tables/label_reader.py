"""Reads the label column of a table as classes or as numbers."""

import numpy as np
import pyarrow as pa

from freeride.chunks import Column
from freeride.data.context import ReadContext
from freeride.data.inference import column_types
from freeride.data.messages import quote
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.request import Request
from freeride.data.tables import labels
from freeride.data.tables.category_reader import CategoryReader
from freeride.data.tables.numbers import NumberReader
from freeride.errors import InputError

#: The provisional class codes and the numbers of one block. At least one is not None.
type LabelBlock = tuple[np.ndarray | None, np.ndarray | None]


def is_numeric_label(request: Request, table: BatchReader, index: int) -> bool:
    """Return whether `request`, or the first rows under `auto`, make the column `index` numbers."""
    if request.label_type != "auto":
        return request.label_type == "number"
    values: list[object] = [value for value in table.get_first_values(index) if value is not None]
    if table.is_untyped:
        values = [*column_types.get_text_sample(request, table, index)]
    return labels.has_fraction(labels.convert_to_numbers(values, table.is_untyped))


class LabelReader:
    """Reads the column `index` for one scan. `is_categorical`: the user declared classes."""

    def __init__(
        self,
        context: ReadContext,
        table: BatchReader,
        index: int,
        *,
        is_numeric: bool,
        is_categorical: bool,
    ) -> None:
        self._context, self._table, self._is_categorical = context, table, is_categorical
        self.index, self.name = index, table.names.all[index]
        self._classes = None if is_numeric else CategoryReader(context, table, index, False)
        # A late fraction may turn classes into numbers, and a stream allows no second scan.
        data_type = table.get_type(index)
        reads_both = (
            context.request.label_type == "auto"
            and not (table.can_reread or table.is_from_text)
            and (pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))
            and not is_categorical
        )
        self._numbers = None
        self.source_type = CategoryReader.source_type
        if is_numeric or reads_both:
            self._numbers = NumberReader(
                context.request, context.diagnostics, table, index, "label"
            )
            self.source_type = self._numbers.source_type

    def read(self, batch: Batch) -> LabelBlock:
        codes = self._classes.encoder.encode(batch.columns[self.index]) if self._classes else None
        if codes is not None and not codes.all():
            location = batch.locate_row(int(codes.argmin()))
            raise InputError(f"{location}: the label {quote(self.name)} is missing.")
        return codes, self._numbers.read(batch) if self._numbers else None

    def allgather_column(self, row_count: int) -> Column | None:
        """Return the label, or None if another scan must read it as numbers."""
        request, table = self._context.request, self._table
        if self._classes is None:
            return labels.create_numeric_label(self.name)
        categories = self._classes.encoder.allgather_categories(parses_integers=True)
        label = Column(self.name, "category", "int32", categories)
        if self._is_categorical:
            return label
        if not labels.are_classes(request, label, row_count, is_text=table.is_untyped):
            self._classes = None
            return labels.create_numeric_label(self.name) if self._numbers else None
        if table.is_from_text and categories.type == pa.string():
            labels.check_class_spellings(request, table.names.source, label)
        return label

    def finalize(self, block: LabelBlock) -> np.ndarray | None:
        codes, numbers = block
        if self._classes is None or codes is None:
            return numbers
        return self._classes.encoder.finalize_codes(codes)
