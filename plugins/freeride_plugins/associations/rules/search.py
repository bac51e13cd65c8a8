"""The passes that count and list the rules of a collection of itemsets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from freeride import (
    Collect,
    Data,
    Into,
    Kept,
    Max,
    Pass,
    Records,
    ResourceError,
    Shared,
    Steps,
    hookimpl,
)
from freeride.buffers import to_arrow, to_lists
from freeride_plugins.associations.itemset_array import choose_code_type
from freeride_plugins.associations.kernels.rule_finder import RuleFinder
from freeride_plugins.associations.limits import get_limit_advice
from freeride_plugins.associations.options import (
    MAX_COUNT,
    RULE_COUNT_COLUMNS,
    RULE_SIDES,
    RuleOptions,
)
from freeride_plugins.associations.reporting import ResultCounter
from freeride_plugins.associations.rules.blocks import Block, BlockSource, ItemsetSource, SourceScan
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.top_k import build_histogram, sum_histogram
from freeride_plugins.associations.validation import to_fraction
lazy from freeride_plugins.associations.rules.exchange import exchange_subset_counts

_RULES_PER_BATCH = 1 << 16
# The rest of the working memory is for the batches of itemsets and rules in flight.
_MEMORY_FRACTION = 0.75


class RuleStatistics(NamedTuple):
    """The histogram of the rules, and the best value that any candidate had at each test."""

    histogram: np.ndarray
    #: Zero if no candidate reached that test.
    max_confidence: float
    max_lift: float
    min_p: float

    @property
    def rule_count(self) -> int:
        return sum_histogram(self.histogram)


def _to_threshold(value: Any) -> dict[str, int]:
    """Return a fraction of 64-bit words that the kernel compares exactly with ratios of counts.

    If the nearest such fraction is below `value`, no ratio lies between the two, so it is strict.
    """
    exact = min(to_fraction(value or 0), Fraction(MAX_COUNT))
    nearest = exact.limit_denominator(MAX_COUNT // max(math.ceil(exact), 1))
    numerator, denominator = nearest.as_integer_ratio()
    return {"numerator": numerator, "denominator": denominator, "is_strict": nearest < exact}


class RuleSearch:
    """Splits the itemsets given to `load`, whose codes are indexes into `items`."""

    def __init__(
        self,
        items: np.ndarray,
        basket_count: int,
        options: RuleOptions,
        constraints: ItemConstraints,
    ) -> None:
        self.items = items
        self._item_flags = constraints.compute_flags()[np.append(items, -1)]
        required_count = MAX_COUNT if constraints.is_unsatisfiable else len(constraints.included)
        #: The fields of the kernel's `Criteria`. They may change between passes.
        self.criteria: dict[str, Any] = {
            "basket_count": basket_count,
            "min_count": 1,
            "min_length": min(max(options.min_length, 2), MAX_COUNT),
            "max_length": min(options.max_length or MAX_COUNT, MAX_COUNT),
            "max_tie_length": MAX_COUNT,
            "max_consequent_length": min(options.max_consequent_length or MAX_COUNT, MAX_COUNT),
            "required_item_count": required_count,
            "confidence": _to_threshold(options.confidence),
            "lift": _to_threshold(options.min_lift),
            "max_p": 1.0,
            "non_redundant": bool(options.non_redundant),
            "validates_subsets": True,
        }
        self._block_sources: list[BlockSource] = []
        #: An upper bound, from the lengths of the itemsets.
        self.max_rule_count = 0.0

    def load(self, sources: Sequence[ItemsetSource], data: Data) -> Steps[None]:
        max_consequent_length = min(self.criteria["max_consequent_length"], 64)
        is_shallow = max_consequent_length == 1 and not self.criteria["non_redundant"]
        lengths = np.arange(65.0)
        max_splits = np.minimum(2**lengths, lengths**max_consequent_length)
        for source in sources:
            max_bytes = data.resources.count_fitting(1, _MEMORY_FRACTION / len(sources))
            scan = SourceScan(source, max_splits, max_bytes)
            self.max_rule_count += scan.max_rule_count
            blocks: BlockSource
            if scan.fits_in_memory:
                blocks = scan.load_blocks(len(self.items))
            else:
                fraction = _MEMORY_FRACTION / min(len(sources), 2)
                blocks = yield from exchange_subset_counts(
                    data, source, scan.itemset_count, len(self.items), is_shallow, fraction
                )
            self._block_sources.append(blocks)

    def count_rules(self, limit: int | None = None) -> Steps[RuleStatistics]:
        histogram, maximums = np.empty((0, 2), np.int64), np.array([0, 0, -1.0])
        for blocks in self._block_sources:
            counter = Shared(ResultCounter(sum_histogram(histogram)))
            into = {"histograms": Collect(), "maximums": Max(3, float), "counter": counter}
            total = yield Pass(_CountRules(self, blocks, limit), into, blocks.work, "count rules")
            histogram = build_histogram(*np.concatenate([histogram, *total.histograms]).T)
            maximums = np.maximum(maximums, total.maximums)
            check_rule_limit(sum_histogram(histogram), limit)
        max_confidence, max_lift, negative_min_p = maximums.tolist()
        return RuleStatistics(histogram, max_confidence, max_lift, -negative_min_p)

    def list_rules(
        self,
        limit: int | None = None,
        prune: Callable[[pa.RecordBatch], pa.RecordBatch] | None = None,
    ) -> Steps[list[Kept]]:
        """`prune` drops rules before they are stored. All threads of a rank share it."""
        records = []
        for blocks in self._block_sources:
            into = {"rules": Records(limit, get_limit_advice("rules")), "prune": Shared(prune)}
            total = yield Pass(_ListRules(self, blocks), into, blocks.work, "make rules", version=1)
            records.append(total.rules)
            check_rule_limit(sum(kept.rows for kept in records), limit)
        return records

    def get_finder(self, block: Block, into: Into) -> RuleFinder:
        if "finder" not in into.workspace:
            into.workspace["finder"] = RuleFinder(self._item_flags, self.criteria, into.cancel)
        into.workspace["finder"].set_itemsets(*block)
        return into.workspace["finder"]


def check_rule_limit(rule_count: int, limit: int | None) -> None:
    if limit is not None and rule_count > limit:
        raise ResourceError(f"There are more than {limit:,} rules. {get_limit_advice('rules')}")


@dataclass
class _CountRules:
    search: RuleSearch
    blocks: BlockSource
    limit: int | None

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        block = self.blocks.open(chunk, into)
        finder = self.search.get_finder(block, into)
        rule_counts = finder.count_rules()
        check_rule_limit(into.counter.add(int(rule_counts.sum())), self.limit)
        into.histograms.add(build_histogram(block.itemsets.counts, rule_counts))
        maximums = [finder.max_confidence, finder.max_lift, -finder.min_p]
        into.maximums.add(np.arange(3), np.array(maximums))


@dataclass
class _ListRules:
    search: RuleSearch
    blocks: BlockSource

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        block, row = self.blocks.open(chunk, into), 0
        finder = self.search.get_finder(block, into)
        code_type = choose_code_type(len(self.search.items))
        while row < block.itemsets.size and not into.cancel[0]:
            row, rule_count, left_size, right_size = finder.find_rules(row, _RULES_PER_BATCH)
            if rule_count:
                offsets = np.empty((2, rule_count + 1), np.int32)
                sides = np.empty(left_size, code_type), np.empty(right_size, code_type)
                counts = np.empty((3, rule_count), np.int64)
                finder.write_rules(offsets, *sides, counts)
                lists = map(to_lists, offsets, map(to_arrow, sides), strict=True)
                columns = [*lists, *map(to_arrow, counts)]
                batch = pa.RecordBatch.from_arrays(columns, RULE_SIDES + RULE_COUNT_COLUMNS)
                into.rules.add(into.prune(batch) if into.prune else batch)
