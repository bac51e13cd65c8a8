"""Exports a tree as one SQL expression for DuckDB, PostgreSQL, SQLite and MySQL in ANSI mode."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from freeride import Column, UsageError
from freeride.errors import suggestion
from freeride_plugins.trees.io.values import convert_to_date, parse_missing_markers
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.model import TreeModel
from freeride_plugins.trees.nodes import Nodes

# The databases share no function from a code to a character. MySQL reads a backslash as an escape,
# so a single one could end a string; two are valid everywhere. A NUL would end the statement.
_CHARACTER_EXPRESSIONS = {"\\": r"SUBSTR('\\', 1, 1)", "\0": r"""('"\u0000"' ->> '$')"""}
_SPECIAL_CHARACTER = re.compile(r"([\\\x00])")
_MAX_INDENT_DEPTH = 40


def generate_sql(tree: TreeModel, probability_of: Any = None) -> Iterator[str]:
    """A right child continues its parent's CASE, so only left children nest."""
    nodes = tree.nodes
    _check_column_names(tree)
    values = _list_node_literals(tree, probability_of)
    columns = [_SqlColumn.from_column(column) for column in tree.columns]
    if nodes.column[0] < 0:
        yield values[0]
        return
    yield "CASE"
    stack = [(0, 1)]
    while stack:
        node, depth = stack.pop()
        indent, left = "  " * min(depth, _MAX_INDENT_DEPTH), nodes.left[node]
        if left < 0:
            yield f"{indent}ELSE {values[node]}"
            yield f"{indent[2:]}END"
            continue
        when = f"{indent}WHEN {columns[nodes.column[node]].format_condition(nodes, node)} THEN"
        stack.append((left + 1, depth))
        if nodes.column[left] < 0:
            yield f"{when} {values[left]}"
        else:
            yield f"{when} CASE"
            stack.append((left, depth + 1))


def _list_node_literals(tree: TreeModel, probability_of: Any) -> list[str]:
    if tree.is_regression and probability_of is None:
        return [*map(_format_literal, tree.node_values[:, 0].tolist())]
    classes = tree.classes.tolist()
    if probability_of is None:
        literals = [*map(_format_literal, classes)]
        return [literals[index] for index in tree.node_classes.tolist()]
    if probability_of not in classes:
        hint = suggestion(str(probability_of), map(str, classes))
        raise UsageError(f"probability_of is {probability_of!r}, which is not a class.{hint}")
    return [*map(_format_literal, tree.node_values[:, classes.index(probability_of)].tolist())]


@dataclass(frozen=True)
class _SqlColumn:
    """A column's operand, and the literals of its categories and missing-value markers."""

    column: Column
    operand: str
    categories: list[str]
    markers: list[str]

    @classmethod
    def from_column(cls, column: Column) -> Self:
        operand = '"' + column.name.replace('"', '""') + '"'
        values = [] if column.categories is None else column.categories.to_pylist()
        if values and all(isinstance(value, bytes) and _is_plain_ascii(value) for value in values):
            # PostgreSQL reads X'..' as a bit string. All databases compare such bytes with a
            # string literal, SQLite only after a concatenation has turned them into text.
            operand, values = f"({operand} || '')", [value.decode() for value in values]
        markers = [*map(_format_literal, parse_missing_markers(column))]
        return cls(column, operand, [*map(_format_literal, values)], markers)

    def format_condition(self, nodes: Nodes, node: int) -> str:
        """Return the condition for going left. A NULL result sends the row right, as false does."""
        column, operand, categories = self.column, self.operand, self.categories
        threshold, missing_left = nodes.threshold[node], nodes.missing_left[node]
        if is_unordered(column):
            return self._format_membership("IN", [categories[code] for code in nodes.subset(node)])
        missing_terms = [f"{operand} IS NULL"]
        if column.ordered:
            end = len(categories) if threshold is None else threshold + 1
            if missing_left:
                return f"{self._format_membership('NOT IN', categories[end:])} OR {operand} IS NULL"
            return self._format_membership("IN", categories[:end])
        if column.kind == "number":
            # NaN is missing to a tree, but the greatest number to a database. MySQL converts the
            # string 'NaN' to 0.
            missing_terms.append(f"({operand} + 0e0 = 'NaN' AND {operand} <> 0)")
        if self.markers:
            missing_terms.append(self._format_membership("IN", self.markers))
        if threshold is None:
            return f"NOT ({' OR '.join(missing_terms)})"
        comparison = f"{operand} <= {_format_literal(_convert_threshold(threshold, column))}"
        if missing_left:
            return " OR ".join([comparison, *missing_terms])
        if self.markers:
            return f"{comparison} AND {self._format_membership('NOT IN', self.markers)}"
        return comparison

    def _format_membership(self, operator: str, literals: Sequence[str]) -> str:
        return f"{self.operand} {operator} ({', '.join(literals)})"


def _is_plain_ascii(value: bytes) -> bool:
    """Return whether `value` has no byte that a database escapes when it converts it to text."""
    return all(32 <= byte < 127 and byte not in b"\\'\"" for byte in value)


def _convert_threshold(threshold: float, column: Column) -> Any:
    if column.kind == "date":
        return convert_to_date(threshold, column)
    if "int" in column.dtype and abs(threshold) >= 2**52:
        return math.floor(threshold)  # a comparison with a float would round such integers
    return float(threshold)


def _format_literal(value: Any) -> str:
    match value:
        case int():
            return str(value).upper()
        case float() if math.isinf(value):
            # SQLite casts 'Infinity' to 0, so there the product overflows to it instead.
            sign = "-" if value < 0 else ""
            cast = f"CAST('{sign}Infinity' AS DOUBLE PRECISION)"
            return f"COALESCE(NULLIF({cast}, 0), {sign}1e308 * 10)"
        case float():
            # Without an exponent it would be a decimal, which a REAL column rounds to its own type.
            return repr(value) if "e" in repr(value) else f"{value!r}e0"
        case bytes():
            return f"X'{value.hex()}'"
        case np.datetime64():
            # A tree's times are in UTC. A column with a time zone would assume the session's.
            text = str(value)
            return f"'{text.replace('T', ' ')}+00:00'" if "T" in text else f"'{text}'"
    parts = [
        _CHARACTER_EXPRESSIONS.get(part) or "'" + part.replace("'", "''") + "'"
        for part in _SPECIAL_CHARACTER.split(str(value))
        if part
    ]
    return " || ".join(parts) or "''"


def _check_column_names(tree: TreeModel) -> None:
    used = {tree.columns[index].name for index in np.unique(tree.nodes.column) if index >= 0}
    names_by_lowercase: dict[str, list[str]] = {}
    for column in tree.columns:
        names_by_lowercase.setdefault(column.name.lower(), []).append(column.name)
    for name in sorted(used):
        if not name or "\0" in name:
            raise UsageError(f"SQL cannot name the column {name!r}. Rename it.")
        if len(names := names_by_lowercase[name.lower()]) > 1:
            raise UsageError(
                f"A database may take {names[0]!r} and {names[1]!r} for one column. Rename one."
            )
