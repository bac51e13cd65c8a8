"""Exports a tree in Graphviz's DOT language."""

import textwrap
from collections.abc import Iterator

from freeride.report import class_colors
from freeride.wording import clipped
from freeride_plugins.trees.io.report import generate_edges
from freeride_plugins.trees.io.text import describe_prediction
from freeride_plugins.trees.io.values import list_categories
from freeride_plugins.trees.model import TreeModel

# Graphviz refuses a string of more than 16,384 bytes.
_MAX_LABEL_LENGTH, _LINE_WIDTH = 2000, 40
# Graphviz interprets entities and backslash escapes even in a plain label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def generate_dot(tree: TreeModel) -> Iterator[str]:
    classes = [str(value) for value in list_categories(tree.label)]
    colors = class_colors(max(len(classes), 1))
    yield "digraph tree {"
    yield "  graph [rankdir=LR, ordering=out];"
    yield '  node [shape=box, style="rounded,filled", color="#b7c0cf", fontname=Helvetica];'
    yield '  edge [color="#7d889b", fontname=Helvetica, fontsize=12];'
    for index, (parent, condition) in enumerate(generate_edges(tree, len(tree))):
        prediction, share = describe_prediction(tree, index, classes)
        label = f"{_format_label(prediction)}\\n{share}{tree.nodes.counts[index].sum():,}"
        color = tree.node_classes[index]
        totals = tree.class_totals[index]
        opacity = round(140 * (totals[color] / totals.sum()) ** 2)
        yield f'  {index} [label="{label}", fillcolor="{colors[color]}{opacity:02x}"];'
        if index:
            yield f'  {parent} -> {index} [label="{_format_label(condition)}"];'
    yield "}"


def _format_label(value: object) -> str:
    lines = textwrap.wrap(clipped(value, _MAX_LABEL_LENGTH), _LINE_WIDTH, break_on_hyphens=False)
    return "\\n".join(line.translate(_ESCAPES) for line in lines)
