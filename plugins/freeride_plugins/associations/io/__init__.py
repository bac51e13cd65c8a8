"""Conversions of itemsets and rules: saved files, pandas frames, PMML and reports."""
