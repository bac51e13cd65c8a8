"""Converts mlxtend's one-hot frames to the matrices that freeride reads."""

from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import sparse

from freeride import InputError


def to_python_scalar(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def to_csr(cells: Any) -> Any:
    """Convert a boolean matrix to baskets, whose items are its column indexes."""
    if sparse.issparse(cells):
        return cells.tocsr()
    is_column_major = cells.flags.f_contiguous
    matrix = cells.T if is_column_major else np.ascontiguousarray(cells)
    indexes = np.flatnonzero(matrix)
    offsets = np.searchsorted(indexes, np.arange(len(matrix) + 1) * matrix.shape[1])
    arrays = np.ones(len(indexes), bool), indexes % max(matrix.shape[1], 1), offsets
    return (sparse.csc_array if is_column_major else sparse.csr_array)(arrays, cells.shape).tocsr()


def read_cells(df: pd.DataFrame, null_values: bool) -> tuple[Any, np.ndarray | None]:
    """Return masks of the true cells and of the missing ones, which `null_values` allows."""
    if (
        df.size
        and hasattr(df, "sparse")
        and not null_values
        and not any(pd.isna(dtype.fill_value) or dtype.fill_value for dtype in df.dtypes)
    ):
        matrix = df.sparse.to_coo().tocsr()
        matrix.data = _to_masks(matrix.data, False)[0]
        matrix.eliminate_zeros()
        return matrix, None
    return _to_masks(df.to_numpy(), null_values)


def _to_masks(values: np.ndarray, null_values: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if values.dtype == bool:
        return values, None
    is_missing = pd.isna(values)
    if is_missing.any():
        if not null_values:
            raise InputError("The frame has missing values: fill them, or pass null_values=True.")
        values = np.where(is_missing, 0, values)
    is_true = values == 1
    is_invalid = ~is_true & (values != 0)
    if is_invalid.any():
        value = values[is_invalid][0]
        raise InputError(f"The allowed values are True, False, 0 and 1, not {value}.")
    return is_true, is_missing if is_missing.any() else None


def compute_item_supports(is_true: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """Return the fraction of each column's known cells that are true."""
    return is_true.sum(0) / np.maximum((~is_missing).sum(0), 1)
