"""The Apriori family: miners that extend a trie of frequent itemsets by one level at a time."""

lazy from freeride_plugins.apriori.apriori import Apriori
lazy from freeride_plugins.apriori.apriori_tid import AprioriTid
lazy from freeride_plugins.apriori.dic import Dic
lazy from freeride_plugins.apriori.partition import Partition
lazy from freeride_plugins.apriori.sampling import Sampling

__all__ = ["Apriori", "AprioriTid", "Dic", "Partition", "Sampling"]
