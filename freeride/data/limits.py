"""The documented limits of an input."""

MAX_COLUMNS = 1_000_000
#: The distinct items of an input, or categories of a column.
MAX_LABELS = 100_000_000
MAX_LINE_BYTES = 64 << 20
