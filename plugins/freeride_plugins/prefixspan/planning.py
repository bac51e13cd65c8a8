"""Plans the search of a database in memory on a sample of its sequences."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from freeride_plugins.prefixspan.database import Pattern, SequenceDatabase
from freeride_plugins.prefixspan.kernels.projection import Extensions, Projector
from freeride_plugins.prefixspan.kernels.trie import PatternTrie
from freeride_plugins.prefixspan.query import PatternQuery

_TASKS_PER_WORKER = 24
# A sample grows from the first size to the second so that its threshold stays above 1.
_MIN_SAMPLE_TOKENS, _MAX_SAMPLE_TOKENS = 1 << 14, 1 << 18
_MAX_PREFIX_LENGTH = 16
_MAX_PROBE_LENGTH = 128
# The cost of a subtree grows about as this power of the size of its projection.
_COST_EXPONENT = 2


class Planner:
    def __init__(self, database: SequenceDatabase, query: PatternQuery, max_bytes: int) -> None:
        self._database, self._query, self._max_bytes = database, query, max_bytes
        token_count = len(database.tokens)
        step = min(token_count // _MIN_SAMPLE_TOKENS, query.min_count // 2)
        step = max(min(max(step, token_count // _MAX_SAMPLE_TOKENS), len(database) // 2), 1)
        self._sample = database.take(np.arange(0, len(database), step)) if step > 1 else database
        self._projector = Projector(self._sample, query.limits, max_bytes)
        self._min_count = max(math.ceil(query.min_count / step), min(query.min_count, 2))
        self._root = self._projector.find_extensions(None, self._min_count)

    def _extend(self, extensions: Extensions, index: int) -> Extensions:
        start, stop = extensions.offsets[index : index + 2]
        return self._projector.find_extensions(extensions.occurrences[start:stop], self._min_count)

    def _measure_projections(self, extensions: Extensions) -> np.ndarray:
        """Return for each extension the number of tokens from its first matches onward."""
        sequences, starts = extensions.occurrences["sequence"], extensions.offsets[:-1]
        lengths = self._sample.offsets[sequences + 1] - extensions.occurrences["position"]
        return np.add.reduceat(lengths * extensions.find_first_occurrences(), starts)

    def check_explosion(self) -> None:
        """Raise if a greedily grown pattern shows that the result exceeds its limit.

        The search checks its long patterns too, but may meet a varied one only very late.
        """
        query, extensions, pattern = self._query, self._root, list[int]()
        max_length = min(query.search_depth or math.inf, _MAX_PROBE_LENGTH + query.min_length)
        while query.detects_explosions and len(extensions.tokens) and len(pattern) < max_length:
            index = int(self._measure_projections(extensions).argmax())
            pattern.append(extensions.tokens[index])
            extensions = self._extend(extensions, index)
        tokens = np.array(pattern, np.int32)
        if query.implies_explosion(tokens):
            trie = PatternTrie(len(tokens))
            trie.insert(np.array([0, len(tokens)], np.int32), tokens)
            projector = Projector(self._database, query.limits, self._max_bytes)
            prefix_counts = trie.count_matches(projector, np.zeros(1, np.int32))[1:]
            if query.implies_explosion(tokens[prefix_counts >= query.min_count]):
                raise query.create_explosion_error()

    def plan_intervals(self) -> list[tuple[Pattern, Pattern]]:
        """Return consecutive intervals of similar cost that cover the search order.

        A bound need not be a frequent pattern.
        """
        resources = self._query.data.resources
        task_count = _TASKS_PER_WORKER * resources.ranks * resources.threads
        return list(pairwise([(), *self._find_bounds((), self._root, task_count), ()]))

    def _find_bounds(
        self, prefix: Pattern, extensions: Extensions, task_count: float
    ) -> Iterator[Pattern]:
        """Yield the bounds that divide the `extensions` of `prefix` into about `task_count`."""
        if not len(extensions.tokens):
            return
        costs = self._measure_projections(extensions).astype(float) ** _COST_EXPONENT
        # Where sequences are alike, costs fall exponentially instead. Plan half for each case.
        geometric_costs = 0.5 ** np.minimum(np.argsort(np.argsort(-costs, kind="stable")), 64)
        shares = (costs / costs.sum() + geometric_costs / geometric_costs.sum()) * task_count / 2
        max_length = min(self._query.search_depth or math.inf, _MAX_PREFIX_LENGTH)
        is_large = (shares > 1.5) & (len(prefix) + 1 < max_length)
        task_numbers = (np.cumsum(shares) - shares / 2).astype(int)
        starts_task = np.diff(task_numbers, prepend=task_numbers[0]) > 0
        for index in np.flatnonzero(starts_task | is_large).tolist():
            pattern = (*prefix, int(extensions.tokens[index]))
            if starts_task[index]:
                yield pattern
            if is_large[index]:
                children = self._extend(extensions, index)
                yield from self._find_bounds(pattern, children, shares[index])
