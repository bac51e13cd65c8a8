"""Exports a tree or forest as an ONNX model that computes in float64.

`TreeEnsemble` gives a leaf only one output, so it finds each tree's leaf, and `Gather` then looks
up that leaf's values.
"""

from typing import Any

import numpy as np
lazy import onnx

from freeride import Column, UsageError
from freeride.buffers import take_ranges
from freeride_plugins.trees.ensemble import MAX_EXACT_FLOAT, Ensemble
from freeride_plugins.trees.io.values import list_categories, parse_missing_markers
from freeride_plugins.trees.model import BaseModel

_ML_DOMAIN = "ai.onnx.ml"
_BRANCH_LEQ, _BRANCH_MEMBER, _AGGREGATE_SUM = 0, 6, 1
# The code of the first unordered category. ONNX's reference evaluator ends a subset at a 0.
_FIRST_MEMBER = 1.0
# Protocol Buffers hold at most 2 GB, and a node with its leaf takes under 100 bytes.
_MAX_BYTES, _NODE_BYTES = 2 * 10**9, 50


class _Graph:
    """Names intermediate values so that none equals the name of a column."""

    def __init__(self, column_names: list[str]) -> None:
        self.nodes: list[Any] = []
        self._reserved = set(column_names)

    def create_name(self, name: str) -> str:
        while name in self._reserved:
            name += "_"
        return name

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = self.create_name(output or f"{operator}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, values: Any) -> str:
        return self.add_node("Constant", value=_to_tensor(values))


def build_onnx(model: BaseModel) -> bytes:
    try:
        helper = onnx.helper
    except ImportError as error:
        raise UsageError("ONNX needs a package: pip install 'freeride-mining[onnx]'.") from error
    ensemble, graph = model.ensemble, _Graph([column.name for column in model.columns])
    _check_model(model)
    # A model of only leaves still needs an input to count the rows.
    used = ensemble.used_columns.tolist() or [0]
    inputs, features = zip(*(_add_input(graph, model.columns[i]) for i in used), strict=True)
    leaves = graph.add_node(
        "TreeEnsemble",
        graph.add_node("Concat", *features, axis=1),
        domain=_ML_DOMAIN,
        **_encode_trees(ensemble, used),
    )
    indexes = graph.add_node("Cast", leaves, to=onnx.TensorProto.INT64)
    table = ensemble.values[:, 0] if model.is_regression else ensemble.values
    values = graph.add_node("Gather", graph.add_constant(table), indexes)
    name = "prediction" if model.is_regression else "probabilities"
    axes = graph.add_constant([1])
    mean = graph.add_node("ReduceMean", values, axes, output=name, keepdims=0)
    outputs = [_describe_value(mean, table, *table.shape[1:])]
    if not model.is_regression:
        classes = list_categories(model.label)
        is_number = isinstance(classes[0], int | float)
        labels = model.classes if is_number else np.array([*map(str, classes)], object)
        best = graph.add_node("ArgMax", mean, axis=1, keepdims=0)
        name = graph.add_node("Gather", graph.add_constant(labels), best, output="prediction")
        outputs.insert(0, _describe_value(name, labels))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ML_DOMAIN, 5)]
    result = helper.make_model(
        helper.make_graph(graph.nodes, "trees", inputs, outputs),
        opset_imports=opsets,
        ir_version=10,
        producer_name="freeride",
    )
    return bytes(result.SerializeToString())


def _check_model(model: BaseModel) -> None:
    ensemble = model.ensemble
    if _NODE_BYTES * len(ensemble.column) + ensemble.values.nbytes > _MAX_BYTES:
        raise UsageError("The model exceeds ONNX's 2 GB. Train with fewer --trees or --min-leaf 5.")
    is_large = np.abs(ensemble.threshold) >= MAX_EXACT_FLOAT
    for index in np.unique(ensemble.column[is_large]):
        if (column := model.columns[index]).kind == "number" and "int" in column.dtype:
            raise UsageError(
                f"ONNX compares numbers as doubles, which cannot split {column.name!r} between "
                "integers beyond 2^53."
            )


def _add_input(graph: _Graph, column: Column) -> tuple[Any, str]:
    """Return the input of `column`, and its numbers or category codes; shape (rows, 1)."""
    categories, value = list_categories(column), column.name
    are_numbers = all(isinstance(category, int | float) for category in categories)
    keys = np.array(categories, float) if are_numbers else np.array([*map(str, categories)], object)
    if len(np.unique(keys)) < len(keys):
        raise UsageError(f"ONNX's doubles cannot tell the categories of {column.name!r} apart.")
    if categories:
        value = graph.add_node(
            "LabelEncoder",
            value,
            domain=_ML_DOMAIN,
            keys_tensor=_to_tensor(keys),
            values_tensor=_to_tensor(np.arange(len(keys)) + _FIRST_MEMBER * (not column.ordered)),
            default_tensor=_to_tensor([np.nan]),
        )
    for marker in parse_missing_markers(column):
        if column.kind == "date":
            marker = marker.astype(f"datetime64[{column.unit}]").astype(np.int64)
        is_marker = graph.add_node("Equal", value, graph.add_constant(float(marker)))
        value = graph.add_node("Where", is_marker, graph.add_constant(np.nan), value)
    feature = graph.add_node("Unsqueeze", value, graph.add_constant([1]))
    return _describe_value(column.name, keys), feature


def _encode_trees(ensemble: Ensemble, used_columns: list[int]) -> dict[str, Any]:
    """Return the attributes of a `TreeEnsemble` whose output is each tree's index of a leaf."""
    offsets, is_split = ensemble.tree_offsets, ensemble.column >= 0
    trees = np.repeat(np.arange(len(ensemble)), np.diff(offsets))
    # A root must be a branch, so one that is a leaf gets a branch to itself on both sides.
    is_branch = is_split.copy()
    is_branch[offsets[:-1]] = True
    branch_ids, branches = _number_in_preorder(ensemble, is_branch), np.flatnonzero(is_branch)
    order = np.argsort(branch_ids[branches])
    branches = branches[order]
    ids = np.where(is_split, branch_ids, np.cumsum(~is_split) - 1)
    children = offsets[trees] + ensemble.left
    left = np.where(is_split, children, np.arange(len(trees)))
    left = left[branches]
    right = left + is_split[branches]
    has_subset = np.diff(ensemble.subset_offsets) > 0
    thresholds = np.where(np.isnan(ensemble.threshold), np.inf, ensemble.threshold)
    modes = np.where(has_subset, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)
    attributes = {
        "aggregate_function": _AGGREGATE_SUM,
        "n_targets": len(ensemble),
        "tree_roots": branch_ids[offsets[:-1]].tolist(),
        "nodes_featureids": np.searchsorted(used_columns, ensemble.column[branches]).tolist(),
        "nodes_splits": _to_tensor(thresholds[branches]),
        "nodes_modes": _to_tensor(modes[branches]),
        "nodes_missing_value_tracks_true": ensemble.missing_left[branches].astype(int).tolist(),
        "nodes_truenodeids": ids[left].tolist(),
        "nodes_trueleafs": (~is_split[left]).astype(int).tolist(),
        "nodes_falsenodeids": ids[right].tolist(),
        "nodes_falseleafs": (~is_split[right]).astype(int).tolist(),
        "leaf_targetids": trees[~is_split].tolist(),
        "leaf_weights": _to_tensor(np.arange(len(ensemble.values), dtype=float)),
    }
    if has_subset.any():
        is_member_test = has_subset[branches]
        ends, positions = take_ranges(ensemble.subset_offsets, branches[is_member_test])
        members = np.insert(ensemble.subset_codes[positions] + _FIRST_MEMBER, ends[1:], np.nan)
        attributes["membership_values"] = _to_tensor(members)
    return attributes


def _number_in_preorder(ensemble: Ensemble, is_branch: np.ndarray) -> np.ndarray:
    """ONNX's reference evaluator reads the subsets in this order, whatever that of the nodes."""
    levels, sizes = list(ensemble.generate_levels()), is_branch.astype(np.int64)
    for parents, left in reversed(levels):
        sizes[parents] += sizes[left] + sizes[left + 1]
    numbers, roots = np.zeros_like(sizes), ensemble.tree_offsets[:-1]
    numbers[roots] = np.cumsum(sizes[roots]) - sizes[roots]
    for parents, left in levels:
        numbers[left] = numbers[parents] + 1
        numbers[left + 1] = numbers[left] + sizes[left]
    return numbers


def _to_tensor(values: Any) -> Any:
    return onnx.numpy_helper.from_array(np.asarray(values))


def _describe_value(name: str, values: np.ndarray, *shape: int) -> Any:
    """Return the description of a graph input or output that has the dtype of `values`."""
    element_type = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, ["rows", *shape])
