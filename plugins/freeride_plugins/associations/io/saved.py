"""Validates a saved result, and reads its rows in the coded form of a fresh one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride import InputError
from freeride.buffers import offsets_of, to_arrow, to_lists, to_numpy
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.itemset_array import choose_code_type, recode_and_sort
from freeride_plugins.associations.options import MAX_COUNT, MEASURES, TARGETS
lazy from freeride import decode_schema

_DAMAGED = "The saved result is damaged: "


def validate_metadata(metadata: Mapping[str, Any], table_type: type[CodedTable]) -> None:
    def is_count(value: Any, minimum: int) -> bool:
        return type(value) is int and minimum <= value <= MAX_COUNT

    is_rules = len(table_type.sides) == 2
    has_measures = MEASURES[0] in table_type.sortable_columns
    target, measures = (
        metadata.get("target"),
        metadata.get("measures", None if has_measures else []),
    )
    size_key, item_labels = f"{table_type.row_noun}s", metadata.get("item_labels", {})
    validity = {
        "target": target in TARGETS and (target == "rules") == is_rules,
        size_key: is_count(metadata.get(size_key), 0),
        "min_count": is_count(metadata.get("min_count"), 1),
        "measures": isinstance(measures, list)
        and all(name in MEASURES and measures.count(name) == 1 for name in measures),
        "sorted_by": metadata.get("sorted_by", "count") in table_type.sortable_columns,
        "complete": isinstance(metadata.get("complete", False), bool),
        "filters": isinstance(metadata.get("filters", []), list),
        "item_labels": isinstance(item_labels, dict)
        and all(type(label) in (str, int) for label in item_labels.values()),
    }
    for key, is_valid in validity.items():
        _require(is_valid, f"its metadata has no valid {key!r}")
    if "columns" in metadata:
        decode_schema(metadata["columns"])


def validate_groups(
    metadata: Mapping[str, Any], table_type: type[CodedTable], row_count: int
) -> None:
    """Validate the metadata of a grouped result with `row_count` rows."""
    for entry in metadata["groups"]:
        validate_metadata(entry["metadata"], table_type)
        is_valid = type(entry["rows"]) is int and entry["rows"] >= 0
        _require(is_valid and isinstance(entry["value"], str), "it has an invalid group")
    has_all_rows = sum(entry["rows"] for entry in metadata["groups"]) == row_count
    _require(has_all_rows, "its row count is not that of its groups")


class TableRows:
    """An Arrow table with the interface of a saved one."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.schema, self.rows = table, table.schema, table.num_rows

    def read(self, names: Sequence[str], coded: bool) -> Iterator[pa.RecordBatch]:
        return (batch for batch in self._table.select(names).to_batches() if len(batch))


def read_frame(frame: Any, result: CodedTable) -> SavedRows:
    """Validate and encode the rows of `frame`, which has the stored columns of `result`."""
    types = dict.fromkeys(result.sides, pa.list_(result.labels.type))
    types |= dict.fromkeys(result.count_columns, pa.int64())
    try:
        if hasattr(frame, "iloc"):  # The other columns of a pandas frame may have no Arrow type.
            frame = frame[[*types, *frame.columns.intersection(["support"])]]
        # The stream of a polars frame has string views, which Arrow cannot cast.
        table = pa.table(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
        names = table.column_names
        supports = table.select(["count", "support"]) if "support" in names else None
        table = table.select(list(types))
        table = table.cast(pa.schema(types)) if len(table) else pa.schema(types).empty_table()
        rows = SavedRows(TableRows(table), type(result), result.metadata)
    except (KeyError, TypeError, ValueError, pa.ArrowException, InputError) as error:
        cause = str(error).removeprefix(_DAMAGED)
        raise InputError(
            f"The frame must have the columns {', '.join(types)} of this result: {cause}"
        ) from error
    if supports is not None and len(supports):
        _check_supports(supports, result.input_size)
    return rows


def _check_supports(table: pa.Table, input_size: int) -> None:
    """Raise if the rows were counted in another number of baskets. `support` may be rounded."""
    counts, supports = (np.asarray(column, float) for column in table.columns)
    expected = counts / max(input_size, 1)
    decimals = next((n for n in range(1, 12) if np.array_equal(supports.round(n), supports)), 12)
    if not np.allclose(supports, expected, rtol=1e-6, atol=0.51 / 10**decimals):
        raise InputError(
            f"The frame's support is not its count divided by this result's {input_size:,} "
            "baskets. Call select on the result that the frame was made from."
        )


class SavedRows:
    """Reads the file once to validate it and collect its labels, and again for each iteration."""

    #: The levels of lists in each side.
    list_depths: ClassVar[tuple[int, ...]] = (1, 1)

    def __init__(
        self, saved: Any, table_type: type[CodedTable], metadata: Mapping[str, Any]
    ) -> None:
        self._saved, self._sides = saved, table_type.sides
        self._names = [*table_type.sides, *table_type.count_columns]
        self.rows = saved.rows
        dictionaries = [pa.nulls(0, _validate_schema(saved.schema, table_type, self.list_depths))]
        min_count = 0 if metadata.get("evaluated") else 1
        max_count = metadata[f"{table_type.row_noun}s"]
        for batch in saved.read(self._names, coded=True):
            _validate_counts(batch.columns[len(self._sides) :], min_count, max_count)
            for side in self._sides:
                dictionary = _encode_items(batch[side]).dictionary
                if dictionary != dictionaries[-1]:
                    dictionaries = [pa.concat_arrays(dictionaries).unique(), dictionary]
        self.labels = pa.concat_arrays(dictionaries).unique().sort()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        dictionary, code_of = None, np.empty(0)
        for batch in self._saved.read(self._names, coded=True):
            columns = batch.columns
            for index, lists in enumerate(columns[: len(self._sides)]):
                items = _encode_items(lists)
                if dictionary is None or items.dictionary != dictionary:
                    dictionary = items.dictionary
                    code_of = to_numpy(pc.index_in(dictionary, self.labels))
                columns[index] = self.encode_side(lists, to_numpy(items.indices), code_of)
            yield pa.RecordBatch.from_arrays(columns, self._names)

    def encode_side(self, lists: pa.Array, indices: np.ndarray, code_of: np.ndarray) -> pa.Array:
        """Return the stored form of `lists`, whose items have the codes `code_of[indices]`."""
        offsets = offsets_of(lists) - offsets_of(lists)[0]
        if indices.dtype not in (np.int8, np.int16):
            indices = indices.astype(np.int32, copy=False)
        # Version 0.1.0 saved the items of a row in the order of the search.
        codes = recode_and_sort(offsets, indices, code_of)
        code_type = choose_code_type(len(self.labels))
        return to_lists(offsets, to_arrow(codes.astype(code_type, copy=False)))


def _validate_schema(
    schema: pa.Schema, table_type: type[CodedTable], list_depths: tuple[int, ...]
) -> pa.DataType:
    """Return the type of the item labels."""
    types = {field.name: field.type for field in schema if schema.names.count(field.name) == 1}
    for name in table_type.count_columns:
        _require(types.get(name) == pa.int64(), f"it needs one int64 column {name!r}")
    label_types = set()
    for side, depth in zip(table_type.sides, list_depths, strict=False):
        item_type = types.get(side, pa.null())
        for _ in range(depth):
            _require(pa.types.is_list(item_type), f"it needs one list column {side!r}")
            item_type = item_type.value_type
        label_types.add(item_type.value_type if pa.types.is_dictionary(item_type) else item_type)
    label_type = label_types.pop()
    is_scalar = not pa.types.is_nested(label_type)
    _require(is_scalar and not label_types, "its items are not of one scalar type")
    return label_type


def _validate_counts(columns: list[pa.Array], min_count: int, max_count: int) -> None:
    """`columns` is `count`, and then the counts of the sides of rules."""
    _require(not any(column.null_count for column in columns), "a count is missing")
    counts = to_numpy(columns[0])
    for values in map(to_numpy, columns):
        is_valid = values.min(initial=1) >= min_count and values.max(initial=0) <= max_count
        _require(is_valid, f"a count is outside the range from {min_count} to {max_count:,}")
        _require(np.all(counts <= values), "a rule has a higher count than one of its sides")


def _encode_items(lists: pa.Array) -> pa.DictionaryArray:
    cause = "some rows lack their items"
    while pa.types.is_list(lists.type):
        offsets = offsets_of(lists)
        _require(not lists.null_count and np.all(offsets[1:] > offsets[:-1]), cause)
        lists = lists.flatten()
    items = lists.dictionary_encode()
    _require(not (items.null_count or items.dictionary.null_count), cause)
    return items


def _require(condition: Any, cause: str) -> None:
    if not condition:
        raise InputError(f"{_DAMAGED}{cause}.")
