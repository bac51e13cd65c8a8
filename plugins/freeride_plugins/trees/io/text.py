"""The text form of a tree or forest."""

from collections.abc import Iterator
from itertools import islice

from freeride import Column
from freeride.wording import counted, visible
from freeride_plugins.trees.io.values import convert_to_date, list_categories
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.metrics import describe_metrics
from freeride_plugins.trees.model import BaseModel, ForestModel, TreeModel

_SUMMARY_LINES, _SUMMARY_DEPTH, _SUMMARY_CATEGORIES, _SUMMARY_COLUMNS = 24, 4, 6, 5
_MAX_CONFUSION_CLASSES = 30


def generate_outline(tree: TreeModel, *, is_summary: bool = False) -> Iterator[str]:
    """Yield a headline, and then each node's condition above those of its children."""
    nodes = tree.nodes
    yield (
        f"Tree for {visible(tree.label.name)}: {counted(len(tree), 'node')}, "
        f"{tree.leaf_count:,} {'leaf' if tree.leaf_count == 1 else 'leaves'}, depth {tree.depth}"
    )
    classes = [visible(value) for value in list_categories(tree.label)]
    categories = [format_categories(column) for column in tree.columns]
    stack = [(0, 0, "all rows")]
    while stack:
        node, depth, condition = stack.pop()
        indent, column = "  " * max(depth - 1, 0), nodes.column[node]
        if column < 0 or (is_summary and depth == _SUMMARY_DEPTH):
            rows, ellipsis = counted(nodes.counts[node].sum(), "row"), "" if column < 0 else " ..."
            prediction, share = describe_prediction(tree, node, classes)
            yield f"{indent}{condition}: {prediction} ({share}{rows}){ellipsis}"
            continue
        if node:
            yield f"{indent}{condition}"
        conditions = format_conditions(tree, node, categories[column], is_summary=is_summary)
        stack += [(nodes.left[node] + side, depth + 1, conditions[side]) for side in (1, 0)]


def describe_prediction(tree: TreeModel, node: int, classes: list[str]) -> tuple[str, str]:
    """Return the prediction of `node`, and a prefix for its row count, such as `3 of `."""
    nodes = tree.nodes
    if nodes.means is not None:
        return f"{nodes.means[node]:.12g}", ""
    prediction = tree.node_classes[node]
    if nodes.weights is None:
        return classes[prediction], f"{nodes.counts[node, prediction]:,} of "
    fraction = nodes.weights[node, prediction] / nodes.weights[node].sum()
    return classes[prediction], f"{fraction:.1%} of the weight of "


def format_summary(tree: TreeModel) -> str:
    lines = list(islice(generate_outline(tree, is_summary=True), _SUMMARY_LINES + 1))
    if len(lines) > _SUMMARY_LINES:
        lines[-1] = "..."
    return "\n".join([*lines, *_format_importances(tree)])


def format_forest_summary(forest: ForestModel) -> str:
    ensemble = forest.ensemble
    lines = [
        f"Forest for {visible(forest.label.name)}: {counted(len(forest), 'tree')}, "
        f"{counted(len(ensemble.column), 'node')}, depth {ensemble.depth}"
    ]
    for title, metrics in ("Out of bag", forest.oob_metrics), ("Holdout", forest.holdout_metrics):
        if metrics:
            lines.append(describe_metrics(title, metrics))
    return "\n".join([*lines, *_format_importances(forest)])


def _format_importances(model: BaseModel) -> list[str]:
    ranked = rank_importances(model)[:_SUMMARY_COLUMNS]
    entries = (f"{visible(name)} {importance:.1%}" for name, importance in ranked)
    return [f"Importance: {', '.join(entries)}"] if ranked else []


def rank_importances(model: BaseModel) -> list[tuple[str, float]]:
    """Return the column names and their nonzero importances, in descending order."""
    pairs = (pair for pair in model.importances.items() if pair[1])
    return sorted(pairs, key=lambda pair: -pair[1])


def format_conditions(
    tree: TreeModel,
    node: int,
    categories: list[str],
    *,
    is_summary: bool = False,
    mentions_missing: bool = False,
) -> tuple[str, str]:
    """Return the conditions of both children. `categories` is from `format_categories`.

    With `mentions_missing`, a subset split says that missing values go right.
    """
    nodes = tree.nodes
    column, threshold = tree.columns[nodes.column[node]], nodes.threshold[node]
    name, members = visible(column.name), [categories[code] for code in nodes.subset(node)]
    if is_unordered(column) and len(members) < len(categories):
        if is_summary and len(members) > _SUMMARY_CATEGORIES:
            members[_SUMMARY_CATEGORIES:] = [f"and {len(members) - _SUMMARY_CATEGORIES:,} more"]
        subset = "{" + ", ".join(members) + "}"
        return f"{name} in {subset}", f"{name} not in {subset}" + " or missing" * mentions_missing
    if threshold is None:
        return f"{name} is not missing", f"{name} is missing"
    if column.ordered:
        value = categories[threshold]
    else:
        value = str(convert_to_date(threshold, column) if column.kind == "date" else threshold)
    left, right = f"{name} <= {value}", f"{name} > {value}"
    if column.name not in tree.columns_with_gaps:
        return left, right
    if nodes.missing_left[node]:
        return f"{left} or missing", right
    return left, f"{right} or missing"


def format_categories(column: Column) -> list[str]:
    """Return the category names, quoted if they are empty or contain a delimiter of a subset."""
    names = map(str, list_categories(column))
    return [repr(name) if not name or {*",{}"} & {*name} else visible(name) for name in names]


def format_holdout(model: BaseModel, row_count: int) -> list[str]:
    """Return lines with the metrics on `row_count` rows, and the confusion matrix."""
    if not model.holdout_metrics:
        return ["No rows were held out."]
    metrics, rows = dict(model.holdout_metrics), counted(row_count, "row")
    if model.confusion is None:
        return [describe_metrics(f"Holdout of {rows}", metrics)]
    lines = [f"Holdout accuracy: {metrics.pop('accuracy'):.4f} on {rows}."]
    lines.insert(0, describe_metrics("Holdout", metrics))
    if len(model.classes) > _MAX_CONFUSION_CLASSES:
        return [*lines, "The confusion matrix is too large to show; the saved file has it."]
    names = [visible(value) for value in list_categories(model.label)]
    table = [["", *names]]
    table += [[name, *map(str, row)] for name, row in zip(names, model.confusion, strict=True)]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines.append("Confusion matrix (rows are true classes, columns predicted ones):")
    return lines + ["  ".join(map(str.rjust, cells, widths, strict=True)) for cells in table]
