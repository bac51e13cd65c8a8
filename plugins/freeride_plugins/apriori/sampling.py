"""Sampling (Toivonen, 1996): mine a sample, then verify the result on all of the data."""

from dataclasses import dataclass

from freeride import Baskets, Into, Keep, Pass, Steps, hookimpl, option
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.in_memory import InMemoryCounter, compute_max_occurrences
from freeride_plugins.apriori.levelwise import LevelwiseMiner, grow_trie
from freeride_plugins.apriori.scanner import Scanner
from freeride_plugins.apriori.search_trie import SearchTrie
from freeride_plugins.apriori.speculation import SpeculativeCandidates, compute_sample_min_count
from freeride_plugins.associations import Search, SearchResult
from freeride_plugins.associations.validation import check_number

# The threshold is lowered by this many standard deviations, which misses about one borderline
# itemset in 4,000.
_Z_SCORE = 3.5
# By default, the expected sample count of an itemset with the minimum count.
_TARGET_SAMPLE_COUNT = 400
_MIN_DEFAULT_FRACTION = 0.02


@dataclass(kw_only=True)
class Sampling(LevelwiseMiner):
    """Frequent itemsets and rules, estimated from a sample and verified in a pass.

    The sample is mined at a lowered threshold. One pass counts its frequent itemsets and their
    negative border. Passes continue while a border itemset proves frequent. The result is exact.
    """

    sample: float | None = option(
        None, "The fraction of baskets to sample [default: by the threshold].", metavar="FRACTION"
    )
    seed: int = option(0, "The seed of the sample. It never changes the result.", metavar="N")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("sample", self.sample)
        check_number("seed", self.seed, allow_zero=True, maximum=float("inf"))

    def search(self, search: Search) -> Steps[SearchResult]:
        data, trie = search.data, SearchTrie(search)
        fraction = self._choose_fraction(search)
        work = data.sample(fraction, int(self.seed or 0)) if fraction < 1 else data
        total = yield Pass(_KeepBaskets(), {"baskets": Keep()}, work, "sample")
        baskets = Baskets.join(list(total.baskets))
        sample, size = InMemoryCounter(trie, [trie.encoding.build_index(baskets)]), len(baskets)
        del total, baskets
        data.tally("sampled", size)
        if size == data.rows:  # The sample's counts are exact.
            yield from grow_trie(sample)
            return (yield from trie.report_itemsets())

        threshold = max(compute_sample_min_count(trie.min_count, data.rows, size, _Z_SCORE), 1)
        candidates = SpeculativeCandidates(trie, data)
        has_candidates = yield from candidates.update_levels(
            lambda levels, _: sample.count_last_level(levels) >= threshold
        )
        while has_candidates:
            yield from candidates.count_segment(Scanner(trie, data, ChunkBlocks(data)), "verify")
            data.tally("verifications")
            # After a miss, count every itemset that the exact counts have not ruled out.
            has_candidates = yield from candidates.update_levels(lambda *_: True)
        return (yield from trie.report_itemsets())

    def _choose_fraction(self, search: Search) -> float:
        default = max(_TARGET_SAMPLE_COUNT / search.min_count, _MIN_DEFAULT_FRACTION)
        # The sample includes the infrequent items.
        occurrence_count = search.data.rows * (1 + search.basket_length)
        max_fraction = compute_max_occurrences(search.data.resources) / occurrence_count
        return min(float(self.sample or default), max_fraction, 1)


class _KeepBaskets:
    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        into.baskets.add(chunk)
