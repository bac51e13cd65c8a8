"""The JSON form of a tree. It holds nothing that depends on how the tree was computed.

Version 2 adds read settings and ordered categories to `column_types`. A tree that has neither is
written as version 1. Version 3 is for regression and row weights, whose nodes have more fields.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from freeride import Column, InputError, decode_column, encode_column
from freeride_plugins.trees.class_weights import MAX_WEIGHT
from freeride_plugins.trees.criteria import KERNEL_CRITERIA, SQUARED_ERROR
from freeride_plugins.trees.io.values import require
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.model import TreeModel
from freeride_plugins.trees.nodes import Nodes
lazy from freeride_plugins.trees.io.forest_file import decode_metrics, encode_metrics

FORMAT = "freeride-tree"
#: The plugin that opens the file. All learners write the same bytes.
PLUGIN = "spies"
_COUNTS_PER_BLOCK = 10_000
# The only infinite threshold: no float lies between it and the lowest finite one.
_NEGATIVE_INFINITY = "-Infinity"
_ORDER_MESSAGE = "its nodes are not in order, level by level"

type JsonObject = Mapping[str, Any]


def encode_tree(tree: TreeModel) -> dict[str, Any]:
    header = _encode_header(tree)
    return header | {"nodes": _encode_nodes(tree.nodes, header["column_types"], 0, len(tree))}


def write_tree(tree: TreeModel, stream: BinaryIO) -> None:
    """Write one line for each key and each node."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    header = _encode_header(tree)
    lines = "".join(f'  "{key}": {encode(value)},\n' for key, value in header.items())
    stream.write(f'{{\n{lines}  "nodes": ['.encode())
    step = 1 + _COUNTS_PER_BLOCK // len(tree.class_weights)
    for start in range(0, len(tree), step):
        nodes = _encode_nodes(tree.nodes, header["column_types"], start, start + step)
        lines = ",\n    ".join(map(encode, nodes))
        stream.write(f"{',' if start else ''}\n    {lines}".encode())
    stream.write(b"\n  ]\n}\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error


def decode_tree[T: TreeModel](tree_class: type[T], saved: Any, source_name: str) -> T:
    """Validate `saved`, since the kernels check no index, and return it as a `tree_class`."""
    if not isinstance(saved, Mapping) or saved.get("format") != FORMAT:
        raise InputError(f"{source_name} is not a tree that freeride saved.")
    try:
        if (version := saved["version"]) in (1, 2, 3):
            return tree_class(**_decode_fields(saved))
        message = f"has format version {version!r:.40}; this freeride reads versions 1 to 3"
    except KeyError as error:
        message = f"is damaged: {error} is missing"
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        message = f"is damaged: {error}"
    raise InputError(f"{source_name} {message}.")


def _encode_header(tree: TreeModel) -> dict[str, Any]:
    label = encode_column(tree.label)
    version = 2 if any(column.has_read_settings for column in tree.columns) else 1
    header = {
        "format": FORMAT,
        "version": version if tree.nodes.weights is None else 3,
        "plugin": PLUGIN,
        "label": tree.label.name,
        "classes": label.get("categories"),
        "class_type": label["type"],
        "class_weights": tree.class_weights.tolist(),
        "criterion": tree.criterion,
        "options": dict(tree.settings),
        "columns": [column.name for column in tree.columns],
        "column_types": [encode_column(column) for column in tree.columns],
        "columns_with_gaps": list(tree.columns_with_gaps),
        "importances": list(tree.importances.values()),
        "confusion": None if tree.confusion is None else tree.confusion.tolist(),
    }
    if tree.nodes.weights is not None:
        header["holdout_metrics"] = encode_metrics(tree.holdout_metrics)
    return header


def _encode_nodes(
    nodes: Nodes, column_types: Sequence[JsonObject], start: int, end: int
) -> list[dict[str, Any]]:
    encoded: list[dict[str, Any]] = [{"counts": row} for row in nodes.counts[start:end].tolist()]
    for name, values in ("weights", nodes.weights), ("mean", nodes.means):
        if values is not None:
            for node, value in zip(encoded, values[start:end].tolist(), strict=True):
                node[name] = value
    indexes = start + np.flatnonzero(nodes.column[start:end] >= 0)
    arrays = nodes.column, nodes.threshold, nodes.missing_left, nodes.left
    for index, column, threshold, missing_left, left in zip(
        indexes.tolist(), *(array[indexes].tolist() for array in arrays), strict=True
    ):
        node, categories = encoded[index - start], column_types[column].get("categories")
        node["column"] = column
        if categories is None:
            node["threshold"] = _NEGATIVE_INFINITY if threshold == -math.inf else threshold
        elif "ordered" in column_types[column]:
            node["threshold"] = None if threshold is None else categories[threshold]
        else:
            node["categories"] = [categories[code] for code in nodes.subset(index).tolist()]
        node["missing_left"], node["left"], node["right"] = missing_left, left, left + 1
    return encoded


def _decode_fields(saved: JsonObject) -> dict[str, Any]:
    names, column_types = saved["columns"], saved["column_types"]
    require(_is_distinct_list(names), "the columns are not a list of different names")
    require(
        all(isinstance(entry, Mapping) for entry in column_types),
        "a column's type is not an object",
    )
    columns = tuple(decode_column(*pair) for pair in zip(names, column_types, strict=True))
    label_type = {"kind": "category", "type": saved["class_type"], "categories": saved["classes"]}
    has_weights = saved["version"] == 3
    is_regression = has_weights and saved["classes"] is None
    if is_regression:
        label_type = {"kind": "number", "type": saved["class_type"]}
    label = decode_column(saved["label"], label_type)
    # JSON can hold unpaired surrogates, which no output could encode.
    json.dumps([label.name, names, column_types], ensure_ascii=False).encode()
    class_count = 1 if is_regression else len(saved["classes"])
    nodes = _decode_nodes(saved["nodes"], columns, column_types)
    shape = len(nodes), class_count
    if has_weights:
        nodes = _decode_weights(nodes, saved["nodes"], shape, is_regression)
    else:
        require(nodes.counts.shape == shape, "the counts do not match the classes")
    require(nodes.counts.any(1).all(), "a node has no rows")
    weights = np.array(saved["class_weights"], float)
    are_in_range = (weights >= 1 / MAX_WEIGHT) & (weights <= MAX_WEIGHT)
    require(weights.shape == (class_count,) and are_in_range.all(), "class_weights is invalid")
    require(saved["criterion"] in KERNEL_CRITERIA, "the criterion is unknown")
    require((saved["criterion"] == SQUARED_ERROR) == is_regression, "the criterion does not match")
    options = saved["options"]
    require(
        isinstance(options, Mapping)
        and all(key.isidentifier() for key in options)
        and all(_is_finite(value) for key, value in options.items() if key != "max_depth")
        and (options.get("max_depth") is None or _is_finite(options["max_depth"])),
        "options is not an object of numbers",
    )
    with_missing = saved["columns_with_gaps"]
    require(
        _is_distinct_list(with_missing) and {*with_missing} <= {*names},
        "columns_with_gaps is invalid",
    )
    confusion = None if saved["confusion"] is None else _decode_counts(saved["confusion"])
    require(confusion is None or confusion.shape == (class_count,) * 2, "confusion is invalid")
    return {
        "columns": columns,
        "label": label,
        "nodes": nodes,
        "criterion": saved["criterion"],
        "class_weights": weights,
        "settings": dict(options),
        "columns_with_gaps": tuple(with_missing),
        "confusion": confusion,
        "holdout_metrics": decode_metrics(saved["holdout_metrics"]) if has_weights else None,
    }


def _decode_weights(
    nodes: Nodes, saved: Sequence[JsonObject], shape: tuple[int, int], has_means: bool
) -> Nodes:
    weights = np.array([node["weights"] for node in saved], float)
    require(nodes.counts.shape == (len(nodes), 1), "a node has several counts")
    require(weights.shape == shape, "the weights do not match the classes")
    is_valid = np.isfinite(weights).all() and (weights >= 0).all() and weights.any(1).all()
    require(is_valid, "a weight is invalid")
    if not has_means:
        return replace(nodes, weights=weights)
    require(all(_is_finite(node["mean"]) for node in saved), "a mean is not a number")
    return replace(nodes, weights=weights, means=np.array([node["mean"] for node in saved], float))


def _decode_nodes(
    saved: Sequence[JsonObject], columns: Sequence[Column], column_types: Sequence[JsonObject]
) -> Nodes:
    codes = [
        {value: code for code, value in enumerate(entry.get("categories", ()))}
        for entry in column_types
    ]
    node_count, next_child = len(saved), 1
    split_columns, left = np.full(node_count, -1, np.int32), np.full(node_count, -1)
    thresholds, missing_left = np.full(node_count, None), np.zeros(node_count, bool)
    offsets, subsets = np.zeros(node_count + 1, np.int64), []
    for index, node in enumerate(saved):
        if "column" not in node:
            require("left" not in node and "right" not in node, f"node {index} has no column")
        else:
            column, children = node["column"], (node["left"], node["right"])
            is_valid = type(column) is int and 0 <= column < len(columns)
            require(is_valid, f"node {index} has no such column")
            require(type(node["missing_left"]) is bool, f"missing_left of node {index} is invalid")
            is_valid = index < next_child and children == (next_child, next_child + 1)
            require(is_valid, _ORDER_MESSAGE)
            split_columns[index], left[index] = column, next_child
            missing_left[index], next_child = node["missing_left"], next_child + 2
            if is_unordered(columns[column]):
                is_valid = _is_distinct_list(node["categories"]) and node["categories"]
                require(is_valid, f"node {index} has no list of categories")
                require(not node["missing_left"], f"node {index} sends missing categories left")
                subsets += sorted(codes[column][value] for value in node["categories"])
            elif node["threshold"] is None:
                require(not node["missing_left"], f"node {index} sends everything left")
            else:
                threshold = _decode_threshold(node["threshold"], columns[column], codes[column])
                require(threshold is not None, f"node {index} has no threshold")
                thresholds[index] = threshold
        offsets[index + 1] = len(subsets)
    require(next_child == node_count, _ORDER_MESSAGE)
    counts = _decode_counts([node["counts"] for node in saved])
    subset_codes = np.array(subsets, np.int32)
    return Nodes(counts, split_columns, left, thresholds, missing_left, offsets, subset_codes)


def _decode_threshold(saved: Any, column: Column, codes: Mapping[Any, int]) -> float | None:
    """Return None if `saved` is not a valid threshold for `column`."""
    if column.ordered:
        return codes[saved] if codes[saved] < len(codes) - 1 else None
    if column.dtype == "float64" and saved in (_NEGATIVE_INFINITY, -math.inf):
        return -math.inf
    return saved if _is_finite(saved) and (column.kind != "date" or abs(saved) < 2**63) else None


def _decode_counts(rows: Any) -> np.ndarray:
    counts = np.array(rows)
    require(counts.dtype.kind == "i" and (counts >= 0).all(), "a count is not a whole number")
    require(counts.sum(dtype=float) < 2**63, "the counts are too large")
    return counts


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_distinct_list(values: Any) -> bool:
    return isinstance(values, list) and len({*values}) == len(values)
