"""Apriori (Agrawal and Srikant, 1994), with count distribution over the ranks."""

from dataclasses import dataclass
from typing import Literal

from freeride import Steps, option
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.levelwise import LevelwiseMiner, grow_trie
from freeride_plugins.apriori.scanner import Scanner
from freeride_plugins.apriori.search_trie import SearchTrie
from freeride_plugins.apriori.sparse_pairs import PairFilter
from freeride_plugins.associations import Search, SearchResult
from freeride_plugins.associations.validation import check_choice
lazy from freeride_plugins.apriori.hash_tree import HashTreeScanner


@dataclass(kw_only=True)
class Apriori(LevelwiseMiner):
    """Frequent itemsets and rules, with a pass for each length.

    Each pass counts the candidates generated from the frequent itemsets of the previous pass, in
    several batches if they exceed the memory budget. Baskets that contain no candidate are dropped.
    """

    counting: Literal["auto", "hash-tree", "bitmap"] = option(
        "auto", "Count the candidates in a hash tree, or in bitmaps, which auto selects."
    )
    pair_filter: PairFilter = option(
        "auto", "Drop the pairs in infrequent hash buckets. auto: if the pairs would spill."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("counting", self.counting, ("auto", "hash-tree", "bitmap"))
        check_choice("pair_filter", self.pair_filter, ("auto", "hash", "none"))

    def search(self, search: Search) -> Steps[SearchResult]:
        data, trie = search.data, SearchTrie(search)
        scanner_class = HashTreeScanner if self.counting == "hash-tree" else Scanner
        work, pair_filter = ChunkBlocks(data), self.pair_filter
        yield from grow_trie(
            scanner_class(trie, data, work, caches_indexes=True, pair_filter=pair_filter)
        )
        return (yield from trie.report_itemsets())
