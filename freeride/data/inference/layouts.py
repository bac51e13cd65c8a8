"""Infers the layout in which a table holds baskets, or lists the candidates for the user."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from freeride.data.arrow_types import is_list_type
from freeride.data.column_names import ColumnNames, normalize_column_name
from freeride.data.inference.table_sample import TableSample
from freeride.data.messages import format_list, quote
from freeride.data.parsing import cells
from freeride.data.parsing.list_literals import parse_list_literal
from freeride.data.request import Choice, InputOptions, Request
from freeride.errors import InputError
from freeride.wording import counted

#: The first values of one column.
type _Values = list[Any]

_KEY_NAME = re.compile(
    r"order|basket|transaction|invoice|receipt|bill|ticket|cart|session|^tid$", re.IGNORECASE
)
_ITEM_NAME = re.compile(r"item|product|sku|article|stock|description|name", re.IGNORECASE)
_QUANTITY_NAME = re.compile(r"quantity|qty", re.IGNORECASE)
#: This many integers without a duplicate are unlikely to be quantities.
_MIN_DISTINCT_ID_COUNT = 8
_MAX_ID_DIGITS = 39
#: A column of quantities is nonzero in at most this fraction of its rows.
_MAX_QUANTITY_DENSITY = 0.75
#: In a one-hot column, at most one value in this many is no flag. The reader reports those.
_VALUES_PER_INVALID_FLAG = 10
#: Suggestions consider the first so many columns, and offer so many for each layout.
_MAX_INSPECTED_COLUMNS, _MAX_SUGGESTIONS = 200, 3
#: The number of columns at each end of a one-hot table that are checked for ids.
_ID_SEARCH_WIDTH = 8


def get_requested_layout(request: Request, header: Iterable[str]) -> str | None:
    """Return the layout that the options select, or `table` if `header` names a model's column."""
    options = request.options
    if options.layout or options.basket or options.quantity:
        return options.layout or "long"
    expected = {normalize_column_name(column.name) for column in request.expects or ()}
    # A number in the first row may be an item, so only other names are evidence.
    keys = (normalize_column_name(name) for name in header if not name.isdecimal())
    return "table" if expected and not options.item and not expected.isdisjoint(keys) else None


def infer_layout(request: Request, table: TableSample) -> str:
    """Return the requested or the only plausible layout. Raise if there are several."""
    if layout := get_requested_layout(request, table.names.all):
        return layout
    if find_list_column(request, table) is not None:
        return "baskets"
    if request.options.item:
        return "long"
    indexes = _find_candidate_columns(request.options, table.names)
    if all(_is_flag_column(table, index) for index in indexes):
        return "onehot"
    names = [table.names.all[index] for index in indexes]
    columns = list(map(table.get_first_values, indexes))
    raise request.create_ambiguity_error(
        f"{table.names.source} is a table of {counted(len(names), 'column')} "
        f"({format_list(names)}), which can hold baskets in several ways",
        _suggest_layouts(names, columns, table.header_line_number),
    )


def find_list_column(request: Request, table: TableSample) -> int | None:
    options, names = request.options, table.names
    indexes = (
        [names.find(options.item)] if options.item else _find_candidate_columns(options, names)
    )
    if options.item_separator:
        return indexes[0]
    indexes = [index for index in indexes if _is_list_column(table, index)]
    if len(indexes) > 1:
        list_names = [names.all[index] for index in indexes]
        raise request.create_ambiguity_error(
            f"{names.source} has several columns of lists ({format_list(list_names)})",
            [(f"each list in {name!r} is a basket", {"item": name}) for name in list_names[:6]],
        )
    return indexes[0] if indexes else None


def create_long_layout_error(request: Request, table: TableSample) -> InputError:
    """Return the error for a long table that lacks `basket` or `item`, with a suggestion."""
    options, names = request.options, table.names
    indexes = _find_candidate_columns(options, names)
    item_index = names.find(options.item) if options.item else None
    choices = _suggest_long_layouts(
        [names.all[index] for index in indexes],
        list(map(table.get_first_values, indexes)),
        None if item_index is None else names.all[item_index],
    )[:1]
    if item_index is not None and not (options.layout or options.quantity):
        separator = _find_separator(table.get_first_values(item_index))
        if separator:
            return request.create_ambiguity_error(
                f"Cells of {quote(names.all[item_index])} contain {separator!r}",
                [
                    ("each cell is a basket", {"item_separator": separator}),
                    *((meaning, {"basket": added["basket"]}) for meaning, added in choices),
                ],
            )
    example = " ".join(
        request.format_option(name, value)
        for _, added in choices
        for name, value in added.items()
        if not getattr(options, name)
    )
    return InputError(
        f"A long table needs a basket and an item column; {names.source} has "
        f"{format_list(names.all, 20)}." + (f" Perhaps add {example}." if example else "")
    )


def reject_id_columns(request: Request, table: TableSample, indexes: list[int]) -> None:
    """Stop at a column of basket ids, which as quantities would be an item of every basket."""
    names = table.names
    if request.options.quantity is not None:
        names.find(request.options.quantity)
        return
    # Ids are at the edges of a pivot table, and sampling every column of a wide one is slow.
    for index in sorted({*indexes[:_ID_SEARCH_WIDTH], *indexes[-_ID_SEARCH_WIDTH:]}):
        name = names.all[index]
        if _is_id_column(name, table.get_first_values(index), index):
            raise request.create_ambiguity_error(
                f"Column {quote(name)} of {names.source} holds distinct integers",
                [
                    ("they are ids", {"ignore": [name]}),
                    ("they are quantities of an item", {"quantity": name}),
                ],
            )


def find_common_separator(values: _Values) -> str | None:
    """Return the item separator that most of `values` contain, if there is one."""
    return _find_separator(values, min_fraction=0.5) if len(values) > 1 else None


def find_padding_marker(rows: Iterable[Sequence[object]]) -> str | None:
    """Return a missing-value marker, such as NaN, that pads the ends of `rows`."""
    ends = (row[-1] for row in rows if len(row) > 2 and row[-1] == row[-2])
    return next((end for end in ends if end and type(end) is str and cells.is_missing(end)), None)


def _find_candidate_columns(options: InputOptions, names: ColumnNames) -> list[int]:
    ignored = set(map(names.find, options.ignore))
    indexes = sorted(set(map(names.find, options.columns))) or range(len(names.all))
    return [index for index in indexes if names.all[index] and index not in ignored]


def _is_list_column(table: TableSample, index: int) -> bool:
    if not table.is_untyped:
        return is_list_type(table.get_type(index))
    texts = list(filter(None, table.get_first_values(index)))
    return bool(texts) and all(parse_list_literal(text) is not None for text in texts)


def _is_flag_column(table: TableSample, index: int) -> bool:
    if table.get_type(index) == pa.bool_():
        return True
    values = table.get_first_values(index)
    counts = Counter(str(value) for value in values if value is not None and value == value)
    invalid_count = sum(count for text, count in counts.items() if not cells.is_flag(text))
    return _VALUES_PER_INVALID_FLAG * invalid_count <= len(values)


def _find_separator(values: _Values, min_fraction: float = 0) -> str | None:
    """Return the most frequent separator, if more than `min_fraction` of `values` contain it."""
    texts = [value for value in values if type(value) is str]
    # A tie goes to the separator that is least likely inside an item.
    counts = {separator: sum(separator in text for text in texts) for separator in "|;,"}
    separator = max(counts, key=counts.__getitem__)
    return separator if counts[separator] > min_fraction * len(values) else None


def _is_id_column(name: str, values: _Values, index: int) -> bool:
    """Return whether a column of a pivot table appears to hold basket ids, not quantities."""
    texts = [str(value).removesuffix(".0") for value in values]
    if not all(text.isdecimal() and len(text) <= _MAX_ID_DIGITS for text in texts):
        return False
    numbers = list(map(int, texts))
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) <= 1:
        return False
    is_ascending_first = index == 0 and len(numbers) > 2 and numbers == sorted(numbers)
    has_id_name = bool(_KEY_NAME.search(name) or cells.HEADER_WORD.fullmatch(name))
    return is_ascending_first or has_id_name or len(numbers) >= _MIN_DISTINCT_ID_COUNT


def _suggest_long_layouts(
    names: list[str], columns: list[_Values], item_name: str | None = None
) -> list[Choice]:
    """Return the likeliest pairs of a key and an item column. `item_name` fixes the latter."""
    texts = [list(map(str, values)) for values in columns]

    def measure_repetition(index: int) -> float:
        pairs = list(pairwise(texts[index]))
        return sum(left == right for left, right in pairs) / max(len(pairs), 1)

    def rank_as_key(index: int) -> tuple[bool, bool, int]:
        return not _KEY_NAME.search(names[index]), measure_repetition(index) == 0, index

    def rank_as_item(index: int) -> tuple[bool, bool, float, int]:
        has_values = any(cells.is_value(text) or ":" in text for text in texts[index][:5])
        return not _ITEM_NAME.search(names[index]), has_values, measure_repetition(index), -index

    indexes = [index for index, name in enumerate(names[:_MAX_INSPECTED_COLUMNS]) if name]
    keys = sorted((index for index in indexes if names[index] != item_name), key=rank_as_key)
    items = [names.index(item_name)] if item_name in names else sorted(indexes, key=rank_as_item)
    item = next((index for index in items if index != keys[0]), None) if keys else None
    if item is None:
        return []
    keys = [key for key in keys if key != item and (key == keys[0] or measure_repetition(key) > 0)]
    quantity_names = [name for name in names if _QUANTITY_NAME.search(name)]
    quantity = {"quantity": quantity_names[0]} if quantity_names else {}
    return [
        (
            f"rows with the same {quote(names[key])} are a basket of {quote(names[item])}",
            {"basket": [names[key]], "item": names[item], **quantity},
        )
        for key in keys[:_MAX_SUGGESTIONS]
    ]


def _suggest_layouts(
    names: list[str], columns: list[_Values], header_line_number: int | None
) -> list[Choice]:
    choices: list[Choice] = [
        (f"each cell of {quote(name)} is a basket", {"item": name, "item_separator": separator})
        for name, values in zip(names[:_MAX_INSPECTED_COLUMNS], columns, strict=False)
        if (separator := find_common_separator(values))
    ]
    choices = choices[:_MAX_SUGGESTIONS] + _suggest_long_layouts(names, columns)
    non_items = [
        name
        for index, (name, values) in enumerate(zip(names, columns, strict=True))
        if _is_id_column(name, values, index)
        or not (_can_be_flags(values) or _can_be_quantities(values))
    ]
    if 2 * len(non_items) < len(names):
        as_onehot = {"layout": "onehot", **({"ignore": non_items} if non_items else {})}
        choices.insert(0, ("each column is an item, present if above zero", as_onehot))
    choices.append(("each row is a basket of column=value", {"layout": "table"}))
    marker = find_padding_marker(zip(*columns, strict=False))
    as_cells = {"layout": "baskets", **({"missing": [marker]} if marker else {})}
    if header_line_number:
        below_header = {**as_cells, "skip_rows": header_line_number}
        choices.append(("each row below the header is a basket of its cells", below_header))
    choices.append(("each row is a basket of its cells", as_cells))
    return choices


def _can_be_flags(values: _Values) -> bool:
    markers = {*cells.FLAG_LETTERS, *cells.MISSING_MARKERS}
    return cells.are_flags(value for value in values if str(value).lower() not in markers)


def _can_be_quantities(values: _Values) -> bool:
    texts = [text for text in map(str, values) if not cells.is_missing(text)]
    nonzero_count = sum(cells.parse_flag(text) is not False for text in texts)
    return all(map(cells.is_number, texts)) and nonzero_count <= _MAX_QUANTITY_DENSITY * len(values)
