"""The options of the miners of itemsets and of sequential patterns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np

from freeride import Data, UsageError, option
from freeride_plugins.associations.top_k import MAX_EXPLICIT_EXTRA_TIES, MAX_EXTRA_TIES
from freeride_plugins.associations.validation import (
    check_choice,
    check_number,
    check_positive_integer,
    format_flag,
    to_fraction,
)

TARGETS = ("frequent", "closed", "maximal", "rules")
ITEMSET_COLUMNS = ("count", "support")
RULE_SIDES = ("antecedent", "consequent")
RULE_COUNT_COLUMNS = ("count", "antecedent_count", "consequent_count")
RULE_COLUMNS = (*RULE_COUNT_COLUMNS, "support", "confidence", "lift")
MEASURES = (
    "leverage",
    "conviction",
    "zhang",
    "jaccard",
    "certainty",
    "kulczynski",
    "cosine",
    "odds_ratio",
    "chi_squared",
    "fisher_p",
)
WEIGHT_HELP = "An integer column: how many times each basket counts."
DEFAULT_CONFIDENCE = 0.5
DEFAULT_TOP_K = 100
DEFAULT_MAX_RESULTS = 10**9
#: Above any real count or length, and still valid in the kernels' 64-bit arithmetic.
MAX_COUNT = 1 << 62


def to_item_tuple(items: Any) -> tuple[Any, ...]:
    """Return one item, an iterable of items, or None, as a tuple."""
    is_collection = isinstance(items, Iterable) and not isinstance(items, str | bytes)
    names = tuple(items) if is_collection else () if items is None else (items,)
    if any(isinstance(item, list | set | frozenset | dict | np.ndarray) for item in names):
        raise UsageError("Give items, not lists of them. `rules.predict` takes many baskets.")
    return names


def _create_rule_option(default: Any, help: str, metavar: str | None = None) -> Any:
    return option(default, help, metavar=metavar, group="Rules")


@dataclass(kw_only=True)
class CommonOptions:
    """The options that apply to both itemsets and rules."""

    min_support: float | None = option(None, "Minimum support, as a fraction.", metavar="FRACTION")
    min_count: int | None = option(None, "Minimum support, as a count.", metavar="N")
    top_k: int | None = option(None, "The K highest counts, with ties.", metavar="K")
    min_length: int = option(1, "Minimum number of items in a result.", metavar="N")
    max_length: int | None = option(None, "Maximum number of items in a result.", metavar="N")
    include: Sequence[str] = option((), "Only results with this item.", metavar="ITEM")
    exclude: Sequence[str] = option((), "Only results without this item.", metavar="ITEM")
    count_only: bool = option(False, "Return only the number of results.")
    max_results: int | None = option(
        None, "Fail above N results [default: 10^9, or what fits on disk].", metavar="N"
    )
    sort: str | None = option(None, "Order by this column, best first.", metavar="COLUMN")

    def __post_init__(self) -> None:
        hint = " For a count, use --min-count."
        check_number("min_support", self.min_support, hint=hint)
        for name in ("min_count", "top_k", "min_length", "max_length", "max_results"):
            check_positive_integer(name, getattr(self, name))
        self._check_thresholds(("min_support", "min_count", "top_k"))
        self.min_length = self.min_length or 1
        if self.max_length is not None and self.max_length < self.min_length:
            raise UsageError("--max-length must be at least --min-length.")
        self.include, self.exclude = to_item_tuple(self.include), to_item_tuple(self.exclude)

    def _check_thresholds(self, exclusive_names: Sequence[str], hint: str = "") -> None:
        given = [format_flag(name) for name in exclusive_names if getattr(self, name) is not None]
        if len(given) > 1:
            raise UsageError(f"Give only one of {' and '.join(given)}.{hint}")

    @property
    def max_extra_ties(self) -> int:
        """The number of results beyond the k-th up to which all ties are kept."""
        return MAX_EXTRA_TIES if self.top_k is None else MAX_EXPLICIT_EXTRA_TIES

    def count_among(self, basket_count: int) -> int | None:
        """Return the minimum count for `basket_count` baskets, or None without a threshold."""
        if self.min_support is not None:
            return max(math.ceil(to_fraction(self.min_support) * basket_count), 1)
        return self.min_count and min(self.min_count, MAX_COUNT)

    def choose_threshold(self, data: Data) -> tuple[int | None, int | None]:
        """Return the minimum count and the k of top-k. Exactly one of them is None."""
        min_count = self.count_among(data.rows)
        if min_count is not None:
            return min_count, None
        if self.top_k is not None:
            return None, self.top_k
        data.note(
            f"Giving the top {DEFAULT_TOP_K}. Choose with --min-support, --min-count or --top-k."
        )
        return None, DEFAULT_TOP_K


@dataclass(kw_only=True)
class BasicRuleOptions(CommonOptions):
    """The options that apply to both association rules and sequential rules."""

    rule_columns: ClassVar[tuple[str, ...]] = RULE_COLUMNS

    min_confidence: float | None = _create_rule_option(
        None, f"Minimum confidence [default: {DEFAULT_CONFIDENCE}].", "FRACTION"
    )
    min_lift: float | None = _create_rule_option(None, "Minimum lift.", "X")
    antecedent: Sequence[str] = _create_rule_option(
        (), "Allow only these items in the antecedent.", "ITEM"
    )
    consequent: Sequence[str] = _create_rule_option(
        (), "Allow only these items in the consequent.", "ITEM"
    )
    max_consequent_length: int | None = _create_rule_option(
        None, "Maximum number of items in the consequent.", "N"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("min_confidence", self.min_confidence, allow_zero=True)
        check_number("min_lift", self.min_lift, allow_zero=True, maximum=math.inf)
        check_positive_integer("max_consequent_length", self.max_consequent_length)
        self.antecedent = to_item_tuple(self.antecedent)
        self.consequent = to_item_tuple(self.consequent)
        if self.sort is not None:
            check_choice("sort", self.sort, self.sortable_columns)

    @property
    def sortable_columns(self) -> tuple[str, ...]:
        return self.rule_columns

    @property
    def confidence(self) -> float:
        return DEFAULT_CONFIDENCE if self.min_confidence is None else self.min_confidence


@dataclass(kw_only=True)
class RuleOptions(BasicRuleOptions):
    rule_columns: ClassVar[tuple[str, ...]] = RULE_COLUMNS + MEASURES

    rank_by: str | None = option(
        None, "With a support threshold: --top-k selects by this column.", metavar="MEASURE"
    )
    non_redundant: bool = _create_rule_option(
        False, "Drop a rule if a subset of its antecedent gives at least its confidence."
    )
    significance: float | None = _create_rule_option(
        None, "Keep rules that pass Fisher's one-sided test at this level.", "ALPHA"
    )
    correction: Literal["bonferroni", "none"] = _create_rule_option(
        "bonferroni", "Whether ALPHA is divided by the number of rules tested."
    )
    measures: Sequence[str] = _create_rule_option(
        (), f"Extra columns, comma-separated: {', '.join(MEASURES)}, or all.", "NAMES"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("significance", self.significance)
        check_choice("correction", self.correction, ("bonferroni", "none"))
        names = ",".join(map(str, to_item_tuple(self.measures))).replace("-", "_").replace(",", " ")
        for name in names.split():
            check_choice("measures", name, (*MEASURES, "all"))
        self.measures = MEASURES if "all" in names.split() else tuple(dict.fromkeys(names.split()))
        if self.rank_by is not None:
            check_choice("rank_by", self.rank_by, self.sortable_columns)
            if self.top_k is None:
                raise UsageError("--rank-by needs --top-k. To order all results, use --sort.")

    def _check_thresholds(self, exclusive_names: Sequence[str], hint: str = "") -> None:
        if self.rank_by is not None:
            exclusive_names = [name for name in exclusive_names if name != "top_k"]
        elif self.top_k is not None:
            hint = " For the K best results above a threshold, add --rank-by MEASURE."
        super()._check_thresholds(exclusive_names, hint)

    @property
    def rule_measures(self) -> tuple[str, ...]:
        """The requested measures, and those that the rules are tested, ranked or sorted by."""
        implied = ["fisher_p"] * (self.significance is not None)
        implied += [name for name in (self.rank_by, self.sort) if name in MEASURES]
        return tuple(dict.fromkeys([*self.measures, *implied]))


@dataclass(kw_only=True)
class _TargetOption:
    target: Literal["frequent", "closed", "maximal", "rules"] = option("frequent", "What to find.")


@dataclass(kw_only=True)
class TargetOptions(BasicRuleOptions, _TargetOption):
    """The options that every miner takes."""

    def __post_init__(self) -> None:
        check_choice("target", self.target, TARGETS)
        super().__post_init__()
        if self.target == "maximal" and self.min_support is None and self.min_count is None:
            raise UsageError(
                "Which results are maximal depends on the threshold: "
                "give --min-support or --min-count."
            )
        for field in fields(self) if self.target != "rules" else ():
            if (
                field.metadata.get("group") == "Rules"
                and getattr(self, field.name) != field.default
            ):
                raise UsageError(f"{format_flag(field.name)} applies to rules: add --target rules.")

    @property
    def sortable_columns(self) -> tuple[str, ...]:
        return super().sortable_columns if self.target == "rules" else ITEMSET_COLUMNS


@dataclass(kw_only=True)
class MiningOptions(TargetOptions, RuleOptions):
    """The options that every itemset miner takes."""

    group_by: str | None = option(None, "Mine each value of this column alone.", metavar="COLUMN")
    weight: str | Any = option(None, WEIGHT_HELP, metavar="COLUMN")
    item_table: str | Any = option(
        None, "A table that gives each item a label, such as a name or category.", metavar="FILE"
    )
    item_key: str | None = option(None, "The item table's column of items.", metavar="COLUMN")
    item_label: str | None = option(None, "The item table's column of labels.", metavar="COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        missing_count = (self.item_key is None) + (self.item_label is None)
        if self.item_table is None and missing_count < 2:
            raise UsageError("--item-key and --item-label need --item-table.")
        is_mapping = isinstance(self.item_table, Mapping) and missing_count == 2
        if self.item_table is not None and missing_count and not is_mapping:
            raise UsageError(
                "--item-table needs --item-key, its column of items, and --item-label, its column "
                "of labels."
            )
        has_threshold = self.min_support is not None or self.min_count is not None
        if not has_threshold and self.rank_by not in (None, *ITEMSET_COLUMNS):
            raise UsageError(
                f"--rank-by {self.rank_by} needs --min-support or --min-count, because rules that "
                "hold in a single basket would rank first."
            )
