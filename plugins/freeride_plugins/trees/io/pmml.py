"""Exports a tree as a PMML `TreeModel`.

A predicate on a missing value counts as false, and every right child's predicate is true. So
missing values and unseen categories go right unless the left predicate includes them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from freeride import Column, UsageError
from freeride_plugins._utils.pmml import (
    format_element,
    format_start_tag,
    generate_document,
    infer_data_type,
)
from freeride_plugins.trees.io.values import convert_to_date, list_categories, parse_missing_markers
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.model import TreeModel

_END_OF_NODE = -1


def generate_pmml(tree: TreeModel) -> Iterator[str]:
    target = tree.label.name
    while any(column.name == target for column in tree.columns):
        target += "_"
    fields = [_format_field(column, column.name, column.ordered) for column in tree.columns]
    fields.append(_format_field(tree.label, target, lists_values=True))
    return generate_document(fields, _generate_model(tree, target))


def _format_field(column: Column, name: str, lists_values: bool) -> str:
    categories = list_categories(column)
    if column.kind == "category":
        optype, value_type = (
            "ordinal" if column.ordered else "categorical",
            infer_data_type(categories),
        )
    elif column.kind == "date":
        optype, value_type = "continuous", "date" if column.unit == "D" else "dateTime"
    else:
        optype, value_type = "continuous", "double"
    values = [format_element("Value", value=value) for value in categories] if lists_values else []
    markers = dict.fromkeys([*column.missing, *map(str, parse_missing_markers(column))])
    values += [format_element("Value", value=marker, property="missing") for marker in markers]
    return format_element("DataField", *values, name=name, optype=optype, dataType=value_type)


def _generate_model(tree: TreeModel, target: str) -> Iterator[str]:
    nodes, classes = tree.nodes, list_categories(tree.label)
    yield format_start_tag(
        "TreeModel",
        functionName="regression" if tree.is_regression else "classification",
        splitCharacteristic="binarySplit",
        missingValueStrategy="none",
    )
    yield "<MiningSchema>"
    yield format_element("MiningField", name=target, usageType="target")
    for name, value in tree.importances.items():
        yield format_element(
            "MiningField", name=name, importance=value, invalidValueTreatment="asMissing"
        )
    yield "</MiningSchema>"
    if classes:
        yield "<Output>"
    attributes = {"optype": "continuous", "dataType": "double", "feature": "probability"}
    for value in classes:
        yield format_element("OutputField", name=f"probability({value})", **attributes, value=value)
    if classes:
        yield "</Output>"
    categories = [list_categories(column) for column in tree.columns]
    stack = [(0, "<True/>")]
    while stack:
        node, predicate = stack.pop()
        if node == _END_OF_NODE:
            yield "</Node>"
            continue
        counts, left = tree.class_totals[node].tolist(), int(nodes.left[node])
        score = classes[tree.node_classes[node]] if classes else tree.node_values[node, 0].item()
        yield format_start_tag("Node", id=node, score=score, recordCount=sum(counts)) + predicate
        stack.append((_END_OF_NODE, ""))
        if left >= 0:
            predicate = _format_left_predicate(tree, node, categories[nodes.column[node]])
            stack += [(left + 1, "<True/>"), (left, predicate)]
        if left >= 0 or not classes:
            continue
        probabilities = tree.node_probabilities[node].tolist()
        for value, count, probability in zip(classes, counts, probabilities, strict=True):
            yield format_element(
                "ScoreDistribution", value=value, recordCount=count, probability=probability
            )
    yield "</TreeModel>"


def _format_left_predicate(tree: TreeModel, node: int, categories: list[Any]) -> str:
    nodes = tree.nodes
    column, threshold = tree.columns[nodes.column[node]], nodes.threshold[node]
    compare = partial(format_element, "SimplePredicate", field=column.name)
    if is_unordered(column):
        # The quoting of an Array cannot represent every string.
        terms = [compare(operator="equal", value=categories[code]) for code in nodes.subset(node)]
    elif threshold is None:
        terms = [compare(operator="isNotMissing")]
    else:
        value = categories[threshold] if column.ordered else _convert_threshold(threshold, column)
        terms = [compare(operator="lessOrEqual", value=value)]
        if nodes.missing_left[node]:
            terms.append(compare(operator="isMissing"))
    return (
        format_element("CompoundPredicate", *terms, booleanOperator="or") if terms[1:] else terms[0]
    )


def _convert_threshold(threshold: float, column: Column) -> Any:
    if column.kind == "date":
        return convert_to_date(threshold, column)
    if isinstance(threshold, int) and abs(threshold) >= 2**53:
        raise UsageError(
            f"PMML compares numbers as doubles, which cannot split {column.name!r} at {threshold}."
        )
    return float(threshold)
