"""Suggests a threshold when a result is empty."""

from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from freeride import Steps
from freeride.wording import counted
from freeride_plugins.associations.options import BasicRuleOptions
from freeride_plugins.associations.query import Query

# An empty result must not take long, so only fast searches get many probes.
_MAX_SLOW_PROBES, _MAX_FAST_PROBES, _MAX_FAST_BASKETS = 4, 32, 1_000_000


def format_threshold(value: float | Decimal, round_up: bool = False) -> str:
    """Round to three digits, in the direction that keeps the suggested threshold attainable."""
    precise = Context(prec=14).create_decimal(value)
    rounded = Context(prec=3, rounding=ROUND_CEILING if round_up else ROUND_FLOOR).plus(precise)
    return f"{float(rounded):g}"


def explain_no_itemsets(query: Query, noun: str = "itemset") -> Steps[str]:
    max_count: int | None = 0
    if query.database.basket_count and query.is_satisfiable():
        length = max(query.min_length, len(query.database.included))
        relaxed = replace(query, target="frequent", min_length=length, max_length=length)
        max_count = yield from _find_max_count(relaxed)
    row_count = query.database.data.rows
    return describe_empty_result(noun, query.target, query.min_count, max_count, row_count)


def describe_empty_result(
    noun: str, target: str, min_count: int, max_count: int | None, row_count: int
) -> str:
    """`max_count` is the highest count that meets the constraints: 0 if none, None if unknown."""
    if max_count == 0:
        return f"No {noun} meets the constraints on items and lengths, at any threshold."
    if max_count is not None and max_count >= min_count:
        return f"No {target} {noun} meets the constraints on items and lengths."
    cause = f"No {noun} has a count of {min_count:,} or more."
    if max_count is None:
        return f"{cause} All counts are far below it: lower the threshold, or --min-length."
    support = format_threshold(Decimal(max_count) / row_count)
    options = f"--min-support {support} or --min-count {max_count}"
    return f"{cause} The best support is {support}: try {options}."


def describe_default_confidence(options: BasicRuleOptions, rule_count: int, min_count: int) -> str:
    lift = "" if options.min_lift is None else f", lift >= {float(options.min_lift):.15g}"
    return (
        f"Found {counted(rule_count, 'rule')} with count >= {min_count:,}{lift} and "
        f"the default --min-confidence {options.confidence}."
    )


def suggest_rule_threshold(options: BasicRuleOptions, measure: str, maximum: float) -> str:
    """`maximum` is the best "lift" or "confidence" of the rules that failed only by it."""
    threshold = options.min_lift if measure == "lift" else options.confidence
    if maximum >= float(threshold or 0):
        return "Every rule that meets the constraints is redundant."
    best = format_threshold(maximum)
    return (
        f"No rule has a {measure} of {threshold}. The best is {best}: try --min-{measure} {best}."
    )


def _find_max_count(query: Query) -> Steps[int | None]:
    """Return the highest count at `query.min_length`: 0 if there is none, and None if unknown."""
    added_count, counts = query.min_length - len(query.database.included), query.get_item_counts()
    if added_count == 0:
        return query.database.basket_count
    if added_count > len(counts):
        return 0
    if added_count == 1:
        return int(counts[0])
    is_fast = query.algorithm.prunes_as_it_goes and query.database.data.rows <= _MAX_FAST_BASKETS
    max_probes = _MAX_FAST_PROBES if is_fast else _MAX_SLOW_PROBES
    max_count = yield from query.find_kth_count(1, query.min_count, max_probes)
    if max_count == 1:
        result, _ = yield from replace(query, min_count=1, top_k=1).run()
        return len(result.histogram) and 1
    return max_count
