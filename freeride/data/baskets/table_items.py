"""The layout `table`: each row is a basket of `column=value` items, with numbers in bins."""

from dataclasses import replace

import numpy as np

from freeride.buffers import from_strings
from freeride.chunks import Baskets, Column, Table
from freeride.data.arrow_types import cast_to_text
from freeride.data.baskets.bins import BIN_LABEL, Bins, RecoveredColumn, compute_quantile_edges
from freeride.data.baskets.encoded import create_basket_data, create_distinct_baskets
from freeride.data.blocks.block_set import BlockSet
from freeride.data.context import ReadContext
from freeride.data.diagnostics import Diagnostics
from freeride.data.inference.table_sample import TableSample
from freeride.data.messages import format_list
from freeride.data.readers.base import BatchReader
from freeride.data.request import Request
from freeride.data.tables.reader import TableBlock, TableReader
from freeride.dataset import Data
from freeride.errors import InputError

#: The maximum number of evenly spaced rows from which quantiles are computed.
_MAX_SAMPLE_ROWS = 100_000


def read_table_items(context: ReadContext, reader: BatchReader) -> Data:
    """Collective."""
    request = context.request
    if request.expects:
        request.reject_options(("bins",), "new rows, which get the bins of the training input")
        expects = _select_expected_columns(request, context.diagnostics, reader, request.expects)
        context = replace(context, request=replace(request, expects=expects))
    table = TableReader(context, reader)
    blocks = table.scan()
    context.diagnostics.is_counting = False
    columns, bins = _allgather_bins(context, table, blocks)
    items_by_column = [
        [f"{column.name}={label}" for label in _get_value_labels(column, bins.get(index))]
        for index, column in enumerate(columns)
    ]
    items = sorted({item for column_items in items_by_column for item in column_items})
    item_codes = {item: code for code, item in enumerate(items)}
    # The last entry of each lookup table maps the missing code -1 to itself.
    lookup_tables = [
        np.array([*map(item_codes.__getitem__, column_items), -1], np.int32)
        for column_items in items_by_column
    ]

    def encode_block(block: TableBlock) -> Baskets:
        chunk = table.finalize_table(block)
        row_items = np.empty((len(chunk), len(columns)), np.int32)
        for index, codes in enumerate(chunk.columns):
            if index in bins:
                codes = bins[index].find_indexes(codes)
                codes[_compute_missing_mask(chunk, index)] = -1
            row_items[:, index] = lookup_tables[index][codes]
        offsets = np.arange(len(chunk) + 1) * len(columns)
        return create_distinct_baskets(offsets, row_items.ravel(), len(items))

    data = create_basket_data(context, blocks, encode_block, from_strings(items))
    data.columns = tuple(columns)
    return data


def _select_expected_columns(
    request: Request, diagnostics: Diagnostics, sample: TableSample, expects: tuple[Column, ...]
) -> tuple[Column, ...]:
    """Return the columns of `expects` that `sample` has. New rows often lack the one to predict."""
    names = sample.names
    is_recovered = isinstance(expects[0], RecoveredColumn)
    has_positional_names = all(column.name.isdecimal() for column in expects)
    if is_recovered and not names.has_header and not has_positional_names:
        raise InputError(
            f"{names.source} has no header, and the rules do not store the order of their columns. "
            f"Add a header that names {format_list(column.name for column in expects)}."
        )
    if not is_recovered and (has_positional_names or not names.has_header):
        return expects
    used_indexes = set(names.select_columns(request, diagnostics))
    selected = []
    for column in expects:
        if column.name in names and (index := names.find(column.name)) in used_indexes:
            # Labels do not tell bins from categories that were spelled like bins in the input.
            has_bin_labels = any(
                BIN_LABEL.fullmatch(str(cell)) for cell in sample.get_first_values(index)
            )
            if is_recovered and column.bin_edges and has_bin_labels:
                categories = from_strings(sorted(Bins.from_edges(column).labels))
                column = Column(column.name, "category", "int32", categories)
            selected.append(column)
    if absent := [column.name for column in expects if column.name not in names]:
        diagnostics.add_warning(
            f"{names.source} lacks {format_list(absent)}; such columns give no items."
        )
    return tuple(selected) or expects


def _get_value_labels(column: Column, bins: Bins | None) -> list[str]:
    return bins.labels if bins else cast_to_text(column.categories).to_pylist()


def _compute_missing_mask(chunk: Table, index: int) -> np.ndarray:
    mask, values = chunk.missing[index], chunk.columns[index]
    return values != values if mask is None else mask


def _allgather_bins(
    context: ReadContext, table: TableReader, blocks: BlockSet[TableBlock]
) -> tuple[list[Column], dict[int, Bins]]:
    """Return the columns with their `bin_edges`, and the bins of each numeric one by its index."""
    columns, bin_count = list(table.columns), context.request.options.bins
    expected = {column.name: column for column in context.request.expects or ()}
    bins, unbinned = {}, []
    for index, column in enumerate(columns):
        if column.name in expected and expected[column.name].bin_edges:
            bins[index] = Bins.from_edges(expected[column.name])
        elif column.kind != "category":
            unbinned.append(index)
    # A column that had an item for each value in training has one for each new value too.
    max_distinct = None if expected else bin_count
    summaries = _allgather_summaries(context, table, blocks, unbinned, max_distinct)
    binned_names = []
    for index, (sample, distinct) in summaries.items():
        if max_distinct is None or len(distinct) <= max_distinct:
            bins[index] = Bins.from_values(columns[index], distinct)
            continue
        edges = compute_quantile_edges(sample if len(sample) else distinct, bin_count)
        columns[index] = replace(columns[index], bin_edges=edges)
        bins[index] = Bins.from_edges(columns[index])
        binned_names.append(columns[index].name)
    if binned_names:
        context.diagnostics.add_remark(
            f"split {format_list(binned_names)} into at most {bin_count} bins"
        )
    return columns, bins


def _allgather_summaries(
    context: ReadContext,
    table: TableReader,
    blocks: BlockSet[TableBlock],
    indexes: list[int],
    max_distinct: int | None,
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return a sample and the sorted distinct values of each column in `indexes`.

    If a column has more than `max_distinct` values, only some are returned, but more than that.
    """
    if not indexes:
        return {}
    starts, row_count = blocks.allgather_starts(context.partitioner)
    step = row_count // _MAX_SAMPLE_ROWS + 1
    block_summaries: list[tuple[int, np.ndarray, np.ndarray]] = []

    def summarize_block(key: int, block: TableBlock) -> None:
        chunk = table.finalize_table(block)
        sampled = slice(-starts[key] % step, None, step)
        for index in indexes:
            values, is_valid = chunk.columns[index], ~_compute_missing_mask(chunk, index)
            sample = values[sampled][is_valid[sampled]]
            block_summaries.append((index, sample, _find_distinct(values, is_valid, max_distinct)))

    context.executor.for_each(blocks, summarize_block, "compute bins")
    samples = {index: [np.empty(0, table.columns[index].dtype)] for index in indexes}
    distincts = {index: samples[index].copy() for index in indexes}
    for rank_summaries in context.partitioner.allgather(block_summaries, "column summaries"):
        for index, sample, distinct in rank_summaries:
            samples[index].append(sample)
            distincts[index].append(distinct)
    return {
        index: (np.concatenate(samples[index]), np.unique(np.concatenate(distincts[index])))
        for index in indexes
    }


def _find_distinct(values: np.ndarray, is_valid: np.ndarray, max_count: int | None) -> np.ndarray:
    """Return the distinct valid `values`, but at most `max_count + 1` of them."""
    if max_count is None:
        return np.unique(values[is_valid])
    prefix = slice(16 * max_count)
    first_values, first_is_valid = values[prefix], is_valid[prefix]
    distinct = np.unique(first_values[first_is_valid])
    if len(distinct) <= max_count:
        distinct = np.unique(values[is_valid])
    return distinct[: max_count + 1].copy()
