"""Sequential patterns and rules by PrefixSpan."""

from freeride_plugins.prefixspan.miner import PrefixSpan
from freeride_plugins.prefixspan.results import Patterns, SequentialRules
lazy from freeride_plugins.prefixspan.evaluation import parse_pattern

__all__ = ["Patterns", "PrefixSpan", "SequentialRules", "parse_pattern"]
