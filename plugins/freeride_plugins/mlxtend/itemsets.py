"""`apriori`, `fpgrowth`, `fpmax` and `hmine`. All run on freeride's FP-growth."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import freeride
from freeride import UsageError
from freeride.buffers import to_numpy
from freeride_plugins.associations.io.frames import to_object_column
from freeride_plugins.associations.itemset_array import ItemsetArray
from freeride_plugins.mlxtend.frames import (
    compute_item_supports,
    read_cells,
    to_csr,
    to_python_scalar,
)
from freeride_plugins.mlxtend.missing_values import MaskedCounter


def apriori(
    df: pd.DataFrame,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """Mine the frequent itemsets of a one-hot frame. The last three options have no effect."""
    return _mine(df, "frequent", min_support, False, use_colnames, max_len)


def fpgrowth(
    df: pd.DataFrame,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Mine the frequent itemsets of a one-hot frame, as `support` and `itemsets`."""
    return _mine(df, "frequent", min_support, null_values, use_colnames, max_len)


def fpmax(
    df: pd.DataFrame,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Mine the maximal itemsets of a one-hot frame, as `support` and `itemsets`."""
    return _mine(df, "maximal", min_support, null_values, use_colnames, max_len)


def hmine(
    df: pd.DataFrame,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Mine the frequent itemsets of a one-hot frame, as `support` and `itemsets`."""
    return _mine(df, "frequent", min_support, False, use_colnames, max_len)


def _mine(
    df: pd.DataFrame,
    target: str,
    min_support: float,
    null_values: bool,
    use_colnames: bool,
    max_len: int | None,
) -> pd.DataFrame:
    if not 0 < min_support <= 1:
        raise UsageError(
            "`min_support` must be a positive number within the interval `(0, 1]`. "
            f"Got {min_support}."
        )
    is_true, is_missing = read_cells(df, null_values)
    cells = is_true
    if is_missing is not None:
        # As in mlxtend, the candidates are the itemsets that are frequent if missing means true.
        cells = (is_true | is_missing) & (compute_item_supports(is_true, is_missing) >= min_support)

    itemsets = ItemsetArray.concatenate([])
    if df.size:
        min_count = _compute_min_count(min_support, len(df))
        result = freeride.run(
            "fpgrowth",
            to_csr(cells),
            target=target,
            min_count=min_count,
            max_length=max_len or None,
        )
        if len(result):
            itemsets = ItemsetArray.from_batches(
                result.read_coded_batches(), to_numpy(result.labels)
            )
    itemsets = _sort_by_length_and_items(itemsets)

    support = itemsets.counts / max(len(df), 1)
    if is_missing is not None:
        counter = MaskedCounter(is_true, is_missing)
        known_counts = counter.count_rows(known=[itemsets])
        support = counter.count_rows(true=[itemsets]) / np.maximum(known_counts, 1)
        rows = np.flatnonzero(support >= min_support)
        itemsets, support = itemsets.take(rows), support[rows]
    labels = list(map(to_python_scalar, df.columns) if use_colnames else range(df.shape[1]))
    column = to_object_column([itemsets.to_lists()], labels, frozenset)
    return pd.DataFrame({"support": support, "itemsets": column})


def _compute_min_count(min_support: float, row_count: int) -> int:
    """Return the lowest count whose `support` in the frame is at least `min_support`."""
    start = max(math.floor(min_support * row_count) - 1, 1)
    return next(count for count in range(start, row_count + 1) if count / row_count >= min_support)


def _sort_by_length_and_items(itemsets: ItemsetArray) -> ItemsetArray:
    # As big-endian byte strings, Arrow sorts the itemsets lexicographically.
    buffers = [None, pa.py_buffer(itemsets.offsets * 4), pa.py_buffer(itemsets.items.astype(">i4"))]
    keys = pa.Array.from_buffers(pa.large_binary(), itemsets.size, buffers, 0)
    order = to_numpy(pc.sort_indices(keys)).astype(np.int64)
    by_length = np.argsort(itemsets.lengths[order], kind="stable")
    return itemsets.take(order[by_length])
