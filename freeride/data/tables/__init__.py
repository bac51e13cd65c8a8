"""Builds table and matrix chunks from batches of columns and from arrays."""
