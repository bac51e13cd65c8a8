"""The base of the itemset miners, and the itemset and rule results that they return.

A miner subclasses `ItemsetMiner` and implements `search`, which finds and reports the frequent
itemsets of coded items. This package implements constraints, limits, top-k, rules and results.
"""

from freeride_plugins.associations.count import Count
from freeride_plugins.associations.itemsets import Itemsets
from freeride_plugins.associations.miner import ItemsetMiner
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.associations.rules.result import Rules
from freeride_plugins.associations.search import Search

__all__ = ["Count", "ItemsetMiner", "Itemsets", "Rules", "Search", "SearchResult"]
