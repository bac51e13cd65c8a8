"""Builds table and matrix chunks from the batches of a `BatchReader`."""

from dataclasses import dataclass, replace
from itertools import chain, filterfalse, groupby
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.chunks import Chunk, Column, Matrix, Table
from freeride.data.arrow_types import is_date_type, is_numeric_type
from freeride.data.blocks.block_set import BlockSet, scan_blocks
from freeride.data.context import ReadContext
from freeride.data.inference import column_types
from freeride.data.kernels import _checks
from freeride.data.messages import format_list, quote
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.tables.assembly import create_table_data
from freeride.data.tables.category_reader import CategoryReader
from freeride.data.tables.identifiers import IntegerIdDetector, TextIdDetector, is_id_name
from freeride.data.tables.label_reader import LabelBlock, LabelReader, is_numeric_label
from freeride.data.tables.labels import get_label_name, reject_categorical_option
from freeride.data.tables.numbers import NumberReader, allreduce_weight_check
from freeride.data.tables.selection import select_features
from freeride.data.tables.value_reader import ValueBlock, ValueReader, select_decimal_mark
from freeride.data.tables.vectors import VectorReader
from freeride.dataset import Data
from freeride.errors import InputError, UsageError

type _ColumnReader = ValueReader | CategoryReader | VectorReader

#: The note explains a categorical column of which at least this fraction is numbers.
_MIN_NUMERIC_FRACTION = 0.25


@dataclass
class TableBlock:
    """A parsed block, before its types and codes are final."""

    row_count: int
    #: What each column reader returned or, for a matrix, one array of rows by features.
    columns: list[Any]
    labels: LabelBlock | None
    weights: np.ndarray | None

    def __len__(self) -> int:
        return self.row_count


def read_table(context: ReadContext, reader: BatchReader) -> Data:
    """Collective."""
    table = TableReader(context, reader)
    blocks = table.scan()
    data = create_table_data(context, blocks, table.finalize, table.columns, table.label)
    data._has_dropped_ids = table.has_dropped_ids
    return data


class TableReader:
    """`scan` determines the columns. `finalize` then converts any block to a chunk.

    Blocks that are read again refer to this object. If it kept them, that cycle would hold the
    whole table in memory after the run.
    """

    def __init__(self, context: ReadContext, reader: BatchReader) -> None:
        self._context, self._reader, self._request = context, reader, context.request
        self._diagnostics = context.diagnostics
        self._is_matrix = context.request.kind == "matrix"
        request = context.request
        self._label_index, self._weight_index = (
            None if name is None else reader.names.find(name)
            for name in (request.label_name, request.weight_name)
        )
        if request.weight_name is not None:
            request = request.replace_options(ignore=(*request.options.ignore, request.weight_name))
        self._features = select_features(request, self._diagnostics, reader, self._label_index)
        self._categorical_indexes = self._find_categorical_indexes()
        self._check_numeric_roles()
        self._is_label_numeric = self._has_numeric_label()
        #: The types that override inference from the first rows, by column index.
        self._type_overrides = dict.fromkeys(self._categorical_indexes, pa.string())
        #: The columns whose override is not to be revised.
        self._final_indexes = set(self._categorical_indexes)
        self._stray_zero_indexes: set[int] = set()
        #: The text columns that exceeded the limit of their id detector, but hold no ids.
        self._large_category_indexes: set[int] = set()
        #: The categorical columns that were dropped, and need no encoding when read again.
        self._dropped_indexes: set[int] = set()

    def scan(self) -> BlockSet[TableBlock]:
        """Parse all blocks, and set `columns` and `label`. Collective."""
        if self._is_matrix and not self._features:
            raise InputError(f"{self._reader.names.source} has no columns of numbers.")
        self._select_decimal_mark()
        # A column may show its type after any number of rows, and then the scan starts again:
        # among text, numbers are categories too, as they were written.
        while True:
            self._create_column_readers()
            blocks = self._scan_blocks()
            roll_back = self._diagnostics.create_rollback()
            if self._allgather_schema() and self._allgather_label(blocks):
                break
            del blocks
            roll_back()
        self._check_options_apply()
        if self._weight_reader:
            partitioner = self._context.partitioner
            if blocks.allgather_starts(partitioner).row_count:
                allreduce_weight_check(partitioner, self._weight_reader.has_positive_value)
            self._diagnostics.add_remark(f"weighted rows by {quote(self._weight_reader.name)}")
        return blocks

    def _check_numeric_roles(self) -> None:
        request, names = self._request, self._reader.names.all
        if self._weight_index is not None:
            if self._weight_index == self._label_index:
                name = quote(names[self._weight_index])
                raise UsageError(f"The column {name} cannot be both the label and the weight.")
            if self._weight_index in self._categorical_indexes:
                reject_categorical_option(request, names[self._weight_index], "weight")
        if request.label_type == "number" and self._label_index in self._categorical_indexes:
            reject_categorical_option(request, names[self._label_index], "label")

    def _has_numeric_label(self) -> bool:
        index = self._label_index
        if index is None:
            return False
        if self._request.label_type == "auto" and self._is_declared_categorical(index):
            return False
        return is_numeric_label(self._request, self._reader, index)

    def _find_categorical_indexes(self) -> set[int]:
        request, names = self._request, self._reader.names
        selected = list(request.options.categorical)
        if request.keeps_spelling and self._reader.is_untyped:
            selected += request.options.columns
        if request.label is not None and self._label_index is None:
            # The option may name a label that is given as values, and so is no column.
            label_name = get_label_name(request.label)
            selected = [name for name in selected if name != label_name or name in names]
        return names.find_all(request, selected)

    def _select_decimal_mark(self) -> None:
        features = {
            feature.index: feature.expected
            for feature in self._features
            if feature.index is not None and feature.index not in self._categorical_indexes
        }
        expected = [(index, column) for index, column in features.items() if column]
        if not self._request.options.decimal:
            mark = column_types.find_stored_decimal_mark(self._request, self._reader, expected)
            if mark:
                self._request = self._request.replace_options(decimal=mark)
        others = [self._weight_index, self._label_index if self._is_label_numeric else None]
        indexes = [*features, *(index for index in others if index is not None)]
        select_decimal_mark(self._request, self._diagnostics, self._reader, indexes)

    def _create_column_readers(self) -> None:
        """Create a reader for each feature, or for consecutive elements of one vector."""
        request, reader = self._request, self._reader
        self._column_readers: list[_ColumnReader | None] = []
        for index, group in groupby(self._features, lambda feature: feature.index):
            features = list(group)
            elements = [feature.element for feature in features if feature.element is not None]
            if index is None:
                self._column_readers += [None] * len(features)
            elif elements:
                self._column_readers.append(VectorReader(request, reader, index, elements))
            else:
                self._column_readers += [self._create_reader(index, f.expected) for f in features]
        self._label_reader: LabelReader | None = None
        self._weight_reader: NumberReader | None = None
        if self._label_index is not None:
            self._label_reader = LabelReader(
                replace(self._context, request=request),
                reader,
                self._label_index,
                is_numeric=self._is_label_numeric,
                is_categorical=self._is_declared_categorical(self._label_index),
            )
        if self._weight_index is not None:
            self._weight_reader = NumberReader(
                request, self._diagnostics, reader, self._weight_index, "weight"
            )
        if request.skips_ids and request.expects is None and not request.options.columns:
            self._attach_id_detectors()

    def _create_reader(self, index: int, expected: Column | None) -> _ColumnReader:
        request, reader = self._request, self._reader
        allows_categories = expected is None and not self._is_matrix
        if expected and expected.kind == "category":
            return CategoryReader(self._context, reader, index)
        data_type = self._type_overrides.get(index)
        data_type = data_type or column_types.infer_type(request, reader, index, allows_categories)
        if allows_categories and data_type == pa.string():
            return CategoryReader(self._context, reader, index)
        if expected and expected.kind == "date":
            data_type = data_type if is_date_type(data_type) else pa.date32()
        elif expected and (is_date_type(data_type) or data_type == pa.string()):
            data_type = column_types.infer_numeric_type(request, reader, index)
        elif expected is None and self._is_matrix and not is_numeric_type(data_type):
            self._require_booleans(index)
            data_type = pa.float64()
        return ValueReader(
            request,
            self._diagnostics,
            reader,
            index,
            data_type,
            allows_categories,
            expected=expected,
            allows_leading_zeros=index in self._stray_zero_indexes,
        )

    def _require_booleans(self, index: int) -> None:
        """Reject a non-numeric column of a matrix, unless its text is true and false."""
        reader = self._reader
        sample = column_types.get_text_sample(self._request, reader, index)
        if not sample or not all(map(cells.is_boolean, sample)):
            name = reader.names.all[index]
            values = format_list(dict.fromkeys(map(str, reader.get_first_values(index))), 3)
            raise InputError(
                f"{reader.names.source}: column {quote(name)} holds "
                f"{values or reader.get_type(index)}, but the plugin reads only numbers. "
                f"Leave it out with {self._request.format_option('ignore', [name])}."
            )

    def _attach_id_detectors(self) -> None:
        # A stream cannot be read again if blocks were skipped and the column then holds no ids.
        can_restart = self._reader.can_reread or self._reader.is_from_text
        for reader in self._column_readers:
            if isinstance(reader, ValueReader):
                if is_id_name(reader.name) and is_numeric_type(reader.data_type):
                    reader.id_detector = IntegerIdDetector()
            elif isinstance(reader, CategoryReader) and not reader.is_ordered:
                reader.id_detector = TextIdDetector(self._context.resources)
                is_known_large = reader.index in self._large_category_indexes
                reader.can_skip_blocks = can_restart and not is_known_large

    def _get_readers[R](self, reader_type: type[R]) -> list[R]:
        return [reader for reader in self._column_readers if isinstance(reader, reader_type)]

    def _allgather_schema(self) -> bool:
        """Set `columns` from the scans of all ranks. Return False if another scan is needed."""
        partitioner = self._context.partitioner
        value_readers = self._get_readers(ValueReader)
        local_types = [
            (each.index, alias) for each in value_readers for alias in each.revised_types
        ]
        if types := sorted(chain.from_iterable(partitioner.allgather(local_types, "column types"))):
            self._type_overrides.update((index, pa.type_for_alias(alias)) for index, alias in types)
            return False
        columns = self._allgather_columns()
        local_indexes = [r.index for r in self._get_readers(CategoryReader) if r.has_skipped_blocks]
        skipped_indexes = set[int]().union(*partitioner.allgather(local_indexes, "skipped blocks"))
        if self._revise_category_types(columns, skipped_indexes):
            return False
        id_positions = self._allreduce_id_positions(columns)
        dropped_indexes = {self._features[position].index for position in id_positions}
        if large_indexes := {index for index in skipped_indexes if index not in dropped_indexes}:
            self._large_category_indexes |= large_indexes
            return False
        for reader in self._get_readers(CategoryReader):
            if reader.index in dropped_indexes:
                self._dropped_indexes.add(reader.index)
            elif reader.memory_error:
                raise reader.memory_error
        self.has_dropped_ids = bool(id_positions)
        self._kept_positions = [each for each in range(len(columns)) if each not in id_positions]
        self.columns = tuple(columns[position] for position in self._kept_positions)
        if self._is_matrix:
            self._unify_matrix_dtype([column.name for column in columns])
        return True

    def _allgather_columns(self) -> list[Column]:
        """Return a column for each feature."""
        local_types = {
            r.index: (r.block_types, r.block_formats) for r in self._get_readers(ValueReader)
        }
        parts = self._context.partitioner.allgather(local_types, "block types")
        columns: list[Column] = []
        for reader in self._column_readers:
            expected = self._features[len(columns)].expected
            if isinstance(reader, ValueReader):
                types, formats = zip(*(part[reader.index] for part in parts), strict=True)
                columns.append(reader.build_column(set().union(*types), set().union(*formats)))
            elif isinstance(reader, CategoryReader):
                columns.append(reader.allgather_column(expected))
            elif isinstance(reader, VectorReader):
                for column in reader.build_columns():
                    expected = self._features[len(columns)].expected
                    columns.append(replace(expected or column, dtype=column.dtype))
            elif expected:
                columns.append(expected)
        if self._request.expects is None and (markers := self._request.missing_markers):
            return [replace(column, missing=markers) for column in columns]
        return columns

    def _revise_category_types(self, columns: list[Column], skipped_indexes: set[int]) -> bool:
        """Return whether some categories are numbers, dates or times, and override their types."""
        request, table = self._request, self._reader
        if self._is_matrix or request.expects is not None:
            return False
        types = {}
        for reader, column in zip(self._column_readers, columns, strict=True):
            if not isinstance(reader, CategoryReader) or reader.index in self._final_indexes:
                continue
            index, categories = reader.index, column.categories
            is_complete = index not in skipped_indexes and not reader.memory_error
            data_type = column_types.infer_type_from_categories(request, table, index, categories)
            if data_type is not None:
                types[index] = data_type
            elif table.is_untyped and column_types.are_numbers_with_stray_zeros(
                request, categories, is_complete
            ):
                types[index] = pa.int64()
                self._stray_zero_indexes.add(index)
        self._type_overrides.update(types)
        self._final_indexes.update(types)
        return bool(types)

    def _allreduce_id_positions(self, columns: list[Column]) -> set[int]:
        """Return the positions in `columns` that hold ids, and warn about each."""
        request, partitioner = self._request, self._context.partitioner
        id_positions, position = set(), 0
        for reader in self._column_readers:
            column, evidence = columns[position], None
            if isinstance(reader, ValueReader) and reader.id_detector:
                evidence = reader.id_detector.allreduce_evidence(partitioner)
            elif isinstance(reader, CategoryReader):
                if reader.id_detector:
                    evidence = reader.id_detector.allreduce_evidence(partitioner, column.categories)
                if not evidence and request.expects is None:
                    self._report_numeric_categories(reader.index, column.name, column.categories)
            if evidence:
                id_positions.add(position)
                option = "--columns" if request.command else "the option columns"
                self._diagnostics.add_warning(
                    f"Left out the column {quote(column.name)}: {evidence}. To keep it, name all "
                    f"feature columns with {option}."
                )
            position += len(reader.elements) if isinstance(reader, VectorReader) else 1
        return id_positions

    def _unify_matrix_dtype(self, names: list[str]) -> None:
        if not self.columns:
            raise InputError(
                f"{self._reader.names.source} has only id columns. To use them as features, add "
                f"{self._request.format_option('columns', names)}."
            )
        dtype = (
            "float32" if all(column.dtype == "float32" for column in self.columns) else "float64"
        )
        self.columns = tuple(replace(column, dtype=dtype) for column in self.columns)

    def _is_declared_categorical(self, index: int) -> bool:
        is_dictionary = pa.types.is_dictionary(self._reader.get_type(index))
        return is_dictionary or index in self._categorical_indexes

    def _allgather_label(self, blocks: BlockSet[TableBlock]) -> bool:
        """Set `label`. Return False if another scan is needed."""
        self.label: Column | None = None
        if self._label_reader is None:
            return True
        row_count = blocks.allgather_starts(self._context.partitioner).row_count
        self.label = self._label_reader.allgather_column(row_count)
        if self.label is None:
            self._is_label_numeric = True
            self._dropped_indexes.clear()
        return self.label is not None

    def _check_options_apply(self) -> None:
        request = self._request
        if all(column.date_format != request.options.date_format for column in self.columns):
            request.reject_options(("date_format",), "an input without dates in that format")
        for feature in () if request.is_secondary else self._features:
            column = feature.expected
            if column and column.kind != "category" and feature.index in self._categorical_indexes:
                raise UsageError(
                    f"{request.format_option('categorical', [column.name])} does not apply to a "
                    f"model that has a {column.kind} in that column."
                )

    def _report_numeric_categories(self, index: int, name: str, categories: pa.Array) -> None:
        if categories.type != pa.string() or self._is_declared_categorical(index):
            return
        sample = column_types.sample_categories(categories)
        if sample and sum(map(cells.is_number, sample)) >= _MIN_NUMERIC_FRACTION * len(sample):
            reason = "it holds ids or text"
            if words := list(filterfalse(cells.is_number, sample)):
                reason = f"it holds {format_list(words[:2])} among numbers"
            self._diagnostics.add_remark(f"read {quote(name)} as categories, because {reason}")

    def _scan_blocks(self) -> BlockSet[TableBlock]:
        table = self._reader
        readers = filter(None, [*self._column_readers, self._label_reader, self._weight_reader])
        return scan_blocks(
            self._context.executor,
            table.open_batches({reader.index: reader.source_type for reader in readers}),
            self._parse_batch,
            can_reread=table.can_reread,
            is_in_memory=table.is_in_memory,
        )

    def _parse_batch(self, batch: Batch) -> TableBlock:
        columns: list[Any] = [
            reader.read(batch) if reader and reader.index not in self._dropped_indexes else None
            for reader in self._column_readers
        ]
        labels = self._label_reader.read(batch) if self._label_reader else None
        weights = self._weight_reader.read(batch) if self._weight_reader else None
        if self._is_matrix:
            columns = [self._stack_columns(columns, batch)]
        return TableBlock(batch.row_count, columns, labels, weights)

    def _stack_columns(self, parts: list[ValueBlock], batch: Batch) -> np.ndarray:
        dtype = np.float32 if all(part.values.dtype == np.float32 for part in parts) else np.float64
        values, position = np.empty((batch.row_count, len(self._features)), dtype), 0
        for part in parts:
            width = part.values.shape[1] if part.values.ndim == 2 else 1
            values[:, position : position + width] = part.values.reshape(batch.row_count, width)
            if part.missing_mask is not None:
                values[part.missing_mask, position] = np.nan
            position += width
        if not _checks.are_all_finite(values.reshape(-1)):
            row, position = np.argwhere(~np.isfinite(values))[0].tolist()
            name = self._reader.names.all[self._features[position].index or 0]
            problem = "missing" if np.isnan(values[row, position]) else "infinite"
            raise InputError(
                f"{batch.locate_row(row)}: column {quote(name)} is {problem}, "
                "but every value must be a finite number."
            )
        return values

    def finalize(self, block: TableBlock) -> Chunk:
        if not self._is_matrix:
            return self.finalize_table(block)
        values = block.columns[0]
        if len(self._kept_positions) < values.shape[1]:
            values = values.take(self._kept_positions, 1)
        values = values.astype(self.columns[0].dtype, copy=False)
        return Matrix(0, 0, values, self._finalize_labels(block), block.weights)

    def finalize_table(self, block: TableBlock) -> Table:
        parts = [
            reader.finalize(block.columns[position], column)
            if isinstance(reader := self._column_readers[position], ValueReader | CategoryReader)
            else _create_missing_values(column, block.row_count)
            for position, column in zip(self._kept_positions, self.columns, strict=True)
        ]
        arrays, masks = tuple(part[0] for part in parts), tuple(part[1] for part in parts)
        labels = self._finalize_labels(block)
        return Table(0, 0, block.row_count, arrays, masks, labels, block.weights)

    def _finalize_labels(self, block: TableBlock) -> np.ndarray | None:
        if self._label_reader is None or block.labels is None:
            return None
        return self._label_reader.finalize(block.labels)


def _create_missing_values(column: Column, row_count: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values and the mask of a column in which every value is missing."""
    if column.kind == "category":
        return np.full(row_count, -1, np.int32), None
    if column.dtype.startswith("float"):
        return np.full(row_count, np.nan, column.dtype), None
    return np.zeros(row_count, column.dtype), np.ones(row_count, bool)
