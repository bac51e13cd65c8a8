"""The memory pool, and values that are cached within it or spilled to scratch files."""
