"""Formats values from the input for notes and error messages."""

from collections.abc import Iterable


def quote(value: object, max_length: int = 60) -> str:
    """Return `repr(value)`, which escapes control characters, truncated to `max_length`."""
    text = repr(value)
    return text if len(text) <= max_length else f"{text[: max_length - 4]}...{text[-1]}"


def format_list(values: Iterable[object], max_count: int = 6) -> str:
    """Return the first `max_count` of `values`, quoted, and the count of the others."""
    texts = [quote(value) for value in values]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix
