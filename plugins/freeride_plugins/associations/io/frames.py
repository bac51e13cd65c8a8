"""Converts results to pandas frames, whose lists are Python objects."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from freeride.buffers import offsets_of, to_arrow, to_lists, to_numpy
from freeride_plugins._utils.allocation import allocate
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.itemset_array import unpack_lists
from freeride_plugins.associations.kernels.python_lists import DuplicateFinder, fill_column

_MIN_PARALLEL_ROWS = 50_000


class FrozenList(list[Any]):
    """An immutable list with a hash, so that frames can be merged and grouped by itemsets."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)

    def _reject_change(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("An itemset is immutable. Change a copy, such as list(items).")

    append = clear = extend = insert = pop = remove = reverse = sort = _reject_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _reject_change


def to_data_frame(result: CodedTable) -> pd.DataFrame:
    labels, batches = result.labels.to_pylist(), list(result.read_coded_batches())
    numeric_columns = {name: allocate(len(result), np.int64) for name in result.count_columns}
    numeric_columns |= {name: allocate(len(result), float) for name in result.computed_columns}

    def convert_side(name: str) -> np.ndarray:
        parts = [result.expand_side(batch, name) for batch in batches]
        return to_object_column(parts, labels, FrozenList, deduplicate=len(result.sides) > 1)

    def fill_numeric_columns(batch: pa.RecordBatch, start: int) -> None:
        counts = (to_numpy(batch[name]) for name in result.count_columns)
        parts = *counts, *result.compute_columns(batch, result.computed_columns)
        for column, part in zip(numeric_columns.values(), parts, strict=True):
            column[start : start + len(batch)] = part

    with ThreadPoolExecutor(result.threads) as pool:
        map_function = pool.map if len(result) >= _MIN_PARALLEL_ROWS else map
        sides = map_function(convert_side, result.sides)
        list(map_function(fill_numeric_columns, batches, accumulate(map(len, batches), initial=0)))
        columns = dict(zip(result.sides, sides, strict=True)) | numeric_columns
    series = {
        name: pd.Series(values, dtype=values.dtype, copy=False) for name, values in columns.items()
    }
    return pd.DataFrame(series, copy=False)


def to_frame_with_frozen_lists(table: pa.Table) -> pd.DataFrame:
    """Convert `table`, whose list columns hold labels or their dictionary codes."""
    names = [field.name for field in table.schema if pa.types.is_list(field.type)]
    frame = table.drop_columns(names).to_pandas()
    for name in names:
        lists = table[name].combine_chunks()
        items, offsets = lists.flatten().dictionary_encode(), offsets_of(lists)
        codes = to_lists(offsets - offsets[0], items.indices)
        column = to_object_column([codes], items.dictionary.to_pylist(), FrozenList)
        frame.insert(table.column_names.index(name), name, pd.Series(column, dtype=object))
    return frame


def to_object_column(
    parts: Sequence[pa.Array],
    labels: list[Any],
    container_type: type[list[Any] | frozenset[Any]],
    deduplicate: bool = False,
) -> np.ndarray:
    """Return a container of labels for each row. With `deduplicate`, equal rows share one."""
    column, duplicates, start = np.empty(sum(map(len, parts)), object), DuplicateFinder(), 0
    for part in parts:
        elements = labels
        if pa.types.is_list(part.type.value_type):
            elements = to_object_column([part.values], labels, container_type, True).tolist()
            indexes = to_arrow(np.arange(len(elements), dtype=np.int32))
            part, deduplicate = to_lists(offsets_of(part), indexes), False
        lists, stop = unpack_lists(part), start + len(part)
        first_rows = duplicates.find_first_rows(*lists) if deduplicate else np.arange(start, stop)
        fill_column(*lists, first_rows, elements, container_type, column, start)
        start = stop
    return column
