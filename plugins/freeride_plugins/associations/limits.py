"""Limits on the number of results, and the advice to give when one is exceeded."""

from freeride import Resources
from freeride_plugins.associations.options import DEFAULT_MAX_RESULTS

#: Past this many results a search only counts, and runs again if the count is within its limit.
#: Counting is many times faster, so an explosion is detected before it fills memory or disk.
MAX_UNCOUNTED_RESULTS = 1 << 25
#: An upper estimate for a row in memory, with its index and working copies.
IN_MEMORY_ROW_BYTES = 160
_STORED_ITEMSET_BYTES, _STORED_RULE_BYTES = 32, 56

_NARROWING_ADVICE = "Raise --min-support or --min-count, or set --max-length"


def compute_result_limit(max_results: int | None, resources: Resources, target: str) -> int:
    row_bytes = _STORED_RULE_BYTES if target == "rules" else _STORED_ITEMSET_BYTES
    return max_results or min(DEFAULT_MAX_RESULTS, (resources.cache + resources.disk) // row_bytes)


def get_limit_advice(target: str, other_options: str = "") -> str:
    alternatives = {
        "frequent": ", or ask for --target closed",
        "closed": ", or ask for --target maximal",
        "rules": ", --max-consequent-length or a higher --min-confidence",
    }
    return (
        f"{_NARROWING_ADVICE}{other_options}{alternatives.get(target, '')}. "
        "--count-only counts them all, and --max-results sets this limit."
    )


def require_rows_in_memory(row_count: int, resources: Resources, operation: str) -> None:
    subject = f"{operation} {row_count:,} rows"
    resources.require(row_count * IN_MEMORY_ROW_BYTES, subject, _NARROWING_ADVICE)
