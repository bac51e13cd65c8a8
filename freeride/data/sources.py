"""Classifies the Python object that the user gave as the input."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol

import numpy as np

from freeride.data.messages import format_list
from freeride.data.request import Request
from freeride.errors import InputError

#: `none` is the kind of a rank that has no part of a local source.
type SourceKind = Literal["files", "lists", "sparse", "array", "columns", "none"]


class SliceableArray(Protocol):
    """A numpy array, a CSR matrix, an HDF5 data set, or anything else that slices into rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def classify_source(request: Request, source: Any, is_local: bool) -> tuple[SourceKind, Any]:
    """Return the kind of `source`, and `source` in the form that the reader of that kind takes."""
    options, reads_baskets = request.options, request.kind == "baskets"
    has_columns = options.item or options.sequence
    reads_sequence_lists = request.kind == "sequences" and not has_columns
    if isinstance(source, str | os.PathLike):
        return "files", [source]
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], str | os.PathLike):
            return "files", source
        if source and all(isinstance(row, Mapping) for row in source):
            names = dict.fromkeys(name for row in source for name in row)
            return "columns", {name: [row.get(name) for row in source] for name in names}
        if is_local and not source:
            return "none", None
    elif source is None and is_local:
        return "none", None
    elif hasattr(type(source), "collect_batches"):  # A polars LazyFrame.
        return "columns", source
    elif hasattr(source, "tocsr"):
        return (
            ("sparse", source) if reads_baskets or request.is_sparse else ("array", source.tocsr())
        )
    elif hasattr(source, "__arrow_c_stream__") or isinstance(source, Mapping):
        return "columns", source
    elif hasattr(source, "shape") and hasattr(source, "dtype"):
        if is_local and tuple(source.shape) == (0,):
            return "none", None
        is_ragged = len(source.shape) == 1 and source.dtype == object
        is_lists = reads_sequence_lists or (reads_baskets and is_ragged)
        return ("lists", list(source)) if is_lists and source.shape else ("array", source)
    elif isinstance(source, io.IOBase):
        raise InputError("Cannot read an open file. Give its path, or '-' for standard input.")
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        return classify_source(request, list(source), is_local)
    else:
        raise InputError(
            f"Cannot read a value of type {type(source).__name__}. Give paths, lists, an array, "
            "a sparse matrix or a data frame."
        )
    if reads_sequence_lists or (
        reads_baskets and options.layout in (None, "baskets") and not has_columns
    ):
        return "lists", source
    try:
        array = np.array(source)
    except ValueError:
        raise InputError("The rows must all have the same length.") from None
    return "array", array if array.dtype.kind in "biuf" else np.array(source, object)


def merge_source_kinds(request: Request, rank_kinds: Iterable[SourceKind]) -> SourceKind:
    """Return the kind that the parts of all ranks share."""
    kinds = sorted({kind for kind in rank_kinds if kind != "none"})
    if len(kinds) > 1:
        raise InputError(f"The ranks' parts must be of one kind, not {format_list(kinds)}.")
    if not kinds and not request.reads_items:
        raise InputError("No rank has any rows.")
    return kinds[0] if kinds else "lists"


def check_dimensions(array: SliceableArray) -> None:
    if len(array.shape) not in (1, 2):
        raise InputError(f"An array must have rows and columns, not the shape {array.shape}.")
