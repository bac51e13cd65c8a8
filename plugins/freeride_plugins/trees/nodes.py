"""The structure of a tree, as arrays indexed by node."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from freeride.buffers import take_ranges
from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.splits import Splits

_NONE, _SIDES = np.array(None), np.arange(2)


@dataclass(frozen=True)
class Nodes:
    """The root is node 0. Children follow their parent, the right one directly after the left."""

    #: The training rows; shape (nodes, classes), or (nodes, 1) if there are `weights`.
    counts: np.ndarray
    #: int32; -1 for a leaf.
    column: np.ndarray
    left: np.ndarray
    #: Python numbers, since no dtype holds them all; None where there is no threshold. For an
    #: ordered categorical column, the code of the last category that goes left.
    threshold: np.ndarray
    missing_left: np.ndarray
    #: The codes of the unordered categories that go left, node after node.
    subset_offsets: np.ndarray
    subset_codes: np.ndarray
    #: With row weights, their sums; shape (nodes, classes). For regression, shape (nodes, 1).
    weights: np.ndarray | None = None
    #: For regression, the weighted mean of the label.
    means: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.column)

    @classmethod
    def from_splits(
        cls,
        root_counts: np.ndarray,
        splits: Splits,
        criterion: Criterion,
        thresholds: np.ndarray | None = None,
    ) -> Self:
        """Build the tree that consists of all `splits`. `thresholds` has one entry per split."""
        records, split_count = splits.records, len(splits)
        # A leaf gets the index `split_count`, of the entry that is appended to each array.
        indexes = np.full(1 + 2 * split_count, split_count)
        indexes[records["node"]] = np.arange(split_count)
        left_counts, right_counts = criterion.sum_row_weights(splits.statistics).T
        # Where training saw no missing value, one follows the majority of the weight.
        sides = records["missing_side"]
        missing_left = np.where(sides < 0, left_counts > right_counts, sides > 0)
        columns = np.append(records["column"], -1).astype(np.int32)
        if thresholds is None:
            thresholds = np.full(split_count, None)
        return cls(
            np.concatenate([root_counts[None], splits.child_statistics]),
            columns[indexes],
            np.where(indexes < split_count, 1 + 2 * indexes, -1),
            np.append(thresholds, _NONE)[indexes],
            np.append(missing_left, False)[indexes],
            *_take_subsets(splits.subset_offsets, splits.subsets, indexes),
        )

    @property
    def is_split(self) -> np.ndarray:
        return self.column >= 0

    @property
    def right(self) -> np.ndarray:
        return self.left + self.is_split

    def subset(self, node: int) -> np.ndarray:
        """Return the codes of the unordered categories that `node` sends left."""
        return self.subset_codes[self.subset_offsets[node] : self.subset_offsets[node + 1]]

    def list_levels(self, is_split: np.ndarray | None = None) -> list[np.ndarray]:
        """Return the nodes of each depth from left to right, descending only where `is_split`."""
        is_split = self.is_split if is_split is None else is_split
        levels, level = [], np.zeros(1, np.int64)
        while len(level):
            levels.append(level)
            parents = level[is_split[level]]
            level = np.add.outer(self.left[parents], _SIDES).ravel()
        return levels

    def prune(self, keeps_split: np.ndarray) -> Self:
        """Return the tree with only the splits in the mask, renumbered breadth-first."""
        order = np.concatenate(self.list_levels(keeps_split))
        is_split = keeps_split[order]
        subset_indexes = np.where(is_split, order, len(self))
        return type(self)(
            self.counts.take(order, 0),
            np.where(is_split, self.column[order], np.int32(-1)),
            np.where(is_split, 2 * np.cumsum(is_split) - 1, -1),
            np.where(is_split, self.threshold[order], _NONE),
            is_split & self.missing_left[order],
            *_take_subsets(self.subset_offsets, self.subset_codes, subset_indexes),
            None if self.weights is None else self.weights.take(order, 0),
            None if self.means is None else self.means[order],
        )

    def sum_upward(self, values: np.ndarray) -> None:
        """Add to each node's entry in `values` those of all its descendants."""
        is_split = self.is_split
        for level in reversed(self.list_levels()):
            parents = level[is_split[level]]
            left = self.left[parents]
            values[parents] += values[left] + values[left + 1]

    def select_by_cost_complexity(self, costs: np.ndarray, alpha: float) -> np.ndarray:
        """Mask the splits of the smallest subtree that minimizes its leaves' `costs + alpha`."""
        min_costs, keeps_split = costs + alpha, self.is_split
        for level in reversed(self.list_levels()):
            parents = level[keeps_split[level]]
            left = self.left[parents]
            subtree_costs = min_costs[left] + min_costs[left + 1]
            # A difference within rounding error is a tie.
            keeps_split[parents] = subtree_costs < min_costs[parents] * (1 - 1e-13)
            min_costs[parents] = np.minimum(subtree_costs, min_costs[parents])
        return keeps_split


def _take_subsets(
    offsets: np.ndarray, codes: np.ndarray, indexes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and codes at `indexes`. One past the last index gives an empty subset."""
    if not len(codes):
        return np.zeros(len(indexes) + 1, np.int64), codes
    offsets, positions = take_ranges(np.append(offsets, offsets[-1]), indexes)
    return offsets, codes[positions]
