"""The passes that apply a tree or a forest to rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from freeride import (
    Column,
    Data,
    InputError,
    Into,
    Kept,
    Pass,
    Records,
    Steps,
    Table,
    TableResult,
    UsageError,
    hookimpl,
    match_categories,
    option,
)
from freeride.buffers import take, to_arrow, to_numpy
from freeride_plugins.trees.criteria import select_classes
from freeride_plugins.trees.io.values import list_categories
from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.metrics import (
    Evaluation,
    Scorer,
    evaluate_classification,
    evaluate_regression,
)
from freeride_plugins.trees.model import BaseModel, TreeModel


def get_dtypes(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.dtype for column in columns)


def list_expected_columns(model: BaseModel) -> tuple[Column, ...]:
    """Return the columns of `model`, of which the input may lack those that it never splits on."""
    used = set(model.used_columns.tolist())
    return tuple(
        column if index in used else replace(column, required=False)
        for index, column in enumerate(model.columns)
    )


class LeafPredictions(TableResult):
    """Stores each row's leaf in a tree, and presents its class or number."""

    def __init__(self, leaves: Kept, tree: TreeModel) -> None:
        super().__init__(leaves)
        self._tree = tree

    def get_leaves(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int32), *self._iterate_leaves()])

    def batches(self) -> Iterator[pa.RecordBatch]:
        tree = self._tree
        for leaves in self._iterate_leaves() if len(self) else [np.empty(0, np.int32)]:
            if tree.is_regression:
                predictions = to_arrow(tree.node_values[leaves, 0])
            else:
                predictions = take(tree.label.categories, tree.node_classes[leaves])
            yield pa.RecordBatch.from_arrays([predictions], ["prediction"])

    def _iterate_leaves(self) -> Iterator[np.ndarray]:
        return (to_numpy(batch.column(0)) for batch in self.records)


@dataclass
class Predictor:
    """Predicts the class or number of each row."""

    input: ClassVar = "table"
    result: ClassVar = TableResult

    model: BaseModel = field(repr=False)
    probabilities: bool = option(False, "Add the probability of each class.")
    contributions: bool = option(False, "Add the SHAP value of each column, and their base.")

    def __post_init__(self) -> None:
        if self.probabilities and self.model.is_regression:
            raise UsageError("A regression model has no classes. Omit --probabilities.")
        self.expects, self.training_label = list_expected_columns(self.model), self.model.label.name

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        data.stop_caching()
        model, dtypes = self.model, get_dtypes(data.columns)
        if isinstance(model, TreeModel) and not (self.probabilities or self.contributions):
            total = yield Pass(
                FindLeaves(model.router(dtypes)), {"leaves": Records()}, title="predict"
            )
            return LeafPredictions(total.leaves, model)
        reducer = PredictRows(model, dtypes, self.probabilities, self.contributions)
        total = yield Pass(reducer, {"predictions": Records()}, title="predict")
        return TableResult(total.predictions, schema=reducer.schema)


@dataclass
class FindLeaves:
    router: Router

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        leaves = self.router.find_leaves(RowPartition(ColumnSet(chunk)))
        into.leaves.add(pa.RecordBatch.from_arrays([to_arrow(leaves)], ["leaf"]))


class PredictRows:
    def __init__(
        self, model: BaseModel, dtypes: tuple[str, ...], probabilities: bool, contributions: bool
    ) -> None:
        self._model, self._predict = model, model.get_predict_function(dtypes)
        self._adds_probabilities = probabilities
        self._kernel = model.ensemble.get_kernel(dtypes) if contributions else None
        names = []
        if probabilities:
            names += [f"probability_{value}" for value in list_categories(model.label)]
        if contributions:
            # The last name is taken, so a column called `base` gets an underscore.
            names += [
                f"contribution_{column.name}{'_' * (column.name.rstrip('_') == 'base')}"
                for column in model.columns
            ]
            names.append("contribution_base")
        classes = model.label.categories
        fields = [("prediction", pa.float64() if classes is None else classes.type)]
        self.schema = pa.schema([*fields, *((name, pa.float64()) for name in names)])

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        model, columns = self._model, ColumnSet(chunk)
        values, numbers = self._predict(columns), list[np.ndarray]()
        outputs = np.zeros(len(values), np.int64) if model.is_regression else select_classes(values)
        if model.is_regression:
            predictions = to_arrow(values[:, 0])
        else:
            predictions = take(model.label.categories, outputs)
        if self._adds_probabilities:
            numbers += list(values.T.copy())
        if self._kernel is not None:
            if values.shape[1] == 2:
                outputs = np.ones_like(outputs)
            contributions = model.ensemble.explain(self._kernel, columns, outputs, into.cancel)
            numbers += list(contributions.T.copy())
        arrays = [predictions, *map(to_arrow, numbers)]
        into.predictions.add(pa.RecordBatch.from_arrays(arrays, schema=self.schema))


@dataclass
class Evaluator:
    """Measures a model on rows with labels."""

    input: ClassVar = "table"

    model: BaseModel = field(repr=False)
    label: Any = option(None, "The true values; by default, as in training.", metavar="COLUMN")
    weight: Any = option(None, "A weight for each row.", metavar="COLUMN")

    def __post_init__(self) -> None:
        self.expects, self.training_label = list_expected_columns(self.model), self.model.label.name
        self.label_type = "number" if self.model.is_regression else "class"
        if self.label is None:
            self.label = self.training_label

    @hookimpl
    def iterate(self, data: Data) -> Steps[dict[str, float]]:
        data.stop_caching()
        scorer = create_scorer(self.model.get_predict_function(get_dtypes(data.columns)))
        has_weights = self.weight is not None
        evaluation = yield from evaluate_model(self.model, data, scorer, has_weights, "evaluate")
        if not evaluation.row_count:
            raise InputError("The input has no rows to evaluate, or all have the weight 0.")
        return evaluation.metrics


def create_scorer(
    predict: Callable[[ColumnSet], np.ndarray], holdout: float = 0, selects_holdout: bool = False
) -> Scorer:
    """Return a scorer of the training or holdout rows for which `predict` does not give NaN."""

    def score_chunk(chunk: Table) -> tuple[np.ndarray, np.ndarray]:
        columns = ColumnSet(chunk)
        rows = RowPartition(columns, holdout, selects_holdout).list_rows()
        values = predict(columns)[rows]
        has_value = ~np.isnan(values[:, 0])
        return rows[has_value], values[has_value]

    return score_chunk


def evaluate_model(
    model: BaseModel,
    data: Data,
    scorer: Scorer,
    has_weights: bool,
    title: str,
    counts_confusion: bool = False,
) -> Steps[Evaluation]:
    if model.is_regression:
        return (yield from evaluate_regression(scorer, has_weights, title))
    label: Any = data.label
    indexes = np.asarray(match_categories(label.categories, model.label.categories))
    if unseen_count := np.count_nonzero(indexes < 0):
        data.warn(
            f"{unseen_count:,} of the {len(indexes):,} classes in {label.name!r} did not occur in "
            "training. Their rows count as errors."
        )
    return (
        yield from evaluate_classification(scorer, has_weights, title, indexes, counts_confusion)
    )
