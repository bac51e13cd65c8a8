"""The Parquet file of a forest: a row for each node, and the other fields as metadata."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from freeride import Column, InputError, TableResult, decode_schema, encode_schema
from freeride.buffers import offsets_of, to_arrow, to_lists, to_numpy
from freeride_plugins.trees.ensemble import Ensemble
from freeride_plugins.trees.io.values import require
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.model import ForestModel

FORMAT, VERSION, PLUGIN = "freeride-forest", 1, "random-forest"
_NODE_TYPES = {
    "column": np.int32,
    "left": np.int32,
    "threshold": np.float64,
    "threshold_error": np.int16,
    "missing_left": np.bool_,
    "weights": np.float64,
}


def write_forest(forest: ForestModel, path: str | Path) -> None:
    """The file holds nothing that depends on how the forest was computed."""
    ensemble = forest.ensemble
    trees = np.repeat(np.arange(len(ensemble), dtype=np.int32), np.diff(ensemble.tree_offsets))
    arrays = {"tree": to_arrow(trees)}
    arrays |= {name: to_arrow(getattr(ensemble, name)) for name in _NODE_TYPES}
    arrays["categories"] = to_lists(ensemble.subset_offsets, to_arrow(ensemble.subset_codes))
    is_leaf = ensemble.column < 0
    for output, leaf_values in enumerate(ensemble.values.T):
        values = np.zeros(len(trees))
        values[is_leaf] = leaf_values
        arrays[f"value_{output}"] = to_arrow(values)
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "columns": encode_schema(forest.columns),
        "label": encode_schema([forest.label]),
        "importances": forest.column_importances.tolist(),
        "oob_metrics": encode_metrics(forest.oob_metrics),
        "holdout_metrics": encode_metrics(forest.holdout_metrics),
        "confusion": None if forest.confusion is None else forest.confusion.tolist(),
    }
    table = TableResult(pa.Table.from_arrays([*arrays.values()], [*arrays]), metadata)
    table.plugin, table.options = PLUGIN, forest.settings
    table.save(path)


def read_forest[T: ForestModel](forest_class: type[T], path: Path) -> T:
    """Validate the file, since the kernels check no index, and return it as a `forest_class`."""
    table = TableResult.load(path)
    saved = table.metadata
    if saved.get("format") != FORMAT:
        raise InputError(f"{path} is not a forest that freeride saved.")
    if (version := saved.get("version")) != VERSION:
        raise InputError(
            f"{path} has format version {version!r:.40}; this freeride reads version {VERSION}."
        )
    try:
        columns, (label,) = tuple(decode_schema(saved["columns"])), decode_schema(saved["label"])
        output_count = 1 if label.categories is None else len(label.categories)
        ensemble = _decode_ensemble(table.to_arrow(), output_count)
        _check_ensemble(ensemble, columns)
        importances = np.array(saved["importances"], float).reshape(len(columns))
        forest = forest_class(columns, label, ensemble, importances, dict(table.options))
        forest.oob_metrics = decode_metrics(saved["oob_metrics"])
        forest.holdout_metrics = decode_metrics(saved["holdout_metrics"])
        if saved["confusion"] is not None:
            forest.confusion = np.array(saved["confusion"], int).reshape(output_count, output_count)
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return forest


def encode_metrics(metrics: Mapping[str, float] | None) -> dict[str, float | None] | None:
    """JSON has no NaN, so an undefined metric is null."""
    if metrics is None:
        return None
    return {name: None if math.isnan(value) else value for name, value in metrics.items()}


def decode_metrics(saved: Any) -> dict[str, float] | None:
    if saved is None:
        return None
    return {
        name: math.nan if value is None else float(value) for name, value in dict(saved).items()
    }


def _decode_ensemble(table: pa.Table, output_count: int) -> Ensemble:
    def read(values: Any, dtype: Any) -> np.ndarray:
        require(values.type == pa.from_numpy_dtype(dtype), "a column has another type")
        require(not values.null_count, "a column has nulls")
        return np.ascontiguousarray(to_numpy(values))

    columns = {name: table[name].combine_chunks() for name in table.column_names}
    arrays = {name: read(columns[name], dtype) for name, dtype in _NODE_TYPES.items()}
    trees, is_leaf = read(columns["tree"], np.int32), arrays["column"] < 0
    values = [read(columns[f"value_{index}"], float)[is_leaf] for index in range(output_count)]
    return Ensemble(
        tree_offsets=np.append(np.flatnonzero(np.diff(trees, prepend=-1)), len(trees)),
        subset_offsets=offsets_of(columns["categories"]).astype(np.int64),
        subset_codes=read(columns["categories"].values, np.int32),
        values=np.column_stack(values),
        **arrays,
    )


def _check_ensemble(ensemble: Ensemble, columns: Sequence[Column]) -> None:
    offsets, is_split = ensemble.tree_offsets, ensemble.column >= 0
    require(len(ensemble) and offsets[0] == 0, "it has no trees")
    require(ensemble.column.min() >= -1, "a node has no such column")
    require(ensemble.column.max() < len(columns), "a node has no such column")
    roots, split_counts = np.repeat(offsets[:-1], np.diff(offsets)), np.cumsum(is_split)
    preceding_counts = split_counts - is_split
    split_counts -= preceding_counts[roots]
    left, indexes = 2 * split_counts - 1, np.arange(len(roots)) - roots
    is_valid = (ensemble.left == left) & (left > indexes)
    sizes = 2 * np.add.reduceat(is_split, offsets[:-1], dtype=np.int64) + 1
    require(
        is_valid[is_split].all() and np.array_equal(sizes, np.diff(offsets)),
        "its nodes are not in order, level by level",
    )
    needs_subset = np.array([*map(is_unordered, columns), False])[ensemble.column]
    has_subset = np.diff(ensemble.subset_offsets) > 0
    require(np.array_equal(needs_subset, has_subset), "a node has no list of categories")
    require((ensemble.weights > 0).all(), "a node has no weight")
    require(np.isfinite(ensemble.values).all(), "a leaf has no value")
