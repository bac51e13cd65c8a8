"""The options that all tree learners share, and the steps before and after a tree's growth."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal

import numpy as np

from freeride import Column, Data, InputError, Steps, UsageError, option
from freeride_plugins.trees.class_weights import compute_class_weights, parse_class_weights
from freeride_plugins.trees.cost_complexity import choose_ccp_alpha
from freeride_plugins.trees.criteria import SQUARED_ERROR, Criterion
from freeride_plugins.trees.dataset import BinnedDataset
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.io.text import format_holdout
from freeride_plugins.trees.keys import compute_thresholds, is_unordered
from freeride_plugins.trees.model import BaseModel
from freeride_plugins.trees.nodes import Nodes
from freeride_plugins.trees.params import TreeParams
from freeride_plugins.trees.planner import Planner
from freeride_plugins.trees.prediction import create_scorer, evaluate_model, get_dtypes
from freeride_plugins.trees.result import Tree
from freeride_plugins.trees.splits import Splits
from freeride_plugins.trees.subtrees import grow_subtrees
from freeride_plugins.trees.targets import TargetEncoder, measure_targets

#: A label with more values than this, and than half the rows, is a measurement or an id.
MAX_CLASS_COUNT = 10_000
_MAX_OPTION_VALUE = 1e100
_MIN_OPTION_VALUES = {"min_split": 2, "min_leaf": 1}
_SAVED_OPTIONS = ("max_depth", "min_split", "min_leaf", "min_gain", "ccp_alpha", "holdout")
_AUTO_HOLDOUT = 0.2
_LABEL_TYPES = {"auto": "auto", "classification": "class", "regression": "number"}
_COLUMN_RULES: dict[str, Callable[[int], float]] = {
    "sqrt": math.sqrt,
    "log2": math.log2,
    "all": float,
}


def parse_max_features(text: str) -> str | float:
    return text if text in _COLUMN_RULES else int(text) if text.isdigit() else float(text)


def parse_ccp_alpha(text: str) -> float | str:
    return text if text == "auto" else float(text)


@dataclass(kw_only=True)
class TreeLearner:
    """A subclass's `iterate` scans the dataset, grows the frontier, and returns `finish_tree`."""

    input: ClassVar = "table"
    result: ClassVar[type[Any]] = Tree
    example: ClassVar = "table.csv --label class --max-depth 6 -o tree.json"
    skips_ids: ClassVar = True

    label: Any = option(None, "The column to predict.", metavar="COLUMN")
    task: Literal["auto", "classification", "regression"] = option(
        "auto", "What the label holds. By default, a fractional value means regression."
    )
    weight: Any = option(None, "A weight for each row.", metavar="COLUMN")
    criterion: Literal["gini", "entropy"] = option("gini", "The impurity measure for classes.")
    max_depth: int | None = option(None, "The maximum depth of a leaf.", metavar="N")
    min_split: int = option(2, "Split only nodes of at least N rows.", metavar="N")
    min_leaf: int = option(1, "Leave at least N rows on each side of a split.", metavar="N")
    min_gain: float = option(0.0, "Split only if a node's impurity decreases by this much.")
    max_features: str | float | None = option(
        None,
        "Columns drawn for each node: a number, a fraction, sqrt, log2 or all. A tree's default "
        "is all; a forest's is sqrt for classes, and a third for regression.",
        metavar="N",
        parse=parse_max_features,
    )
    seed: int = option(0, "The seed of drawn columns and bootstrap samples.")
    class_weight: str | Mapping[Any, float] | None = option(
        None, "'balanced', or weights such as yes=5,no=1.", metavar="WEIGHTS"
    )
    ccp_alpha: float | str = option(
        0.0,
        "The cost of a leaf in cost-complexity pruning, or auto to choose it on the holdout.",
        metavar="A",
        parse=parse_ccp_alpha,
    )
    holdout: float = option(0.0, "Test the model on this fraction of the rows, not used to train.")
    finish_rows: int | None = option(
        None, "Grow nodes of at most N rows in memory; by default, where faster.", metavar="N"
    )

    def __post_init__(self) -> None:
        if self.label is None:
            raise UsageError("Name the column to predict with --label.")
        for name in (*_SAVED_OPTIONS, "finish_rows"):
            value = np.asarray(getattr(self, name)).item()
            if value is None and name in ("max_depth", "finish_rows"):
                continue
            if isinstance(value, str) and name == "ccp_alpha":
                if value != "auto":
                    raise UsageError(f"--ccp-alpha is a number or auto, not {value!r}.")
                continue
            min_value = _MIN_OPTION_VALUES.get(name, 0)
            if value is None or not min_value <= value <= _MAX_OPTION_VALUE:
                raise UsageError(
                    f"--{name.replace('_', '-')} must be at least {min_value} and at most "
                    f"{_MAX_OPTION_VALUE}, not {value}."
                )
        # 0, 0.0 and Decimal(0) must give the same file.
        self.min_gain, self.holdout = float(self.min_gain), float(self.holdout)
        if self.ccp_alpha == "auto":
            self.holdout = self.holdout or _AUTO_HOLDOUT
        else:
            self.ccp_alpha = float(self.ccp_alpha)
        if self.holdout >= 1:
            raise UsageError(f"--holdout is a fraction below 1, not {self.holdout}.")
        if not isinstance(self.class_weight, str | Mapping | None):
            raise UsageError("class_weight is 'balanced' or a mapping of classes to weights.")
        if self.class_weight is not None and self.class_weight != "balanced":
            parse_class_weights(self.class_weight)
        self.max_features = value = np.asarray(self.max_features).item()
        is_count = type(value) is int and value >= 1
        is_fraction = type(value) is float and 0 < value <= 1
        if not (value is None or value in _COLUMN_RULES or is_count or is_fraction):
            raise UsageError(
                "--max-features is a number of columns, a fraction up to 1.0, sqrt, log2 or all, "
                f"not {value!r}."
            )

    @property
    def label_type(self) -> str:
        return _LABEL_TYPES[self.task]

    @property
    def root_seed(self) -> int:
        return int(self.seed) % 2**64

    def get_default_max_features(self, data: Data) -> str | int | None:
        return None

    def count_drawn_columns(self, data: Data) -> int | None:
        column_count = len(data.columns)
        value = self.max_features or self.get_default_max_features(data)
        if value is None:
            return None
        if isinstance(value, str):
            count = _COLUMN_RULES[value](column_count)
        else:
            count = value if isinstance(value, int) else value * column_count
        return min(max(int(count), 1), column_count)

    def get_label(self, data: Data) -> Column:
        if not data.rows or data.label is None:
            raise InputError("There are no rows to learn from.")
        return data.label

    def get_settings(self, data: Data) -> dict[str, Any]:
        settings = {name: np.asarray(getattr(self, name)).item() for name in _SAVED_OPTIONS}
        if draw_count := self.count_drawn_columns(data):
            settings |= {"max_features": draw_count, "seed": int(self.seed)}
        return settings

    def measure_targets(self, data: Data, *, uses_bootstrap: bool = False) -> Steps[TargetEncoder]:
        """Check that a tree can be learnt from `data`, and return the encoder of its labels."""
        label = self.get_label(data)
        if not data.columns:
            raise InputError(
                f"The input has no feature column beside the label {label.name!r}. Check the "
                "delimiter and --ignore, or keep an id column with --columns."
            )
        class_count = len(label.categories or ())
        if class_count > max(MAX_CLASS_COUNT, data.rows / 2):
            raise InputError(
                f"The label {label.name!r} has {class_count:,} different values in {data.rows:,} "
                "rows, too many for classes. Choose another --label, or group its values."
            )
        if not class_count and (self.class_weight is not None or self.criterion != "gini"):
            name = "--criterion" if self.class_weight is None else "--class-weight"
            raise UsageError(
                f"{name} is for classes, but the label {label.name!r} is read as a number. "
                f"Omit {name}, or pass --task classification."
            )
        has_weights = self.weight is not None
        return (
            yield from measure_targets(
                data, class_count, has_weights=has_weights, uses_bootstrap=uses_bootstrap
            )
        )

    def create_params(self, dataset: BinnedDataset) -> TreeParams:
        if not dataset.total.any():
            raise InputError(f"--holdout {self.holdout} leaves no rows to learn from.")
        params = TreeParams(
            self._create_criterion(dataset),
            max_depth=sys.maxsize if self.max_depth is None else min(self.max_depth, sys.maxsize),
            min_split=min(self.min_split, sys.maxsize),
            min_leaf=self.min_leaf,
            min_gain=dataset.targets.encode_gain(self.min_gain * (1 - 1e-12)),
            draw_count=self.count_drawn_columns(dataset.data),
        )
        _require_tree_memory(dataset.data, self.get_label(dataset.data), params)
        return params

    def create_grower(self, dataset: BinnedDataset, *, avoids_passes: bool) -> TreeGrower:
        """See `Planner` for `avoids_passes`."""
        params = self.create_params(dataset)
        planner = Planner(
            dataset.data, params, dataset.bin_count, self.finish_rows, avoids_passes=avoids_passes
        )
        return TreeGrower(dataset, params, planner, self.root_seed)

    def finish_tree(self, grower: TreeGrower) -> Steps[Tree]:
        """Grow the small leaves, prune, and test on the holdout."""
        dataset, alpha = grower.dataset, self.ccp_alpha
        dataset.cached_bins = None  # no further tree needs them
        tree = self.create_tree(dataset, dataset.total, (yield from grow_subtrees(grower)))
        if isinstance(alpha, str):
            alpha = yield from choose_ccp_alpha(tree, self.holdout, self.weight is not None)
            dataset.data.note(f"The holdout chose --ccp-alpha {alpha}.")
        tree = tree.pruned(alpha)
        yield from self.test_on_holdout(tree, dataset.data)
        return tree

    def test_on_holdout(self, model: BaseModel, data: Data) -> Steps[None]:
        """Store the metrics in `model`, and show them as notes."""
        if not self.holdout:
            return
        predict = model.get_predict_function(get_dtypes(data.columns))
        scorer = create_scorer(predict, self.holdout, selects_holdout=True)
        evaluation = yield from evaluate_model(
            model, data, scorer, self.weight is not None, "test on the holdout", True
        )
        model.confusion, model.holdout_metrics = evaluation.confusion, evaluation.metrics or None
        for line in format_holdout(model, evaluation.row_count):
            data.note(line)

    def create_tree(self, dataset: BinnedDataset, root: np.ndarray, splits: Splits) -> Tree:
        """Return the unpruned tree of `splits`, whose root has the statistics `root`."""
        columns, records = dataset.data.columns, splits.records
        thresholds = compute_thresholds(records, get_dtypes(columns))
        missing_counts = np.bincount(records["column"], records["missing_side"] >= 0)
        with_missing = [columns[index] for index in np.flatnonzero(missing_counts)]
        criterion = self._create_criterion(dataset)
        return Tree(
            columns,
            self.get_label(dataset.data),
            dataset.targets.decode_nodes(Nodes.from_splits(root, splits, criterion, thresholds)),
            criterion.name,
            np.array(self._compute_class_weights(dataset), float),
            self.get_settings(dataset.data) | {"ccp_alpha": 0.0},
            tuple(column.name for column in with_missing if not is_unordered(column)),
        )

    def _create_criterion(self, dataset: BinnedDataset) -> Criterion:
        name = self.criterion if dataset.targets.class_count else SQUARED_ERROR
        weights = self._compute_class_weights(dataset)
        return Criterion.from_exact_weights(name, weights, dataset.targets.kind)

    def _compute_class_weights(self, dataset: BinnedDataset) -> list[Fraction]:
        if (classes := self.get_label(dataset.data).categories) is None:
            return [Fraction(1)]
        totals = dataset.total[: len(classes)]
        return compute_class_weights(self.class_weight, classes.to_pylist(), totals)


def _require_tree_memory(data: Data, label: Column, params: TreeParams) -> None:
    """Every node counts every class, and each class needs a leaf if the stop rules allow it."""
    class_count = len(params.criterion.class_weights)
    min_rows = max(params.min_split // 2, params.min_leaf)
    leaf_count = min(class_count, 2 ** min(params.max_depth, 62), data.rows // min_rows + 1)
    data.resources.require(
        3 * 16 * leaf_count * class_count,
        f"A tree of the {class_count:,} classes in {label.name!r}",
        "Check --label, set --max-depth",
    )
