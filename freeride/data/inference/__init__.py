"""Pure functions that infer the delimiter, header, layout and types from a sample of an input."""
