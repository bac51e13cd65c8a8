"""Estimates where a column's best threshold lies, from a histogram of sampled rows."""

from dataclasses import dataclass

import numpy as np

from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.split_finder import SplitFinder

# A threshold is plausible if its loss is within this many standard errors of the best.
_STANDARD_ERRORS = 1.5
# The maximum fraction of a node's rows on each side of the estimate. More distant thresholds are
# excluded even if plausible.
_MAX_ROW_FRACTION = 0.02


@dataclass(frozen=True)
class ConfidenceInterval:
    """The keys in (`low_key`, `high_key`] around the estimated threshold `best_key`."""

    low_key: int
    best_key: int
    high_key: int
    row_count: int = 0
    #: The loss at the worst plausible threshold minus that at the best.
    loss_spread: float = 0


def estimate_interval(finder: SplitFinder, split: np.void, steps: np.ndarray) -> ConfidenceInterval:
    """`split` is a provisional split of `finder`. One in `steps[c]` rows of class c was sampled."""
    if split["low_cell"] < 0:
        return ConfidenceInterval(split["low_key"], split["low_key"], split["low_key"])
    criterion, mapper = finder.params.criterion, finder.mapper
    start, end = mapper.first_cells[split["column"] :][:2]
    cells, best = finder.histograms[split["node"], start:end], split["low_cell"] - start
    total = cells.sum(0)
    left = np.cumsum(cells[:-1], 0) + cells[-1] * (split["missing_side"] > 0)
    excess_losses = _compute_split_losses(criterion, left, total)
    best_loss = excess_losses[best]
    excess_losses -= best_loss

    # Each row that crosses the threshold changes the loss by the slope of its class. The sample
    # leaves the rows between two edges uncertain, and no count shows their order within a bin.
    one_row = np.diag(np.where(left[best] < total, 1, -1) * (total > 0))
    slopes = _compute_split_losses(criterion, left[best] + one_row, total) - best_loss
    distances = np.abs(left - left[best])
    variances = distances * (steps - 1) + np.maximum(cells[:-1], cells[best]) / 4
    is_plausible = excess_losses <= _STANDARD_ERRORS * np.sqrt(variances @ slopes**2)
    is_near = criterion.count_rows(distances) <= _MAX_ROW_FRACTION * criterion.count_rows(total)
    first_edge, last_edge = np.flatnonzero(is_plausible & is_near)[[0, -1]]

    # The best threshold may lie inside the bin on either side of an edge.
    is_single_valued = mapper.is_single_valued[start:end]
    first_bin = first_edge + is_single_valued[first_edge]
    last_bin = last_edge + (not is_single_valued[last_edge + 1])
    upper_bounds = mapper.upper_bounds[start:end].tolist()
    return ConfidenceInterval(
        upper_bounds[first_bin - 1] if first_bin else 0,
        upper_bounds[best],
        upper_bounds[last_bin],
        criterion.count_rows(cells[first_bin : last_bin + 1]).sum(),
        excess_losses[is_plausible].max(),
    )


def _compute_split_losses(criterion: Criterion, left: np.ndarray, total: np.ndarray) -> np.ndarray:
    return criterion.compute_losses(left) + criterion.compute_losses(total - left)
