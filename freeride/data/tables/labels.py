"""Decides whether a label holds classes, and checks that it belongs to the rows of the input."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import to_numpy
from freeride.chunks import Column
from freeride.data.messages import format_list, quote
from freeride.data.parsing import cells
from freeride.data.request import Choice, Request
from freeride.dataset import Local
from freeride.errors import InputError, UsageError

#: An integer label may have this many classes, or the square root of the row count if larger.
MAX_INTEGER_CLASS_COUNT = 20


def get_label_name(label: Any) -> str:
    """Return the name of a label that is given as values."""
    name = getattr(label.part if isinstance(label, Local) else label, "name", None)
    return name if isinstance(name, str) and name else "label"


def check_pandas_index(source: Any, label: Any, role: str) -> None:
    """Reject a pandas label or weight whose index is a permutation of that of `source`."""
    source, label = (value.part if isinstance(value, Local) else value for value in (source, label))
    if not hasattr(source, "iloc") or not hasattr(label, "iloc"):
        return
    rows, labels = source.index, label.index
    if len(rows) != len(labels) or rows.nlevels != labels.nlevels or rows.equals(labels):
        return
    if labels.isin(rows).all() and rows.isin(labels).all():
        raise InputError(
            f"The index of the {role} is a permutation of the index of the data. Pass "
            f"{role}.loc[data.index] to pair them by index, or {role}.to_numpy() to pair them by "
            "position."
        )


def create_numeric_label(name: str) -> Column:
    return Column(name, "number", "float64")


def reject_categorical_option(request: Request, name: str, role: str) -> None:
    option = request.format_option("categorical", [name])
    raise UsageError(f"{option} does not apply to a {role} that must be a number.")


def has_fraction(values: np.ndarray | None) -> bool:
    return (
        values is not None and values.dtype.kind == "f" and bool((values > np.floor(values)).any())
    )


def are_classes(request: Request, label: Column, row_count: int, *, is_text: bool) -> bool:
    """Return whether `label` holds classes, or raise if the request does not settle that.

    `is_text`: its strings may denote numbers.
    """
    values = _convert_classes(label.categories, is_text)
    if values is None:
        return True
    max_class_count = max(MAX_INTEGER_CLASS_COUNT, math.sqrt(row_count))
    if has_fraction(values):
        if request.label_type == "auto":
            return False
        is_fraction = values > np.floor(values)
        example = float(values[is_fraction.argmax()])
        cause = f"has fractional values such as {example:g}"
    elif len(values) > max_class_count and request.task != "classification":
        cause = f"has {len(values):,} different values in {row_count:,} rows"
    else:
        return True
    problem = f"The label {quote(label.name)} {cause}, so it looks like a quantity"
    choices: list[Choice] = [("each value is a class", {"categorical": [label.name]})]
    if request.task is not None:
        choices.insert(0, ("it is a number to predict", {"task": "regression"}))
    elif request.label_type == "class":
        problem += ", but only classes can be predicted"
    raise request.create_ambiguity_error(problem, choices)


def check_class_spellings(request: Request, source_name: str, label: Column) -> None:
    """Reject `NA` or a second spelling such as `1.0` among numbers: it would become a class."""
    assert label.categories is not None
    classes = label.categories.to_pylist()
    if not all(cells.is_number(text) or cells.is_missing(text) for text in classes):
        return
    invalid, spellings = list(filter(cells.is_missing, classes)), dict[float, str]()
    for text in filter(cells.is_number, classes):
        value = float(text.replace(",", "."))
        if (first := spellings.setdefault(value, text)) != text and abs(value) < 2**53:
            invalid += [first, text]
    if invalid and len(spellings) > 1:
        option = request.format_option("categorical", [label.name])
        raise InputError(
            f"{source_name}: the label {quote(label.name)} holds {format_list(invalid)} "
            f"among numbers. Correct that, or add {option} if every spelling is a class."
        )


def convert_to_numbers(values: Sequence[Any], is_text: bool) -> np.ndarray | None:
    """Return `values` as float64, or None unless all are numbers or, if `is_text`, denote them."""
    if all(isinstance(value, int | float | Decimal) for value in values):
        return np.array(values, np.float64)
    if is_text and all(isinstance(value, str) for value in values):
        texts = [text for text in values if not cells.is_missing(text)]
        if all(map(cells.is_number, texts)) and not any(map(cells.has_leading_zero, texts)):
            return np.array([float(text.replace(",", ".")) for text in texts])
    return None


def _convert_classes(classes: pa.Array, is_text: bool) -> np.ndarray | None:
    if pa.types.is_integer(classes.type) or pa.types.is_floating(classes.type):
        return to_numpy(classes).astype(np.float64)
    if pa.types.is_decimal(classes.type) or (is_text and classes.type == pa.string()):
        return convert_to_numbers(classes.to_pylist(), is_text)
    return None
