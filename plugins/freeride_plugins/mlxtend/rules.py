"""`association_rules`.

The frame holds supports, and dividing those loses rules that are exactly at a threshold. So the
counts are recovered first, and every metric is one division of integers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import freeride
from freeride import Data, InputError, Kept, Steps, UsageError, hookimpl
from freeride_plugins.associations.coded_table import take_rows
from freeride_plugins.associations.io.frames import to_object_column
from freeride_plugins.associations.itemset_array import ItemsetArray, build_count_table
from freeride_plugins.associations.limits import IN_MEMORY_ROW_BYTES
from freeride_plugins.associations.options import RULE_SIDES, RuleOptions
from freeride_plugins.associations.rules.blocks import ItemsetSource
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.search import RuleSearch
from freeride_plugins.mlxtend.frames import to_python_scalar
from freeride_plugins.mlxtend.metrics import METRICS, Scorer, create_masked_scorer

_MAX_DENOMINATOR = 1 << 26  # A float distinguishes all fractions with denominators up to this.
_FALLBACK_DENOMINATOR = 1 << 52
_PRUNING_TOLERANCE = 1e-9


def association_rules(
    df: pd.DataFrame,
    num_itemsets: int | None = 1,
    df_orig: pd.DataFrame | None = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = METRICS,
) -> pd.DataFrame:
    """Return the rules of the frequent itemsets `df` whose `metric` reaches `min_threshold`."""
    if null_values and (df_orig is None or num_itemsets == 1):
        raise TypeError("With null_values, df_orig and num_itemsets must be provided.")
    if not len(df):
        raise InputError("The input DataFrame `df` containing the frequent itemsets is empty.")
    if not {"support", "itemsets"} <= set(df.columns):
        raise InputError("The frame needs the columns 'support' and 'itemsets'.")
    metric = "support" if support_only else metric
    if metric not in METRICS:
        raise UsageError(f"Metric must be one of {', '.join(METRICS)}, not {metric!r}.")

    itemsets, labels, basket_count = _read_itemsets(df)
    scorer = Scorer(basket_count)
    if null_values and not support_only:
        scorer = create_masked_scorer(basket_count, df_orig, labels, itemsets)
    can_prune = type(scorer) is Scorer and math.isfinite(min_threshold)
    lower_bound = max(min_threshold, 0) * (1 - _PRUNING_TOLERANCE) if can_prune else 0
    if not support_only and not _has_all_subsets(itemsets, len(labels)):
        raise _MissingSubsetError(
            "The frame lacks the support of some antecedent or consequent, as a result of "
            "fpmax or a filtered frame does. You can try the `support_only=True` option."
        )
    plugin = _FindRules(itemsets, len(labels), basket_count, metric, lower_bound)
    batches = [
        take_rows(batch, np.flatnonzero(scorer.score(batch, [metric])[0] >= min_threshold))
        for batch in chain(*freeride.run(plugin))
    ]
    if not sum(map(len, batches)):
        return pd.DataFrame(columns=["antecedents", "consequents", *return_metrics])

    columns: dict[str, Any] = {}
    for side in RULE_SIDES:
        parts = [batch[side] for batch in batches]
        columns[f"{side}s"] = to_object_column(parts, labels, frozenset, deduplicate=True)
    names = ["support"] if support_only else list(return_metrics)
    columns |= dict.fromkeys(return_metrics, np.nan)
    scores = zip(*(scorer.score(batch, names) for batch in batches), strict=True)
    return pd.DataFrame(columns | dict(zip(names, map(np.concatenate, scores), strict=True)))


def _read_itemsets(df: pd.DataFrame) -> tuple[ItemsetArray, list[Any], int]:
    """Return the distinct itemsets of `df`, the label of each code, and the basket count."""
    rows = df["itemsets"].tolist()
    for value_type in set(map(type, rows)):
        if issubclass(value_type, str | bytes):
            example = next(row for row in rows if type(row) is value_type)
            raise InputError(
                f"The column 'itemsets' holds strings, such as {example!r}, as it does after a "
                "frame is read from CSV. Convert them to sets of items, or save the frame with "
                "`to_pickle` instead."
            )
        if not issubclass(value_type, Iterable):
            raise InputError(f"The column 'itemsets' holds a {value_type.__name__}, not a set.")
    try:
        supports = df["support"].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The column 'support' must hold numbers: {error}.") from None
    support_of = dict(zip(map(frozenset, rows), supports.tolist(), strict=True))
    support_of.pop(frozenset(), None)
    supports = np.array(list(support_of.values()), float)
    if not np.all((supports > 0) & (supports <= 1)):
        raise InputError("Every support must be above 0 and at most 1.")
    # Sorted, so that the result does not depend on how this process hashes strings.
    labels = sorted(set(chain.from_iterable(support_of)), key=lambda x: str(to_python_scalar(x)))
    code_of = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(code_of.__getitem__, chain.from_iterable(support_of)), np.int32)
    basket_count = _find_common_denominator(supports)
    counts = np.maximum(np.rint(supports * basket_count), 1).astype(np.int64)
    offsets = np.cumsum([0, *map(len, support_of)])
    itemsets = ItemsetArray.from_codes(offsets, codes, np.arange(len(labels)), counts)
    return itemsets, list(map(to_python_scalar, labels)), basket_count


def _has_all_subsets(itemsets: ItemsetArray, item_count: int) -> bool:
    """By induction, it is enough to drop one item at a time."""
    table = build_count_table([itemsets], item_count)
    rows = np.repeat(np.arange(itemsets.size), itemsets.lengths)
    singletons = ItemsetArray(np.arange(len(rows) + 1), itemsets.items, rows)
    subset_hashes = table.hash_itemsets(itemsets)[rows] - table.hash_itemsets(singletons)
    is_non_empty = itemsets.lengths[rows] > 1
    return bool(np.all(table.get_counts(subset_hashes[is_non_empty]) >= 0))


def _find_common_denominator(supports: np.ndarray) -> int:
    """Return the number of baskets, or a divisor of it, which gives the same metrics."""
    denominator = 1
    while True:
        is_inexact = np.rint(supports * denominator) / denominator != supports
        supports = supports[is_inexact]
        if not len(supports):
            return denominator
        fraction = Fraction(supports[0]).limit_denominator(_MAX_DENOMINATOR)
        denominator = math.lcm(denominator, fraction.denominator)
        if float(fraction) != supports[0] or denominator > _MAX_DENOMINATOR:
            return _FALLBACK_DENOMINATOR


@dataclass
class _FindRules:
    """Lists every rule whose `metric` may reach `lower_bound`, in the codes of `itemsets`."""

    itemsets: ItemsetArray
    item_count: int
    basket_count: int
    metric: str
    lower_bound: float

    @hookimpl
    def iterate(self, data: Data) -> Steps[list[Kept]]:
        options = RuleOptions(
            min_confidence=min(self.lower_bound, 1) if self.metric == "confidence" else 0,
            min_lift=self.lower_bound if self.metric == "lift" else None,
        )
        constraints = ItemConstraints(self.item_count)
        search = RuleSearch(np.arange(self.item_count), self.basket_count, options, constraints)
        # `support_only` allows missing subsets, and `null_values` subsets with a lower support.
        search.criteria["validates_subsets"] = False
        if self.metric == "support":
            search.criteria["min_count"] = int(min(self.lower_bound, 2) * self.basket_count)
        yield from search.load([ItemsetSource(lambda: [self.itemsets])], data)
        return (yield from search.list_rules(data.resources.ceiling // IN_MEMORY_ROW_BYTES))


class _MissingSubsetError(InputError, KeyError):
    """A `KeyError`, as in mlxtend."""
