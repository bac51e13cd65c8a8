"""Turns a loaded `RuleSearch` into a result, applying significance, limits and sorting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from freeride import Data, Steps, UsageError, hookimpl
from freeride.buffers import take
from freeride.formats.batches import BatchSource
from freeride_plugins.associations.coded_table import take_rows
from freeride_plugins.associations.count import Count
from freeride_plugins.associations.inputs.stored import get_input_metadata
from freeride_plugins.associations.itemset_array import ItemsetArray
from freeride_plugins.associations.limits import MAX_UNCOUNTED_RESULTS, compute_result_limit
from freeride_plugins.associations.options import DEFAULT_MAX_RESULTS, ITEMSET_COLUMNS, RuleOptions
from freeride_plugins.associations.rules.blocks import ItemsetSource
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.result import Rules
from freeride_plugins.associations.rules.search import RuleSearch, RuleStatistics, check_rule_limit
from freeride_plugins.associations.suggestions import (
    describe_default_confidence,
    format_threshold,
    suggest_rule_threshold,
)
from freeride_plugins.associations.top_k import (
    KthKeyBound,
    find_max_tie_length,
    sum_histogram,
    truncate_histogram,
)


@dataclass
class RuleGenerator:
    search: RuleSearch
    data: Data
    labels: pa.Array
    options: RuleOptions
    notes: Sequence[str]

    def generate(
        self,
        top_k: int | None,
        input_metadata: Mapping[str, Any],
        explain: Callable[[], Steps[str]],
    ) -> Steps[Rules | Count]:
        """`explain` returns the note for the case that there is no itemset to split."""
        search, data, options = self.search, self.data, self.options
        for note in self.notes:
            data.note(note)
        tested_count = yield from self._set_max_p()
        is_ranked = options.rank_by is not None and not top_k
        if options.count_only and not is_ranked:
            rule_count = (yield from search.count_rules()).rule_count
            self._report_thresholds(rule_count)
            return Count(rule_count)

        metadata = {
            "target": "rules",
            "baskets": search.criteria["basket_count"],
            "min_count": search.criteria["min_count"],
            "measures": list(options.rule_measures),
            **({} if tested_count is None else {"tested": tested_count}),
            **input_metadata,
        }
        limit = compute_result_limit(options.max_results, data.resources, "rules")
        if is_ranked:
            rules = yield from self._list_best_rules(metadata, limit)
        else:
            rules = yield from self._list_rules(metadata, limit, limit)
        self._report_thresholds(len(rules))
        if options.count_only:
            return Count(len(rules))
        if not len(rules):
            statistics = yield from search.count_rules()
            if statistics.max_confidence:
                data.note(self._suggest_threshold(statistics, tested_count))
            else:
                data.note((yield from explain()))
        elif top_k and options.sort not in (None, *ITEMSET_COLUMNS):
            data.note(
                f"These are the most frequent rules. For the best by {options.sort}, give "
                f"--top-k {top_k} --rank-by {options.sort} and a support threshold."
            )
        sort_column = options.sort or options.rank_by or ("count" if top_k else None)
        return rules.sort_within(data.resources, sort_column) if sort_column else rules

    def _list_rules(
        self,
        metadata: Mapping[str, Any],
        max_found: int,
        max_stored: int,
        prune: Callable[[pa.RecordBatch], pa.RecordBatch] | None = None,
    ) -> Steps[Rules]:
        if self.search.max_rule_count > max(max_found, MAX_UNCOUNTED_RESULTS):
            yield from self.search.count_rules(max_found)
        records = yield from self.search.list_rules(max_stored, prune)
        rows = BatchSource(lambda: chain(*records), sum(kept.rows for kept in records))
        return Rules(rows, take(self.labels, self.search.items), metadata, records)

    def _list_best_rules(self, metadata: Mapping[str, Any], limit: int) -> Steps[Rules]:
        """Return the `top_k` best rules by `rank_by`, storing only those that may be among them."""
        k, rank_by = self.options.top_k or 1, self.options.rank_by or "count"
        bound, empty = KthKeyBound(k), Rules(BatchSource(tuple), self.labels, metadata)

        def prune(batch: pa.RecordBatch) -> pa.RecordBatch:
            keys = empty.compute_sort_keys(batch, rank_by)
            bound.add(keys)
            return take_rows(batch, bound.find_rows(keys))

        max_found = max(limit, DEFAULT_MAX_RESULTS)
        max_stored = max(limit, compute_result_limit(None, self.data.resources, "rules"))
        candidates = yield from self._list_rules(metadata, max_found, max_stored, prune)
        rules = candidates.select_best(k, rank_by)
        check_rule_limit(len(rules), limit)
        return rules

    def _report_thresholds(self, rule_count: int) -> None:
        """State all thresholds if the default confidence was applied."""
        options = self.options
        if options.min_confidence is None:
            min_count = self.search.criteria["min_count"]
            self.data.note(describe_default_confidence(options, rule_count, min_count))

    def _set_max_p(self) -> Steps[int | None]:
        """Apply `significance`. Return the number of rules tested: all that the rest allows."""
        alpha = self.options.significance
        if alpha is None:
            return None
        tested_count = (yield from self.search.count_rules()).rule_count
        max_p, method = float(alpha), "no correction"
        if self.options.correction == "bonferroni":
            max_p /= max(tested_count, 1)
            method = f"Bonferroni's correction over {tested_count:,} rules"
        self.search.criteria["max_p"] = max_p
        self.data.note(
            f"Fisher's one-sided test at {alpha} with {method}: p is at most {max_p:.3g}."
        )
        return tested_count

    def _suggest_threshold(self, statistics: RuleStatistics, tested_count: int | None) -> str:
        options = self.options
        if tested_count:
            alpha = statistics.min_p * (tested_count if options.correction == "bonferroni" else 1)
            option = f"--significance {format_threshold(alpha, round_up=True)}"
            hint = f": try {option}" if alpha < 1 else ""
            return f"No rule is significant. The minimum p is {statistics.min_p:.3g}{hint}."
        if statistics.max_lift:
            return suggest_rule_threshold(options, "lift", statistics.max_lift)
        return suggest_rule_threshold(options, "confidence", statistics.max_confidence)


@dataclass(kw_only=True)
class RulesFromItemsets(RuleOptions):
    """The plugin behind `Itemsets.rules`. It reads no data."""

    itemsets: Any = field(repr=False)

    @hookimpl
    def iterate(self, data: Data) -> Steps[Rules | Count]:
        itemsets, labels, metadata = self.itemsets, self.itemsets.labels, self.itemsets.metadata
        max_length = itemsets.options.get("max_length")
        if (
            isinstance(max_length, Integral)
            and max(self.max_length or 0, self.min_length) > max_length
        ):
            raise UsageError(f"These itemsets go up to a length of {max_length}: mine longer ones.")
        mined_count = metadata["min_count"]
        min_count = self.count_among(metadata["baskets"]) or mined_count
        if min_count < mined_count:
            raise UsageError(
                f"These itemsets go down to a count of {mined_count:,}, not {min_count:,}."
            )

        constraints, codes = ItemConstraints.from_options(self, labels), np.arange(len(labels))
        search = RuleSearch(codes, metadata["baskets"], self, constraints)
        search.criteria["min_count"] = min_count
        threads = data.resources.threads
        source = ItemsetSource(
            lambda: ItemsetArray.stream(itemsets.read_coded_batches(), codes, threads)
        )
        yield from search.load([source], data)
        top_k = None if self.rank_by else self.top_k
        if top_k:
            yield from self._select_top_k(search, data, top_k)

        def explain() -> Steps[str]:
            yield from ()
            return "No itemset can be split into such a rule: mine at a lower threshold."

        generator = RuleGenerator(search, data, labels, self, constraints.notes)
        return (yield from generator.generate(top_k, get_input_metadata(metadata), explain))

    def _select_top_k(self, search: RuleSearch, data: Data, k: int) -> Steps[None]:
        def count_results(length: int) -> Steps[int]:
            search.criteria["max_tie_length"] = length
            return (yield from search.count_rules()).rule_count

        mined_count = self.itemsets.metadata["min_count"]
        histogram = truncate_histogram((yield from search.count_rules()).histogram, k)
        rule_count = sum_histogram(histogram)
        kth_count = search.criteria["min_count"] = int(histogram[-1, 0]) if rule_count else 1
        if rule_count > k + self.max_extra_ties:
            min_length = search.criteria["min_length"]
            yield from find_max_tie_length(
                data, count_results, k, kth_count, rule_count, min_length
            )
        elif rule_count < k and mined_count > 1:
            data.note(
                f"Fewer than {k:,} rules reach a count of {mined_count:,}, where these itemsets "
                "end. Mine the baskets with --target rules for the rest."
            )
