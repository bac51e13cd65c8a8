"""A brute-force check of decision trees, which shares no code with the learners."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np


def assert_tree_is_optimal(tree, table, class_weights=None, max_exhaustive_groups=13):
    """Check every node of `tree`, and its predictions, against the Arrow `table` that it learnt."""
    columns = {
        name: [None if value != value else value for value in values]
        for name, values in table.to_pydict().items()
    }
    oracle = TreeOracle(
        tree.to_dict(), columns, columns[tree.label.name], class_weights, max_exhaustive_groups
    )
    leaves = oracle.check_nodes()
    assert tree.apply(table).tolist() == [leaves[row] for row in range(len(table))]


class TreeOracle:
    """Checks a saved tree against columns of Python values, with None for a missing value."""

    def __init__(self, saved, columns, labels, class_weights, max_exhaustive_groups):
        self.saved, self.options = saved, saved["options"]
        self.columns = [columns[name] for name in saved["columns"]]
        self.labels = [saved["classes"].index(label) for label in labels]
        self.weights = [Fraction(str(w)) for w in class_weights or [1] * len(saved["classes"])]
        self.is_entropy = saved["criterion"] == "entropy"
        self.max_exhaustive_groups = max_exhaustive_groups

    def check_nodes(self):
        """Return the leaf of each row."""
        stack, leaves = [(0, list(range(len(self.labels))), 0)], {}
        while stack:
            index, rows, depth = stack.pop()
            node = self.saved["nodes"][index]
            assert node["counts"] == self.count_classes(rows).tolist()
            best = self.find_best_split(rows) if self.can_split(rows, depth) else None
            if "column" not in node:
                assert best is None, f"node {index} should split"
                leaves |= dict.fromkeys(rows, index)
                continue
            left = [row for row in rows if self.is_sent_left(node, row)]
            right = sorted(set(rows) - set(left))
            assert best is not None, f"node {index} should be a leaf"
            assert min(len(left), len(right)) >= self.options["min_leaf"]
            min_loss, column, neighbours, is_exact = best
            loss = sum(self.compute_loss(self.count_classes(side)) for side in (left, right))
            assert not self.is_less(min_loss, loss), f"node {index} has a better split"
            if is_exact:
                assert node["column"] == column
                assert get_threshold(node) == (neighbours and compute_threshold(*neighbours))
            stack += [(node["left"], left, depth + 1), (node["right"], right, depth + 1)]
        return leaves

    def count_classes(self, rows):
        return np.bincount([self.labels[row] for row in rows], minlength=len(self.weights))

    def can_split(self, rows, depth):
        return (
            len({self.labels[row] for row in rows}) > 1
            and len(rows) >= self.options["min_split"]
            and depth != self.options["max_depth"]
        )

    def is_sent_left(self, node, row):
        value = self.columns[node["column"]][row]
        if value is None:
            return node["missing_left"]
        if "categories" in node:
            return value in node["categories"]
        return node["threshold"] is None or value <= get_threshold(node)

    def apply_weights(self, counts):
        if set(self.weights) == {1}:
            return counts.tolist()
        return [weight * count for weight, count in zip(self.weights, counts.tolist(), strict=True)]

    def compute_loss(self, counts):
        weights = self.apply_weights(counts)
        total = sum(weights)
        if self.is_entropy:
            return -math.fsum(weight * math.log2(weight / total) for weight in weights if weight)
        return Fraction(total * total - sum(weight * weight for weight in weights), total)

    def is_less(self, loss, other_loss):
        return loss < other_loss - (1e-9 if self.is_entropy else 0)

    def find_best_split(self, rows):
        """Return the minimum loss, its first column and threshold, and whether it is exact."""
        total, best, is_exact = self.count_classes(rows), None, True
        for column, values in enumerate(self.columns):
            groups = {}
            for (value, label), n in Counter((values[r], self.labels[r]) for r in rows).items():
                groups.setdefault(value, np.zeros_like(total))[label] = n
            if self.saved["column_types"][column]["kind"] != "category":
                splits = enumerate_thresholds(groups)
            elif len(groups) <= self.max_exhaustive_groups:
                splits = enumerate_subsets(list(groups.values()))
            else:
                ascending = sorted(groups, key=lambda value: (value is None, value))
                splits = enumerate_prefixes([groups[value] for value in ascending])
                is_exact &= np.count_nonzero(total) == 2 and self.options["min_leaf"] == 1
            for left, neighbours in splits:
                if min(left.sum(), (total - left).sum()) >= self.options["min_leaf"]:
                    loss = self.compute_loss(left) + self.compute_loss(total - left)
                    if best is None or self.is_less(loss, best[0]):
                        best = loss, column, neighbours
        if best is None:
            return None
        min_decrease = Fraction(str(self.options["min_gain"])) * sum(self.apply_weights(total))
        decrease = self.compute_loss(total) - best[0]
        return None if self.is_less(decrease, min_decrease) else (*best, is_exact)


def enumerate_thresholds(groups):
    missing, left = groups.pop(None, None), 0
    for low, high in itertools.pairwise(sorted(groups)):
        left = left + groups[low]
        yield left, (low, high)
        if missing is not None:
            yield left + missing, (low, high)
    if missing is not None:
        yield missing, None


def enumerate_subsets(groups):
    for size in range(1, len(groups)):
        for members in itertools.combinations(groups[1:], size):
            yield sum(members), None


def enumerate_prefixes(groups):
    for label in np.flatnonzero(sum(groups)):
        ordered = sorted(groups, key=lambda group: Fraction(int(group[label]), int(group.sum())))
        yield from ((left, None) for left in itertools.accumulate(ordered[:-1]))


def get_threshold(node):
    return -math.inf if node.get("threshold") == "-Infinity" else node.get("threshold")


def compute_threshold(low, high):
    largest = np.finfo(float).max.item()
    middle = float((Fraction(max(low, -largest)) + Fraction(min(high, largest))) / 2)
    return middle if low < middle < high else low
