"""Encodes the blocks of a categorical column."""

import numpy as np
import pyarrow as pa

from freeride.chunks import Column
from freeride.data.arrow_types import cast_to_text, get_value_type, is_text_type
from freeride.data.context import ReadContext
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.messages import format_list, quote
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.tables.identifiers import ID_SAMPLE_SIZE, TextIdDetector
from freeride.errors import InputError, ResourceError

#: The strings that `pandas.read_csv` reads as missing, and that are categories here.
_PANDAS_MISSING = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan"]
)


class CategoryReader:
    """Reads the column `index`. `is_bounded` keeps its dictionary within the memory budget."""

    source_type = pa.string()

    def __init__(
        self, context: ReadContext, reader: BatchReader, index: int, is_bounded: bool = True
    ) -> None:
        self._context, self._reader = context, reader
        self.index, self.name = index, reader.names.all[index]
        self.encoder = DictionaryEncoder(
            context,
            f"Column {quote(self.name)}",
            is_from_text=reader.is_from_text,
            can_reread=reader.can_reread,
            is_bounded=is_bounded,
        )
        self.id_detector: TextIdDetector | None = None
        #: Whether to skip encoding once the dictionary exceeds the limit of `id_detector`.
        self.can_skip_blocks = False
        self.has_skipped_blocks = self._has_nulls = False
        #: Set on all ranks if the categories exceed the budget. An id column is dropped instead.
        self.memory_error: ResourceError | None = None
        data_type = reader.get_type(index)
        self.is_ordered = pa.types.is_dictionary(data_type) and data_type.ordered
        self._dictionaries: list[pa.Array] = []

    def read(self, batch: Batch) -> np.ndarray | None:
        """Return provisional codes, or None if the block is only hashed for `id_detector`."""
        array = batch.columns[self.index]
        detector = self.id_detector if self._context.diagnostics.is_counting else None
        if array.null_count:
            self._has_nulls = True
        is_dictionary = pa.types.is_dictionary(array.type)
        if self.is_ordered and is_dictionary and array.dictionary not in self._dictionaries:
            self._dictionaries.append(array.dictionary)
        if detector and self.can_skip_blocks and len(self.encoder) > detector.max_category_count:
            self.has_skipped_blocks = True
            detector.add_text(array)
            return None
        codes = self.encoder.encode(array)
        if self.encoder.is_full:
            if detector:
                detector.add_text(array)
            return None
        if detector:
            detector.add_codes(codes)
        return codes

    def allgather_column(self, expected: Column | None) -> Column:
        """Merge the categories of all ranks, or match them to those of `expected`."""
        self.memory_error = self.encoder.allreduce_memory_error("values")
        if self.memory_error:
            value_type = get_value_type(self._reader.get_type(self.index))
            if expected or self.is_ordered or not is_text_type(value_type):
                raise self.memory_error
            return Column(self.name, "category", "int32", self._allgather_category_sample())
        if expected is not None:
            assert expected.categories is not None
            self.encoder.allgather_matches(expected.categories)
            self._allreduce_null_warning(expected.categories)
            return expected
        if self.is_ordered and (levels := self._allgather_levels()) is not None:
            self.encoder.allgather_matches(levels)
            return Column(self.name, "category", "int32", levels, ordered=True)
        return Column(self.name, "category", "int32", self.encoder.allgather_categories())

    def _allgather_category_sample(self) -> pa.Array:
        """Return enough categories to show whether the column holds ids, numbers or dates."""
        labels, partitioner = self.encoder.get_local_labels(), self._context.partitioner
        if self.id_detector:
            self.id_detector.add_hashes(labels)
        step = len(labels) * partitioner.rank_count // ID_SAMPLE_SIZE + 1
        parts = partitioner.allgather(labels[::step], "category sample")
        return pa.concat_arrays(parts).unique()

    def _allgather_levels(self) -> pa.Array | None:
        """Return the levels of an ordered categorical, or None if no block declares any."""
        parts = self._context.partitioner.allgather(self._dictionaries, "ordered levels")
        dictionaries = [dictionary for part in parts for dictionary in part]
        levels = max(dictionaries, key=len, default=None)
        if levels is None or levels.null_count:
            return None
        positions = {level: index for index, level in enumerate(levels.to_pylist())}
        for dictionary in dictionaries:
            order = [positions.get(level, -1) for level in dictionary.to_pylist()]
            if -1 in order or order != sorted(order):
                raise InputError(
                    f"{self._reader.names.source}: the parts of the ordered column "
                    f"{quote(self.name)} declare different levels. Give them the same levels."
                )
        return cast_to_text(levels).cast(pa.string()) if is_text_type(levels.type) else levels

    def _allreduce_null_warning(self, categories: pa.Array) -> None:
        """A null in a data frame may be a category of the file that the frame was read from."""
        has_nulls = self._context.partitioner.allreduce_any(self._has_nulls, "null categories")
        if not has_nulls or self._reader.is_from_text:
            return
        if markers := sorted(_PANDAS_MISSING.intersection(categories.to_pylist())):
            self._context.diagnostics.add_warning(
                f"Column {quote(self.name)} has missing values, and the model has the category "
                f"{format_list(markers)}, which pandas reads as missing unless "
                "keep_default_na=False."
            )

    def finalize(self, codes: np.ndarray, column: Column) -> tuple[np.ndarray, None]:
        return self.encoder.finalize_codes(codes), None
