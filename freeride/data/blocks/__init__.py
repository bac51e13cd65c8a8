"""Parsed blocks: cached or spilled during the scan, then finalized into numbered chunks."""
