"""The assignment step of Lloyd's algorithm: as a pass, or directly for a small input.

Its totals are by cluster: `sizes`, and on request the `sums` of the rows and their `inertias`.
With row weights all of them are weighted, and `row_counts` has the numbers of rows.
A final step also sums the column `moments`, which saves a pass for the standard deviations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Column, Data, Into, Keep, Matrix, Pass, Steps, Sum, Totals, Zip, hookimpl
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins._distances.scaling import sum_chunk_moments
from freeride_plugins._distances.validation import check_values
from freeride_plugins.kmeans.kernels.assignment import Assignment, add_cluster_sums
lazy from freeride_plugins.kmeans.kernels.weighted import sum_weighted_rows

# With fewer multiplications for each row, scoring it costs less than keeping its margin.
MIN_ROW_COST_FOR_MARGINS = 1500
# The overhead of a pass, in multiplications on one thread. Below it, an input of few chunks is
# assigned as one chunk. Like `chunk_rows`, that affects only the rounding of the sums.
PASS_OVERHEAD = 30_000_000
MAX_SERIAL_CHUNKS = 9


def compute_max_serial_rows(k: int, width: int) -> int:
    """Return the maximum row count that one thread assigns faster than a pass does."""
    # Reading a row and adding it to a sum costs as much as about 50 more centers.
    return (PASS_OVERHEAD - 1) // ((k + 50) * (width + 4))


def load_rows(data: Data) -> Steps[Matrix]:
    """Gather all rows on every rank, in their own dtype, and validate them."""
    rows: Matrix = yield from data.take()
    check_values(rows.values, 0, data.columns)
    return rows


def load_small_input(data: Data, k: int) -> Steps[Matrix | None]:
    """Return all rows if they are too few for a pass. No resource decides, so all runs agree."""
    if data.rows > compute_max_serial_rows(k, len(data.columns)):
        return None
    return (yield from load_rows(data))


class Assigner:
    """Runs the assignment steps on `data`. `rows` is the result of `load_small_input`."""

    def __init__(self, data: Data, rows: Matrix | None, is_weighted: bool = False) -> None:
        self.data, self._is_weighted = data, is_weighted
        self._rows = rows if data.chunk_count <= MAX_SERIAL_CHUNKS else None
        # The chunks, with the labels and margins that they had for `_previous_centers`.
        self._work = Zip(data)
        self._previous_centers: np.ndarray | None = None

    def assign_rows(
        self, centers: np.ndarray, *, sums: bool, inertias: bool, origin: np.ndarray | None = None
    ) -> Steps[Totals]:
        """Return the totals for `centers`. With `origin`, they include the moments about it."""
        if (rows := self._rows) is not None:
            sums_rows = sums and rows.weights is None
            result = Assignment(rows.values, Targets(centers), sums=sums_rows, distances=inertias)
            result.run()
            totals = _compute_totals(rows, result, sums)
            totals.moments = None if origin is None else sum_chunk_moments(rows, origin)
            return totals
        k, width = centers.shape
        margins = k * (width + 4) >= MIN_ROW_COST_FOR_MARGINS
        into: dict[str, Any] = {"sizes": Sum(k)}
        if self._is_weighted:
            into = {"sizes": Sum(k, float), "row_counts": Sum(k)}
        if sums:
            into["sums"] = Sum(centers.shape, float)
        if inertias:
            into["inertias"] = Sum(k, float)
        if origin is not None:
            into["moments"] = Sum((2, width), float)
        if margins:
            into["leads"] = Keep(optional=True)  # Checkpoints store the margins under this name.
        previous = self._previous_centers
        decrements = None if previous is None else compute_margin_decrements(previous, centers)
        reducer = AssignRows(
            Targets(centers), self.data.columns, sums, inertias, margins, decrements, origin
        )
        totals = yield Pass(reducer, into, self._work, "move centers" if sums else "inertia")
        if margins:
            self._previous_centers, self._work = centers, Zip(self.data, totals.leads)
        return totals


@dataclass
class AssignRows:
    centers: Targets
    columns: tuple[Column, ...]
    needs_sums: bool
    needs_inertias: bool
    needs_margins: bool
    #: By cluster: the maximum decrease of a row's margin since the previous pass.
    decrements: np.ndarray | None
    origin: np.ndarray | None

    @hookimpl
    def local_reduce(self, chunk: tuple[Any, ...], into: Into) -> None:
        rows, *kept = chunk
        sums_rows = self.needs_sums and rows.weights is None
        assignment = Assignment(
            rows.values, self.centers, sums_rows, self.needs_inertias, self.needs_margins
        )
        if any(kept):
            labels, margins = kept[0]
            assignment.reuse_bounds(labels, margins, self.decrements)
        if not assignment.run(into.cancel):
            check_values(rows.values, rows.start, self.columns)
            return
        totals = _compute_totals(rows, assignment, self.needs_sums)
        into.sizes.add(..., totals.sizes)
        if rows.weights is not None:
            into.row_counts.add(..., assignment.sizes)
        if self.needs_sums:
            add_cluster_sums(into.sums, totals.sums, assignment.sizes)
        if self.needs_inertias:
            into.inertias.add(..., totals.inertias)
        if self.origin is not None:
            into.moments.add(..., sum_chunk_moments(rows, self.origin))
        if self.needs_margins:
            into.leads.add((assignment.labels, assignment.margins))


def _compute_totals(rows: Matrix, assignment: Assignment, needs_sums: bool) -> Totals:
    """Return the totals of `rows` by cluster, weighted if they have weights."""
    row_counts, labels, weights = assignment.sizes, assignment.labels, rows.weights
    if weights is None:
        return Totals(sizes=row_counts, sums=assignment.sums, inertias=assignment.inertias)
    values = rows.values if needs_sums else np.empty((len(rows), 0))
    sums, sizes = sum_weighted_rows(values, labels, weights, len(row_counts))
    inertias = None
    if assignment.distances is not None:
        inertias = np.bincount(labels, weights * assignment.distances, len(row_counts))
    return Totals(sizes=sizes, sums=sums, inertias=inertias, row_counts=row_counts)


def assign_chunk(
    chunk: Matrix, centers: Targets, columns: tuple[Column, ...], cancel: np.ndarray
) -> Assignment | None:
    """Return the labels and squared distances of `chunk`, or None if the pass was cancelled."""
    assignment = Assignment(chunk.values, centers, distances=True)
    if assignment.run(cancel):
        return assignment
    check_values(chunk.values, chunk.start, columns)
    return None


def compute_margin_decrements(previous: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return, by cluster, the shift of its own center plus the longest shift of any other."""
    # The constant term covers a shift whose square underflows.
    shifts = np.sqrt(np.square(centers - previous).sum(1)) * (1 + 1e-9) + 1e-150
    longest = shifts.argmax()
    decrements = shifts + shifts[longest]
    decrements[longest] = shifts[longest] + np.delete(shifts, longest).max(initial=0)
    return decrements
