from dataclasses import dataclass

import numba
import numpy as np

from freeride import InputError, Max, Pass, Sum, UsageError, hookimpl, option


@numba.njit(nogil=True)
def scatter_weights(edges, weights, totals):
    for edge in range(len(edges)):
        totals.add(int(edges[edge, 1]), weights[int(edges[edge, 0])])


class FindLastNode:
    @hookimpl
    def local_reduce(self, chunk, into):
        if chunk.values.shape[1] != 2 or (chunk.values < 0).any() or (chunk.values % 1).any():
            raise InputError("Each row must be an edge: two node numbers from 0 up.")
        into.last.add(..., int(chunk.values.max(initial=0)))


class CountOutgoingEdges:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.degrees.add(chunk.values[:, 0].astype(np.int64))


@dataclass
class SpreadRanks:
    weights: np.ndarray

    @hookimpl
    def local_reduce(self, chunk, into):
        scatter_weights(chunk.values, self.weights, into.ranks)


@dataclass
class PageRank:
    """The PageRank of each node of a graph, given as rows of source and target node numbers."""

    damping: float = option(0.85, "The probability of following an edge.")
    tolerance: float = option(1e-10, "Stop when the ranks change by less than this in total.")

    def __post_init__(self):
        if not (0 <= self.damping < 1 and self.tolerance >= 1e-14):
            raise UsageError("--damping must be in [0, 1), and --tolerance at least 1e-14.")

    @hookimpl
    def iterate(self, data):
        node_count = int((yield Pass(FindLastNode(), {"last": Max()})).last) + 1
        degrees = (yield Pass(CountOutgoingEdges(), {"degrees": Sum(node_count)})).degrees
        ranks, max_change = np.full(node_count, 1 / node_count), 2.0
        while max_change >= self.tolerance:
            # All ranks add up to 1, so no node can receive more.
            into = {"ranks": Sum(node_count, float, bound=1)}
            received = (yield Pass(SpreadRanks(ranks / np.maximum(degrees, 1)), into)).ranks
            # Random jumps, and the rank of nodes without edges, are spread evenly.
            followed = self.damping * received
            previous, ranks = ranks, followed + (1 - followed.sum()) / node_count
            max_change = min(np.abs(ranks - previous).sum(), max_change * self.damping)
        return {"node": np.arange(node_count), "rank": ranks}
