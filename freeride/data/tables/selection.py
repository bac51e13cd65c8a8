"""Selects the feature columns of an input, and matches them to those of a model."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

from freeride.chunks import Column
from freeride.data.column_names import ColumnNames, check_column_count
from freeride.data.diagnostics import Diagnostics
from freeride.data.inference.table_sample import TableSample
from freeride.data.messages import format_list, quote
from freeride.data.request import Request
from freeride.data.tables.vectors import get_element_name, get_vector_length
from freeride.errors import InputError, UsageError


@dataclass(frozen=True)
class Feature:
    """The source of one column of the chunks."""

    #: The column of the input, or None for a column that the model does not require.
    index: int | None
    #: In a column of vectors, the position in each vector.
    element: int | None = None
    expected: Column | None = None


def select_features(
    request: Request, diagnostics: Diagnostics, table: TableSample, label_index: int | None
) -> list[Feature]:
    """Return the features of `table`, or its match for each column of `request.expects`.

    Columns match by name if both sides have names, and otherwise by position.
    """
    names, expects = table.names, request.expects
    if expects is None:
        return _expand_vectors(
            request, table, names.select_columns(request, diagnostics, label_index)
        )
    ignored = names.find_all(request, request.options.ignore)
    features = _expand_vectors(request, table, range(len(names.all)), ignored)
    if any(feature.element is not None for feature in features):
        header = [
            names.all[feature.index or 0]
            if feature.element is None
            else get_element_name(names.all[feature.index or 0], feature.element)
            for feature in features
        ]
        names = ColumnNames(names.source, header if names.has_header else None, len(header))
        label_index = None if label_index is None else features.index(Feature(label_index))
    if request.kind == "matrix":
        expects = tuple(replace(column, required=True) for column in expects)
    positions: Sequence[int | None]
    if is_by_name := _is_matched_by_name(request, diagnostics, names, expects):
        positions = [
            names.find(column.name, by_number=False) if column.required else None
            for column in expects
        ]
    else:
        positions = _match_by_position(request, diagnostics, names, expects, label_index)
    selected = [
        replace(features[position], expected=column)
        if position is not None and column.required
        else Feature(None, expected=column)
        for position, column in zip(positions, expects, strict=True)
    ]
    if is_by_name:
        _check_not_excluded(
            request, diagnostics, table.names, [feature.index for feature in selected]
        )
    _check_vector_lengths(table, selected)
    return selected


def _check_vector_lengths(table: TableSample, features: Sequence[Feature]) -> None:
    """Reject vectors that are longer than the model's, since they would be truncated."""
    counts = Counter(feature.index for feature in features if feature.element is not None)
    for index, count in counts.items():
        if index is not None and (length := get_vector_length(table, index)) != count:
            raise InputError(
                f"{table.names.source}: the vectors in column {quote(table.names.all[index])} have "
                f"length {length}, but must have length {count}."
            )


def _expand_vectors(
    request: Request, table: TableSample, indexes: Iterable[int], ignored: Container[int] = ()
) -> list[Feature]:
    """Return a feature for each column, or in a matrix for each element of its vectors."""
    features: list[Feature] = []
    for index in indexes:
        may_be_vector = request.kind == "matrix" and index not in ignored
        length = get_vector_length(table, index) if may_be_vector else 0
        features += [Feature(index, element) for element in range(length)] or [Feature(index)]
    return features


def _is_zero_based(request: Request, expects: Sequence[Column]) -> bool:
    """Return whether the model's columns have the default names of pandas: 0, 1, ..."""
    return "0" in (request.training_label, *(column.name for column in expects))


def _is_matched_by_name(
    request: Request, diagnostics: Diagnostics, names: ColumnNames, expects: Sequence[Column]
) -> bool:
    expected = [column.name for column in expects]
    if not names.has_header or not all(map(str.isdecimal, expected)):
        return names.has_header
    # Numbers are either names from a header, or positions from 1 in an input that had none.
    has_required = all(column.name in names for column in expects if column.required)
    if _is_zero_based(request, expects):
        return has_required and any(name in names for name in expected)
    if not all(name in names for name in expected):
        return has_required and len(names.all) < len(expected) and "0" not in names
    if names.all != [str(index) for index in range(len(names.all))]:
        return True
    if request.training_label == str(len(names.all)):
        return False
    if request.options.ignore or request.options.columns:
        return len(names.select_columns(request, diagnostics)) != len(expected)
    raise request.create_ambiguity_error(
        f"{names.source} numbers its columns from 0, and the model's columns "
        f"{format_list(expected)} "
        "may be names or positions from 1",
        [
            ("they are names", {"columns": expected}),
            ("they are positions", {"columns": [str(int(name) - 1) for name in expected]}),
        ],
    )


def _match_by_position(
    request: Request,
    diagnostics: Diagnostics,
    names: ColumnNames,
    expects: Sequence[Column],
    label_index: int | None,
) -> list[int]:
    expected = [column.name for column in expects]
    if len(names.all) == len(expected) and label_index is None:
        return list(range(len(expected)))
    indexes = names.select_columns(request, diagnostics, label_index)
    # An input like the training input still holds the label.
    if len(indexes) > len(expected) and all(map(str.isdecimal, expected)):
        first_number = 0 if _is_zero_based(request, expects) else 1
        positions = [int(name) - first_number for name in expected]
        if max(positions, default=0) < len(names.all):
            return positions
    check_column_count(expected, len(indexes))
    return indexes


def _check_not_excluded(
    request: Request, diagnostics: Diagnostics, names: ColumnNames, indexes: Sequence[int | None]
) -> None:
    options = request.options
    if request.is_secondary or not (options.ignore or options.columns):
        return
    selected = set(names.select_columns(request, diagnostics))
    excluded = [
        names.all[index] for index in indexes if index is not None and index not in selected
    ]
    if excluded:
        raise UsageError(
            f"The model needs {format_list(excluded)}, which --ignore and --columns cannot "
            "leave out."
        )
