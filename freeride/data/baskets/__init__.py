"""Builds basket chunks from each layout: lines, lists, long, one-hot and table."""
