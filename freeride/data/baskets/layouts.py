"""Dispatches a table of baskets to the reader of its layout."""

from dataclasses import replace
from functools import partial

from freeride.data.context import ReadContext
from freeride.data.inference.layouts import create_long_layout_error, find_list_column, infer_layout
from freeride.data.inference.table_sample import TableSample
from freeride.data.readers.base import BatchReader
from freeride.data.request import Request
from freeride.dataset import Data
from freeride.errors import UsageError
lazy from freeride.data.baskets.attributes import check_one_weight_per_basket, read_with_row_keys
lazy from freeride.data.baskets.list_columns import read_row_baskets
lazy from freeride.data.baskets.long_tables import read_long_table
lazy from freeride.data.baskets.onehot import read_onehot
lazy from freeride.data.baskets.table_items import read_table_items

_INAPPLICABLE_OPTIONS = {
    "baskets": ("date_format", "basket", "quantity"),
    "long": ("item_separator", "date_format", "columns"),
    "onehot": ("item_separator", "date_format", "basket", "item"),
    "table": ("item_separator", "basket", "quantity", "item"),
}


def read_baskets(context: ReadContext, reader: BatchReader) -> Data:
    """Collective."""
    request = context.request
    attribute_indexes = list(map(reader.names.find, request.basket_columns))
    if attribute_indexes:
        ignored = (*request.options.ignore, *request.basket_columns)
        request = replace(request.replace_options(ignore=ignored), keyed=True)
        context = replace(context, request=request)
    layout = infer_layout(request, reader)
    request.reject_options(_INAPPLICABLE_OPTIONS[layout], f"the layout {layout}")
    if layout == "long":
        keys, item, quantity = _find_long_columns(request, reader)
        if item in attribute_indexes:
            raise UsageError("The item column cannot also be the group or the weight.")
        data = read_long_table(context, reader, [*keys, *attribute_indexes], item, quantity)
        if request.weight_name is not None:
            check_one_weight_per_basket(context, data)
        return data
    read = partial(_read_rows, context, reader, layout)
    return read_with_row_keys(context, reader, read) if attribute_indexes else read()


def _read_rows(context: ReadContext, reader: BatchReader, layout: str) -> Data:
    """Read a layout in which each row is a basket."""
    match layout:
        case "baskets":
            return read_row_baskets(context, reader, find_list_column(context.request, reader))
        case "onehot":
            return read_onehot(context, reader)
    # A table's reader would read the weight too, as a float for each row.
    return read_table_items(replace(context, request=replace(context.request, weight=None)), reader)


def _find_long_columns(request: Request, table: TableSample) -> tuple[list[int], int, int | None]:
    """Return the indexes of the key columns, the item column and the quantity column."""
    options, names = request.options, table.names
    if not options.basket or not options.item:
        raise create_long_layout_error(request, table)
    keys, item = list(dict.fromkeys(map(names.find, options.basket))), names.find(options.item)
    quantity = None if options.quantity is None else names.find(options.quantity)
    if item in keys or quantity in (*keys, item):
        raise UsageError("The basket, item and quantity columns must all be different.")
    return keys, item, quantity
