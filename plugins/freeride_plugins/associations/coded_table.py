"""A table result whose list columns hold narrow item codes, which are decoded on output."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from freeride import Resources, TableResult
from freeride.buffers import offsets_of, take, to_arrow, to_lists, to_numpy
from freeride.formats.batches import BatchSource, map_ahead
from freeride.wording import counted
from freeride_plugins._utils.allocation import allocate
from freeride_plugins.associations.items import find_items
from freeride_plugins.associations.itemset_array import choose_code_type, unpack_lists
from freeride_plugins.associations.limits import require_rows_in_memory
from freeride_plugins.associations.options import to_item_tuple
from freeride_plugins.associations.top_k import KthKeyBound
from freeride_plugins.associations.validation import (
    check_choice,
    check_number,
    check_positive_integer,
    to_fraction,
)

_BATCH_ROWS = 1 << 17


class CodedTable(TableResult):
    """Stores ascending lists of codes, then counts. Other columns are computed when read."""

    #: The names of the list columns.
    sides: ClassVar[tuple[str, ...]]
    count_columns: ClassVar[tuple[str, ...]]
    sortable_columns: ClassVar[tuple[str, ...]]
    default_sort_column: ClassVar[str]
    #: What a count counts. Its plural is the metadata key of the size of the input.
    row_noun: ClassVar[str] = "basket"
    pattern_noun: ClassVar[str] = "itemset"

    def __init__(
        self, rows: Any, labels: pa.Array, metadata: Mapping[str, Any], kept_records: Any = None
    ) -> None:
        super().__init__(rows, metadata)
        #: The item of each code, ascending.
        self.labels = labels
        # The records behind `rows`. The driver finds them here and collects them from all ranks.
        self._kept_records = kept_records

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept_records": None}

    @property
    def input_size(self) -> int:
        """The number of baskets or sequences that were counted."""
        return self.metadata[f"{self.row_noun}s"]

    @property
    def computed_columns(self) -> Sequence[str]:
        """The names of the columns that follow the stored ones."""
        return self.sortable_columns[len(self.count_columns) :]

    def compute_columns(self, batch: pa.RecordBatch, names: Sequence[str]) -> list[np.ndarray]:
        """Return the computed columns `names`. By default there is only the support."""
        support = allocate(len(batch), float)
        return [np.divide(to_numpy(batch["count"]), max(self.input_size, 1), out=support)]

    def get_column(self, batch: pa.RecordBatch, name: str) -> np.ndarray:
        if name in self.count_columns:
            return to_numpy(batch[name])
        return self.compute_columns(batch, [name])[0]

    def read_coded_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the stored columns, in at least one batch."""
        if len(self):
            return iter(self.records)
        codes = to_arrow(np.empty(0, choose_code_type(len(self.labels))))
        columns = [to_lists(np.zeros(1, np.int32), codes)] * len(self.sides)
        columns += [pa.nulls(0, pa.int64())] * len(self.count_columns)
        return iter([pa.RecordBatch.from_arrays(columns, [*self.sides, *self.count_columns])])

    def batches(self) -> Iterator[pa.RecordBatch]:
        return map(self.decode_batch, self.read_coded_batches())

    def expand_side(self, batch: pa.RecordBatch, side: str) -> pa.Array:
        """Return a stored column as lists of indexes into `labels`. The lists may be nested."""
        return batch[side]

    def decode_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Attach the labels to the codes, and append the computed columns."""
        columns, names = batch.columns, self.computed_columns
        for index, side in enumerate(self.sides):
            columns[index] = _attach_labels(self.expand_side(batch, side), self.labels)
        columns += map(to_arrow, self.compute_columns(batch, names))
        return pa.RecordBatch.from_arrays(columns, [*self.sides, *self.count_columns, *names])

    def sort(self, by: str | None = None, *, reverse: bool = False) -> Self:
        """Sort the rows in memory, best first: ascending by `fisher_p`, descending by the others.

        Ties go to the higher count, and then to the shorter row.
        """
        by = by or self.default_sort_column
        batches = self._sort_batches(list(self.read_coded_batches()), by, reverse)
        return self._with_rows(BatchSource.from_batches(batches), sorted_by=by)

    def sort_within(self, resources: Resources, by: str | None) -> Self:
        """Call `sort` within the memory and threads of a run."""
        require_rows_in_memory(len(self), resources, "Sorting")
        self.threads = resources.threads
        return self.sort(by)

    def top(self, n: int = 10, by: str | None = None) -> Self:
        """Return the first `n` rows of `sort(by)`, without loading or sorting the rest."""
        check_positive_integer("n", n)
        by = by or self.default_sort_column
        candidates: list[pa.RecordBatch] = []
        max_key = np.inf
        for batch in self.read_coded_batches():
            keys = self.compute_sort_keys(batch, by)
            if len(keys) > n:
                max_key = min(max_key, np.partition(keys, n - 1)[n - 1])
            rows = np.flatnonzero(keys <= max_key)
            if len(rows):
                candidates.append(take_rows(batch, rows))
            if sum(map(len, candidates)) > 2 * n + 1000:
                candidates = list(self._sort_batches(candidates, by, max_rows=n))
                max_key = self.compute_sort_keys(candidates[-1], by)[-1]
        source = BatchSource.from_batches(self._sort_batches(candidates, by, max_rows=n))
        filters = [*self.metadata.get("filters", ()), f"top {n:,} by {by}"]
        return self._with_rows(source, sorted_by=by, complete=False, filters=filters)

    def select_best(self, k: int, by: str) -> Self:
        """Return the `k` best rows by the column `by` and their ties, for `sort_within`."""
        bound = KthKeyBound(k)
        for batch in self.read_coded_batches():
            bound.add(self.compute_sort_keys(batch, by))
        return self._with_rows(
            BatchSource(
                lambda: (
                    take_rows(batch, bound.find_rows(self.compute_sort_keys(batch, by)))
                    for batch in self.read_coded_batches()
                )
            )
        )

    def filter(
        self, include: Any = (), exclude: Any = (), *, min_support: float | None = None
    ) -> Self:
        """Return the rows with all items of `include`, none of `exclude`, and `min_support`."""
        return self._filter({"include": include, "exclude": exclude}, {"support": min_support})

    def headline(self) -> str:
        target, input_size = self.metadata["target"], self.input_size
        noun = "rule" if target == "rules" else f"{target} {self.pattern_noun}"
        sort_column = self.metadata.get("sorted_by", self.default_sort_column)
        order = f", by {sort_column}" if len(self) > 1 else ""
        return f"{counted(len(self), noun)} in {counted(input_size, self.row_noun)}{order}"

    def top_rows(self, count: int) -> list[dict[str, Any]]:
        return TableResult.top_rows(
            self if "sorted_by" in self.metadata else self.top(count), count
        )

    def compute_sort_keys(self, batch: pa.RecordBatch, by: str) -> np.ndarray:
        """Return keys that ascend from the best row to the worst. NaN sorts last."""
        check_choice("sort", by, self.sortable_columns)
        values = self.get_column(batch, by).astype(float, copy=False)
        return np.where(np.isnan(values), np.inf, values if by == "fisher_p" else -values)

    def _filter(self, items: Mapping[str, Any], minimums: Mapping[str, float | None]) -> Self:
        """Filter by `items` (keys: include, exclude, or a side) and by `minimums` of measures."""
        names = {key: to_item_tuple(value) for key, value in items.items()}
        bounds = {name: value for name, value in minimums.items() if value is not None}
        for name, value in bounds.items():
            check_number(
                f"min_{name}", value, allow_zero=True, maximum=math.inf if name == "lift" else 1
            )
        filters = [
            *self.metadata.get("filters", ()),
            *(f"{key} {name}" for key in names for name in names[key]),
            *(f"min-{name} {str(value).removesuffix('.0')}" for name, value in bounds.items()),
        ]
        min_count = math.ceil(to_fraction(bounds.pop("support", 0)) * self.input_size)
        excluded, _ = find_items(self.labels, names.pop("exclude"))
        conditions = [
            (self.sides if key == "include" else [key], *find_items(self.labels, required))
            for key, required in names.items()
        ]

        def select_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
            lists = {side: self.expand_side(batch, side) for side in self.sides}
            mask = ~_find_rows_with(list(lists.values()), excluded)
            mask &= self.get_column(batch, "count") >= min_count
            for sides, codes, notes in conditions:
                mask &= not notes
                for code in codes:
                    mask &= _find_rows_with([lists[side] for side in sides], [code])
            for name, value in bounds.items():
                mask &= self.get_column(batch, name) >= float(to_fraction(value))
            return take_rows(batch, np.flatnonzero(mask))

        keeps_subsets = not bounds and not any(names.values())
        result = self._with_rows(
            BatchSource(lambda: map_ahead(select_rows, self.read_coded_batches(), self.threads)),
            complete=keeps_subsets and bool(self.metadata.get("complete")),
            min_count=max(min_count, self.metadata["min_count"]),
            filters=filters,
        )
        result.notes = [note for _, _, notes in conditions for note in notes]
        return result

    def _with_rows(self, rows: Any, **metadata: Any) -> Self:
        result = type(self)(rows, self.labels, self.metadata | metadata)
        result.plugin, result.options = self.plugin, self.options
        result.stats, result.threads = self.stats, self.threads
        result.saved_costs, result.file_name = self.saved_costs, self.file_name
        return result

    def _sort_batches(
        self,
        batches: list[pa.RecordBatch],
        by: str,
        reverse: bool = False,
        max_rows: int | None = None,
    ) -> Iterator[pa.RecordBatch]:
        if batches:
            table = pa.concat_batches(batches)
            lengths = np.sum([np.diff(offsets_of(table[side])) for side in self.sides], axis=0)
            keys = self.compute_sort_keys(table, by)
            order = np.lexsort((lengths, -to_numpy(table["count"]), -keys if reverse else keys))
            order = order[:max_rows]
            starts = range(0, len(order), _BATCH_ROWS)
            parts = (order[start : start + _BATCH_ROWS] for start in starts)
            yield from map_ahead(lambda rows: take_rows(table, rows), parts, self.threads)


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    columns = [take(column, rows) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def _attach_labels(lists: pa.Array, labels: pa.Array) -> pa.Array:
    if pa.types.is_list(lists.type):
        return to_lists(offsets_of(lists), _attach_labels(lists.values, labels))
    return pa.DictionaryArray.from_arrays(lists, labels, safe=False)


def _find_rows_with(sides: Sequence[pa.Array], items: list[int]) -> np.ndarray:
    """Return a mask of the rows that have any of `items` in `sides`. No list may be empty."""
    mask = np.zeros(len(sides[0]), bool)
    for lists in sides if items and len(mask) else ():
        if pa.types.is_list(lists.type.value_type):
            lists = to_lists(offsets_of(lists.values)[offsets_of(lists)], lists.values.values)
        offsets, codes = unpack_lists(lists)
        is_match = np.zeros(max(int(codes.max()), *items) + 1, bool)
        is_match[items] = True
        mask |= np.logical_or.reduceat(is_match[codes], offsets[:-1])
    return mask
