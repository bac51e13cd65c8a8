"""The default report of a table: its first rows and the distributions of its columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride.report.contents import MAX_ROWS, Chart, Listing, Report
from freeride.report.figures import bars, upright_bars

BatchReader = Callable[[], Iterable[pa.RecordBatch]]

_MAX_COLUMNS = 100
# Bounds the page size for wide rows. It is checked after each slice.
_MAX_TEXT_LENGTH, _SLICE_ROWS = 30_000_000, 250
_MAX_CHARTS, _BIN_COUNT, _MAX_BARS = 8, 40, 15
# A column with more distinct values is treated as identifiers, not categories.
_MAX_CATEGORIES = 10_000
# A shorter table is plotted by row, because it is often a histogram or a series already.
_MAX_SERIES_ROWS = 500


def create_table_report(title: str, batches: BatchReader) -> Report:
    """Create the report. `batches` is called several times, and must yield at least one batch."""
    schema, rows = next(iter(batches())).schema, first_rows(batches)
    total = rows.total or 0
    charts: list[Chart] = []
    for column_index in range(min(len(schema), _MAX_COLUMNS) if total > 1 else 0):
        if len(charts) < _MAX_CHARTS:
            read_arrays = partial(_read_column, batches, column_index)
            charts += _create_charts(schema.field(column_index), read_arrays, total)
    return Report(title, {"rows": f"{total:,}", "columns": f"{len(schema):,}"}, [*charts, rows])


def first_rows(batches: BatchReader, title: str = "Rows") -> Listing:
    """Return a listing of the first rows and columns of `batches()`."""
    rows: list[dict[str, Any]] = []
    total = column_count = text_length = 0
    for batch in batches():
        total, column_count = total + len(batch), batch.num_columns
        selected = batch.select(range(min(column_count, _MAX_COLUMNS)))
        for start in range(0, len(batch), _SLICE_ROWS):
            if len(rows) == MAX_ROWS or text_length > _MAX_TEXT_LENGTH:
                break
            new_rows = selected.slice(start, min(_SLICE_ROWS, MAX_ROWS - len(rows))).to_pylist()
            text_length += len(repr([[*row.values()] for row in new_rows]))
            rows += new_rows
    notes = [f"The first {len(rows):,} of {total:,} rows."] * (len(rows) < total)
    if column_count > _MAX_COLUMNS:
        notes.append(f"The first {_MAX_COLUMNS} of {column_count:,} columns.")
    return Listing(title, rows, total, note=" ".join(notes))


def _read_column(batches: BatchReader, column_index: int) -> Iterator[pa.Array]:
    for batch in batches():
        array = batch.column(column_index)
        yield array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _create_charts(
    field: pa.Field, read_arrays: Callable[[], Iterable[pa.Array]], row_count: int
) -> list[Chart]:
    value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_integer(value_type) or pa.types.is_floating(value_type):
        if row_count <= _MAX_SERIES_ROWS:
            values = np.concatenate([*map(_to_floats, read_arrays())])
            return [_create_series_chart(field.name, values)]
        return _create_histogram(field.name, read_arrays, pa.types.is_integer(value_type))
    if value_type in (pa.string(), pa.large_string(), pa.bool_()):
        return _create_frequency_chart(field.name, read_arrays())
    return []


def _to_floats(array: pa.Array) -> np.ndarray:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _create_series_chart(name: str, values: np.ndarray) -> Chart:
    figure = upright_bars(range(1, len(values) + 1), values.tolist(), "row", name)
    return Chart(name, figure, note="Row by row.")


def _create_histogram(
    name: str, read_arrays: Callable[[], Iterable[pa.Array]], is_integer: bool
) -> list[Chart]:
    def read_finite_values() -> Iterator[np.ndarray]:
        return (values[np.isfinite(values)] for values in map(_to_floats, read_arrays()))

    extremes = [
        float(value)
        for each in read_finite_values()
        if len(each)
        for value in (each.min(), each.max())
    ]
    low, high = min(extremes, default=0.0), max(extremes, default=0.0)
    if not 0 < (bin_width := high / _BIN_COUNT - low / _BIN_COUNT) < 1e300:
        return []
    if is_integer:
        bin_width = (high - low) // _BIN_COUNT + 1
    counts = np.zeros(_BIN_COUNT, np.int64)
    for values in read_finite_values():
        bin_indices = np.minimum((values - low) / bin_width, _BIN_COUNT - 1).astype(np.intp)
        counts += np.bincount(bin_indices, minlength=_BIN_COUNT)
    counts = np.trim_zeros(counts, "b")
    bin_centers = low + bin_width * np.arange(len(counts)) + (bin_width - is_integer) / 2
    figure = upright_bars(bin_centers.tolist(), counts.tolist(), name, "rows")
    return [Chart(name, figure, note=f"The distribution of {counts.sum():,} finite values.")]


def _create_frequency_chart(name: str, arrays: Iterable[pa.Array]) -> list[Chart]:
    counts: Counter[Any] = Counter()
    for array in arrays:
        value_counts = pc.value_counts(array.drop_null())
        if len(value_counts) > _MAX_CATEGORIES or len(counts) > _MAX_CATEGORIES:
            return []
        counts.update({each["values"]: each["counts"] for each in value_counts.to_pylist()})
    if max(counts.values(), default=0) < 2:
        return []
    labels, values = zip(*counts.most_common(_MAX_BARS), strict=True)
    note = f"The {_MAX_BARS} most frequent of {len(counts):,} values." * (len(counts) > _MAX_BARS)
    return [Chart(name, bars(labels, values, "rows"), note=note)]
