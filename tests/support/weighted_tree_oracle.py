"""Checks each node of a weighted, regression or forest tree by brute force, in exact fractions."""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations

import pyarrow as pa
import pytest

_MASK = 2**64 - 1


def derive_seed(seed, index):
    word = (seed + index * 0xD1B54A32D192ED03 + 0x9E3779B97F4A7C15) & _MASK
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _MASK
    return word ^ word >> 31


def draw_poisson(seed, row):
    draw, count, cumulative = (derive_seed(seed, row) >> 12) / 2**52, 0, 1 / math.e
    while draw >= cumulative:
        count += 1
        cumulative += 1 / math.e / math.factorial(count)
    return count


def shuffle_columns(seed, column_count):
    columns = list(range(column_count))
    for index in range(column_count):
        other = index + ((derive_seed(seed, index + 2) >> 32) * (column_count - index) >> 32)
        columns[index], columns[other] = columns[other], columns[index]
    return columns


def assert_model_is_optimal(model, table, weights=None, uses_bootstrap=False):
    """Check all trees of `model`, which was trained on `table` with Gini or squared error."""
    weights = [1] * len(table) if weights is None else [*map(Fraction, weights.tolist())]
    seed, is_forest = model.settings.get("seed", 0), "trees" in model.settings
    for tree in range(len(model.ensemble)):
        tree_seed, counts = derive_seed(seed, tree), [1] * len(table)
        if uses_bootstrap:
            counts = [draw_poisson(derive_seed(tree_seed, 0), row) for row in range(len(table))]
        oracle = WeightedOracle(
            model, table, tree, [*map(math.prod, zip(weights, counts, strict=True))]
        )
        rows = [row for row, weight in enumerate(oracle.weights) if weight]
        oracle.check_node(oracle.root, rows, 0, derive_seed(tree_seed, 1) if is_forest else seed)


class WeightedOracle:
    def __init__(self, model, table, tree, weights):
        self.model, self.ensemble, self.weights = model, model.ensemble, weights
        self.root = int(self.ensemble.tree_offsets[tree])
        self.columns = [table[column.name].to_pylist() for column in model.columns]
        self.is_text = [pa.types.is_string(table[column.name].type) for column in model.columns]
        # Gini impurity is the squared error of the one-hot vector of the class.
        labels = table[model.label.name].to_pylist()
        if model.is_regression:
            self.targets = [[Fraction(label)] for label in labels]
        else:
            self.targets = [[int(label == each) for each in model.classes] for label in labels]

    def sum_rows(self, rows):
        """Return the row count, the weight, and the weighted sum of each output."""
        outputs = range(len(self.targets[0]))
        sums = [sum(self.weights[row] * self.targets[row][i] for row in rows) for i in outputs]
        return [len(rows), sum(self.weights[row] for row in rows), *sums]

    def score_split(self, left, total):
        """Return a score that is higher for a better split, or None if it is not allowed."""
        sides = left, [whole - part for whole, part in zip(total, left, strict=True)]
        if min(side[0] for side in sides) < self.model.settings["min_leaf"]:
            return None
        return sum(Fraction(sum(value**2 for value in side[2:])) / side[1] for side in sides)

    def generate_left_sides(self, column, rows):
        groups = defaultdict(list)
        for row in rows:
            groups[self.columns[column][row]].append(row)
        sums = {value: self.sum_rows(members) for value, members in groups.items()}
        if self.is_text[column]:
            for size in range(1, len(sums)):
                for subset in combinations(sums.values(), size):
                    yield [*map(sum, zip(*subset, strict=True))]
            return
        missing, left = sums.pop(None, self.sum_rows([])), self.sum_rows([])
        for value in sorted(sums):
            left = [*map(sum, zip(left, sums[value], strict=True))]
            yield left
            yield [*map(sum, zip(left, missing, strict=True))]

    def find_best_score(self, rows, depth, seed):
        """Return the best score of the first draw of columns with a split, and that draw."""
        settings, total = self.model.settings, self.sum_rows(rows)
        is_pure = len({tuple(self.targets[row]) for row in rows}) == 1
        if is_pure or depth == settings["max_depth"] or len(rows) < settings["min_split"]:
            return None, []
        columns = shuffle_columns(seed, len(self.columns))
        draw_count = settings.get("max_features", len(columns))
        for start in range(0, len(columns), draw_count):
            drawn = columns[start : start + draw_count]
            sides = (left for column in drawn for left in self.generate_left_sides(column, rows))
            scores = {self.score_split(left, total) for left in sides} - {None}
            if scores:
                return max(scores), drawn
        return None, []

    def is_sent_left(self, node, row):
        ensemble, column = self.ensemble, self.ensemble.column[node]
        value, threshold = self.columns[column][row], float(ensemble.threshold[node])
        if value is None:
            return ensemble.missing_left[node]
        if self.is_text[column]:
            start, end = ensemble.subset_offsets[node : node + 2]
            code = self.model.columns[column].categories.to_pylist().index(value)
            return code in ensemble.subset_codes[start:end]
        if error := int(ensemble.threshold_error[node]):
            return value <= int(threshold) + error
        return math.isnan(threshold) or value <= threshold

    def check_node(self, node, rows, depth, seed):
        ensemble, total = self.ensemble, self.sum_rows(rows)
        best_score, drawn = self.find_best_score(rows, depth, seed)
        assert ensemble.weights[node] == pytest.approx(float(total[1]), rel=1e-12)
        if ensemble.column[node] < 0:
            assert best_score is None
            means = [float(Fraction(value) / total[1]) for value in total[2:]]
            leaf = (ensemble.column[:node] < 0).sum()
            assert ensemble.values[leaf].tolist() == pytest.approx(means, rel=1e-15)
            return
        assert ensemble.column[node] in drawn
        left = [row for row in rows if self.is_sent_left(node, row)]
        assert self.score_split(self.sum_rows(left), total) == best_score
        for side, members in enumerate([left, sorted({*rows} - {*left})]):
            child = self.root + int(ensemble.left[node]) + side
            self.check_node(child, members, depth + 1, derive_seed(seed, side))
