"""The report of a tree or forest: the tree itself, the importances and the test results."""

from collections.abc import Iterator

import numpy as np

from freeride.report import Chart, Diagram, Listing, Node, Report, bars, heatmap
from freeride_plugins.trees.io import text
from freeride_plugins.trees.io.values import list_categories
from freeride_plugins.trees.metrics import format_metrics
from freeride_plugins.trees.model import BaseModel, ForestModel, TreeModel

_MAX_NODE_CLASSES, _MAX_BARS, _MAX_CONFUSION_CLASSES = 12, 20, 40
_MAX_LISTED_LEAVES = 1000


def build_report(tree: TreeModel, max_node_count: int = 20_001) -> Report:
    """`max_node_count` limits the diagram. It must be odd, so that siblings stay together."""
    facts = {"training rows": f"{tree.nodes.counts[0].sum():,}"} | _count_classes(tree)
    facts |= {"leaves": f"{tree.leaf_count:,}", "depth": f"{tree.depth:,}"}
    # A diagram shows row counts by class, which a tree with weights or means does not have.
    has_counts = tree.nodes.weights is None
    panel = _build_diagram(tree, max_node_count) if has_counts else _list_leaves(tree)
    title = "Regression tree" if tree.is_regression else "Decision tree"
    facts |= _get_holdout_facts(tree)
    return Report(f"{title} for {tree.label.name}", facts, [panel, *_build_charts(tree)])


def build_forest_report(forest: ForestModel) -> Report:
    ensemble = forest.ensemble
    facts = {"trees": f"{len(forest):,}"} | _count_classes(forest)
    facts |= {"leaves": f"{len(ensemble.values):,}", "depth": f"{ensemble.depth:,}"}
    for name, value in format_metrics(forest.oob_metrics or {}).items():
        facts[f"out-of-bag {name}"] = value
    facts |= _get_holdout_facts(forest)
    return Report(f"Random forest for {forest.label.name}", facts, _build_charts(forest))


def _count_classes(model: BaseModel) -> dict[str, str]:
    return {} if model.is_regression else {"classes": f"{len(model.classes):,}"}


def _get_holdout_facts(model: BaseModel) -> dict[str, str]:
    values = format_metrics(model.holdout_metrics or {})
    if model.accuracy is not None:
        values["accuracy"] = f"{model.accuracy:.1%}"
    return {f"holdout {name}": value for name, value in values.items()}


def _list_leaves(tree: TreeModel) -> Listing:
    """List the heaviest leaves, each with the conditions on its path."""
    leaves = np.flatnonzero(~tree.nodes.is_split)
    weights = tree.node_weights[leaves]
    order = np.argsort(-weights, kind="stable")
    leaves = leaves.take(order[:_MAX_LISTED_LEAVES])
    edges = list(generate_edges(tree, int(leaves.max()) + 1, mentions_missing=True))
    classes, rows = list_categories(tree.label), []
    for leaf in leaves.tolist():
        conditions, node = [], leaf
        while node:
            node, condition = edges[node]
            conditions.append(condition)
        value = classes[tree.node_classes[leaf]] if classes else tree.node_values[leaf, 0].item()
        rows.append(
            {
                "conditions": conditions[::-1],
                "prediction": value,
                "rows": int(tree.nodes.counts[leaf, 0]),
                "weight": float(tree.node_weights[leaf]),
            }
        )
    return Listing("Leaves", rows, tree.leaf_count)


def _build_diagram(tree: TreeModel, max_node_count: int) -> Diagram:
    nodes = list(_generate_diagram_nodes(tree, min(max_node_count, len(tree))))
    note = "Click a node to collapse or expand it. Bars show its training rows by class."
    if len(tree.classes) > _MAX_NODE_CLASSES:
        note += f" Classes beyond a node's {_MAX_NODE_CLASSES} most frequent are grey."
    if len(nodes) < len(tree):
        note += f" The top {len(nodes):,} of {len(tree):,} nodes."
    classes = [str(value) for value in list_categories(tree.label)]
    return Diagram("Tree", classes, nodes, note=note)


def _build_charts(model: BaseModel) -> list[Chart]:
    charts = []
    if ranked := text.rank_importances(model):
        names, importances = zip(*ranked[:_MAX_BARS], strict=True)
        note = f"The top {_MAX_BARS} of {len(ranked):,} columns with a nonzero importance."
        figure = bars(names, importances, "fraction of the impurity decrease", ".1%")
        charts.append(Chart("Importances", figure, note=note if len(ranked) > _MAX_BARS else ""))
    if model.confusion is not None and model.accuracy is not None:
        classes = [str(value) for value in list_categories(model.label)]
        charts.append(_build_confusion_chart(model.confusion, classes))
    return charts


def generate_edges(
    tree: TreeModel, node_count: int, *, mentions_missing: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield the parent and the condition of the first `node_count` nodes."""
    categories = [text.format_categories(column) for column in tree.columns]
    edges = {0: (-1, "all rows")}
    for index in range(node_count):
        column, left = tree.nodes.column[index], int(tree.nodes.left[index])
        if column >= 0 and left < node_count:
            conditions = text.format_conditions(
                tree, index, categories[column], mentions_missing=mentions_missing
            )
            edges[left], edges[left + 1] = (index, conditions[0]), (index, conditions[1])
        yield edges.pop(index)


def _generate_diagram_nodes(tree: TreeModel, node_count: int) -> Iterator[Node]:
    for index, edge in enumerate(generate_edges(tree, node_count, mentions_missing=True)):
        left, counts = int(tree.nodes.left[index]), tree.nodes.counts[index]
        prediction = int(tree.node_classes[index])
        frequent = np.argsort(-counts, kind="stable")[:_MAX_NODE_CLASSES].tolist()
        shown = {
            code: int(counts[code]) for code in sorted({prediction, *frequent}) if counts[code]
        }
        yield Node(*edge, prediction, int(counts.sum()), shown, left >= node_count)


def _build_confusion_chart(confusion: np.ndarray, classes: list[str]) -> Chart:
    row_counts = confusion.sum(1)
    shown = np.sort(np.argsort(-row_counts, kind="stable")[:_MAX_CONFUSION_CLASSES])
    counts, names = confusion[np.ix_(shown, shown)], [classes[index] for index in shown]
    fractions = counts / np.maximum(row_counts[shown], 1)[:, None]
    texts = [[f"{count:,}" for count in row] for row in counts.tolist()]
    figure = heatmap(names, names, fractions.round(3).tolist(), texts, zmin=0, zmax=1)
    figure["layout"]["xaxis"]["title"] = {"text": "predicted class"}
    figure["layout"]["yaxis"]["title"] = {"text": "true class"}
    note = f"On {row_counts.sum():,} holdout rows. Colours show fractions of a true class."
    if len(shown) < len(classes):
        note += f" The {len(shown)} largest of {len(classes):,} classes."
    return Chart("Confusion matrix", figure, note=note)
