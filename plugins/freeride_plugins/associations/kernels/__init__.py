"""The Cython loops behind itemsets, rules and recommendations."""
