"""The stored and exported forms of a tree."""
