"""File formats and in-memory containers, read as blocks of text or batches of columns."""
