"""The plugin: thresholds, targets, top-k and limits around the search."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from freeride import Data, Result, Steps, TableResult, hookimpl
from freeride.buffers import take, to_numpy
from freeride.formats.batches import BatchSource
from freeride_plugins.associations.count import Count
from freeride_plugins.associations.limits import compute_result_limit, get_limit_advice
from freeride_plugins.associations.options import MAX_COUNT, TargetOptions
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.measures import ContingencyTable
from freeride_plugins.associations.suggestions import (
    describe_default_confidence,
    describe_empty_result,
    suggest_rule_threshold,
)
from freeride_plugins.associations.top_k import (
    MAX_EXTRA_TIES,
    build_histogram,
    find_kth_count,
    find_max_tie_length,
    truncate_histogram,
)
from freeride_plugins.prefixspan.containment import (
    TRIE_TOKEN_BYTES,
    create_candidates,
    remove_absorbed,
)
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.query import PatternQuery
from freeride_plugins.prefixspan.results import Patterns, SequentialRules
from freeride_plugins.prefixspan.search import EncodedInput, ItemCounts
from freeride_plugins.prefixspan.selection import (
    PatternCounts,
    PatternSelector,
    RuleSelector,
    clear_sequences_without,
)
from freeride_plugins.prefixspan.time_limits import TimeLimits, TimeOptions

# An empty result must not take long to explain.
_MAX_SUGGESTION_PROBES = 8


class ResultLoader(TableResult):
    """Loads a saved result as `Count`, `Patterns` or `SequentialRules`."""

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Any:
        if "count" in metadata:
            return Count.restore(records, metadata)
        result_type = SequentialRules if metadata.get("target") == "rules" else Patterns
        return result_type.restore(records, metadata)


@dataclass(kw_only=True)
class PrefixSpan(TimeOptions, TargetOptions):
    """Frequent, closed and maximal sequential patterns, and rules about the next event.

    A pattern is a list of events, each a set of items. Its count is the number of sequences that
    have those events in that order, within the gaps and the window.
    """

    input: ClassVar = "sequences"
    result: ClassVar = ResultLoader
    example: ClassVar = (
        "sales.csv --sequence customer --time date --item product --min-support 0.01"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.normalize_time_options()

    @hookimpl
    def iterate(self, data: Data) -> Steps[Result]:
        min_count, top_k = self.choose_threshold(data)
        constraints = ItemConstraints.from_options(self, data.items)
        for note in constraints.notes:
            data.note(note)
        limits = yield from TimeLimits.resolve(self, data)
        if constraints.included and self.target != "rules":  # An antecedent may lack them.
            data = data.map(partial(clear_sequences_without, constraints.included))
        miner = _Miner(self, data, constraints, limits, (yield from ItemCounts.compute(data)))
        if min_count is None:
            min_count = (yield from miner.find_kth_count(top_k or 0)) or 1
            found = yield from miner.list_top_results(min_count, top_k or 0)
        else:
            found = yield from miner.search(min_count, count_only=self.count_only)
        if self.target == "rules" and self.min_confidence is None:
            data.note(describe_default_confidence(self, found.count, min_count))
        if self.count_only:
            return Count(found.count)
        if not found.count:
            data.note((yield from miner.explain_empty_result(min_count)))

        metadata = {
            "target": self.target,
            "sequences": data.rows,
            "min_count": min_count,
            "time_limits": self.get_time_options(),
            "has_times": data.time is not None,
            "complete": self.target == "frequent" and self.min_length == 1 and not self.include,
        }
        result_type = SequentialRules if self.target == "rules" else Patterns
        labels = take(data.items, miner.find_usable_items(min_count))
        rows = BatchSource(found.read_batches, found.count)
        result = result_type(rows, labels, metadata, found.records)
        sort_column = self.sort or ("count" if top_k else None)
        return result.sort_within(data.resources, sort_column) if sort_column else result


@dataclass(frozen=True)
class _Miner:
    """Searches the data for what `options` ask, at any threshold."""

    options: PrefixSpan
    data: Data
    constraints: ItemConstraints
    limits: TimeLimits
    item_counts: ItemCounts

    def find_usable_items(self, min_count: int) -> np.ndarray:
        """Return the items of a search. Excluded items can still absorb a pattern."""
        is_usable = self.item_counts.counts >= min_count
        if (
            self.constraints.is_unsatisfiable
            or not is_usable[list(self.constraints.included)].all()
        ):
            return np.empty(0, np.int64)
        if self.options.target in ("frequent", "rules"):
            is_usable[self.constraints.find_unusable_items()] = False
        return np.flatnonzero(is_usable)

    def search(
        self, min_count: int, best_by: str | None = None, **request: Any
    ) -> Steps[SearchResult]:
        """Return the results that reach `min_count`. `request` are fields of `ResultRequest`.

        With `best_by`, a measure, the rules are only the best of each batch.
        """
        options, items = self.options, self.find_usable_items(min_count)
        if not len(items) or not np.isin(self.constraints.included, items).all():
            return SearchResult()
        encoded = yield from EncodedInput.encode(self.data, self.item_counts, items, self.limits)
        selector = PatternSelector(items, self.constraints, options.max_length)
        limit = compute_result_limit(options.max_results, self.data.resources, options.target)
        default_limit = compute_result_limit(None, self.data.resources, options.target)
        query = PatternQuery(
            data=self.data,
            min_count=min_count,
            limit=max(limit, default_limit),
            advice=get_limit_advice(options.target, " or --max-gap"),
            target=options.target,
            limits=self.limits,
            build_rows=lambda patterns, counts, _: selector.build_rows(patterns, counts),
            min_length=options.min_length,
            max_length=options.max_length,
            included=np.searchsorted(items, self.constraints.included),
        )
        is_unlimited = request.get("count_only") or best_by
        final_query = replace(query, limit=None if is_unlimited else limit, **request)
        if options.target == "frequent":
            return (yield from encoded.search(final_query))
        if options.target == "rules":
            event_counts = yield from self._count_events(encoded, query)
            rules = RuleSelector(
                selector, event_counts, self.data.rows, options.confidence, options.min_lift
            )
            build_rows = partial(rules.build_best_row, best_by) if best_by else rules.build_rows
            final_query = replace(final_query, build_rows=build_rows, max_patterns=query.limit)
            return (yield from encoded.search(final_query))

        query = replace(query, build_rows=partial(create_candidates, len(items)))
        candidates = yield from encoded.search(query)
        del encoded
        found = yield from remove_absorbed(self.data, candidates, len(items), selector.build_rows)
        if final_query.top_k:
            return SearchResult(histogram=_build_top_histogram(found, final_query.top_k))
        final_query.check_limit(found.count)
        return found

    def _count_events(self, encoded: EncodedInput, query: PatternQuery) -> Steps[PatternCounts]:
        """Return the counts of the events that can be consequents."""
        items = encoded.items
        max_length = min(
            self.options.max_consequent_length or MAX_COUNT, query.max_length or MAX_COUNT
        )
        if max_length == 1 or not encoded.may_have_itemsets:
            offsets = np.arange(len(items) + 1, dtype=np.int32)
            patterns = PatternArray(offsets, 2 * offsets[:-1] + 1)
            return PatternCounts.create(patterns, self.item_counts.counts[items])
        selector = PatternSelector(items, ItemConstraints(self.constraints.item_count))
        query = replace(
            query,
            target="frequent",
            build_rows=lambda patterns, counts, _: selector.build_rows(patterns, counts),
            min_length=1,
            max_length=max_length,
            included=(),
            is_single_event=True,
        )
        events = yield from encoded.search(query)
        nbytes = 4 * TRIE_TOKEN_BYTES * events.count
        advice = "Set --max-consequent-length"
        self.data.resources.require(nbytes, f"An index of {events.count:,} consequents", advice)
        batch = pa.concat_batches(events.read_batches())
        return PatternCounts.create(PatternArray.from_lists(batch[0]), to_numpy(batch["count"]))

    def find_kth_count(
        self, k: int, upper_bound: int = MAX_COUNT, max_probes: int | None = None
    ) -> Steps[int | None]:
        """Return the count of the k-th result, 1 if there are fewer, or None if unknown."""

        def probe(min_count: int) -> Steps[np.ndarray]:
            return (yield from self.search(min_count, top_k=k)).histogram

        options = self.options
        counts = np.sort(self.item_counts.counts[self.find_usable_items(1)])[::-1]
        if not len(counts):
            return 1
        # Few items can make any number of patterns, so only the highest count is a safe start.
        lower_bound, start = 1, min(int(counts[0]), upper_bound)
        has_single_items = options.target == "frequent" and options.min_length == 1
        if has_single_items and not options.include and k <= len(counts):
            lower_bound = start = int(counts[k - 1])
        return (
            yield from find_kth_count(
                probe, k, counts, lower_bound, max_probes=max_probes, first_threshold=start
            )
        )

    def list_top_results(self, kth_count: int, k: int) -> Steps[SearchResult]:
        """Return the results that reach `kth_count`, without long ties if those are too many."""

        def count_results(length: int) -> Steps[int]:
            found = yield from self.search(
                kth_count, count_only=True, max_tie_length=length, max_written=k
            )
            return min(found.count, k)

        if self.options.target == "closed":  # Other targets can tie in exponential numbers.
            return (yield from self.search(kth_count))
        found = yield from self.search(kth_count, max_written=k + MAX_EXTRA_TIES)
        if found.count <= k + MAX_EXTRA_TIES:
            return found
        max_count = k + self.options.max_extra_ties
        if found.count <= max_count:
            found = yield from self.search(kth_count, count_only=True, max_written=max_count)
            if found.count <= max_count:
                return (yield from self.search(kth_count))
        length = yield from find_max_tie_length(
            self.data, count_results, k, kth_count, MAX_COUNT, self.options.min_length
        )
        return (yield from self.search(kth_count, max_tie_length=length))

    def explain_empty_result(self, min_count: int) -> Steps[str]:
        options, relaxed = self.options, replace(self.options)
        if options.target == "rules":
            relaxed.min_lift = None
            for measure in ("lift", "confidence")[not options.min_lift :]:
                if measure == "confidence":
                    relaxed.min_confidence = 0
                found = yield from replace(self, options=relaxed).search(min_count, measure)
                if found.count:
                    batch = pa.concat_batches(found.read_batches())
                    table = ContingencyTable.from_rules(batch, self.data.rows)
                    return suggest_rule_threshold(
                        options, measure, table.compute_measure(measure).max()
                    )
        else:
            relaxed.target = "frequent"
        miner = replace(self, options=relaxed)
        max_count = yield from miner.find_kth_count(1, min_count, _MAX_SUGGESTION_PROBES)
        if max_count == 1 and not len((yield from miner.search(1, top_k=1)).histogram):
            max_count = 0
        noun = "rule" if options.target == "rules" else "pattern"
        return describe_empty_result(noun, options.target, min_count, max_count, self.data.rows)


def _build_top_histogram(found: SearchResult, k: int) -> np.ndarray:
    histogram = found.histogram
    for batch in found.read_batches():
        added = build_histogram(to_numpy(batch["count"]), np.ones(len(batch)))
        histogram = truncate_histogram(np.concatenate([histogram, added]), k)
    return histogram
