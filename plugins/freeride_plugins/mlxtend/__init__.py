"""The functions of `mlxtend.frequent_patterns`, with their signatures and frames, on freeride."""

from freeride_plugins.mlxtend.encoder import TransactionEncoder
from freeride_plugins.mlxtend.itemsets import apriori, fpgrowth, fpmax, hmine
from freeride_plugins.mlxtend.rules import association_rules

__all__ = ["TransactionEncoder", "apriori", "association_rules", "fpgrowth", "fpmax", "hmine"]
