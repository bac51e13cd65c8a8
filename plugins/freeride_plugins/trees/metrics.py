"""Measures a model's predictions against labels: on new rows, a holdout or out of bag."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Collect, Into, Pass, Steps, Sum, Table, hookimpl
from freeride_plugins.trees.criteria import select_classes

#: Log loss counts a smaller probability as this one.
MIN_PROBABILITY = 1e-15

#: Returns the indexes of the rows of a chunk to measure, and their values: (rows, outputs).
type Scorer = Callable[[Table], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Evaluation:
    row_count: int
    #: Empty if there are no rows.
    metrics: dict[str, float]
    #: Row counts; shape (true classes, predicted classes).
    confusion: np.ndarray | None = None


def evaluate_regression(scorer: Scorer, has_weights: bool, title: str) -> Steps[Evaluation]:
    total = yield Pass(SumErrors(scorer, has_weights), {"sums": Collect()}, title=title)
    if not total.sums:
        return Evaluation(0, {})
    row_counts, weights, means, variations, squared, absolute = np.array(total.sums).T
    weight, error = weights.sum(), squared.sum()
    means = means - means[0]
    deviations = means - (weights * means).sum() / weight
    variation = (variations + weights * deviations**2).sum()
    metrics = {
        "rmse": math.sqrt(error / weight),
        "mae": float(absolute.sum() / weight),
        "r2": float(1 - error / variation) if variation else float(not error),
    }
    return Evaluation(int(row_counts.sum()), metrics)


@dataclass
class SumErrors:
    scorer: Scorer
    has_weights: bool

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        labels, weights, values = _score_chunk(self.scorer, chunk, self.has_weights)
        if len(labels):
            residuals: np.ndarray = labels - values[:, 0]
            errors, weight = np.abs(residuals), weights.sum()
            shifted = labels - labels[0]
            mean = labels[0] + (weights * shifted).sum() / weight
            sums = [(weights * terms).sum() for terms in ((labels - mean) ** 2, errors**2, errors)]
            into.sums.add(np.array([len(labels), weight, mean, *sums]))


def evaluate_classification(
    scorer: Scorer,
    has_weights: bool,
    title: str,
    class_indexes: np.ndarray,
    counts_confusion: bool = False,
) -> Steps[Evaluation]:
    """`class_indexes` maps each class of the input to that of the model, or to -1."""
    into: dict[str, object] = {"sums": Collect(), "scores": Collect()}
    if counts_confusion:
        into["confusion"] = Sum((len(class_indexes),) * 2)
    reducer = SumClassErrors(scorer, has_weights, class_indexes, counts_confusion)
    total = yield Pass(reducer, into, title=title, version=1)
    confusion = total.confusion if counts_confusion else None
    if not total.sums:
        return Evaluation(0, {}, confusion)
    row_count, correct, loss, *class_weights = np.sum(total.sums, 0).tolist()
    weight = sum(class_weights)
    class_areas = (_compute_roc_auc(np.hstack(parts)) for parts in zip(*total.scores, strict=True))
    areas = [area for area in class_areas if area is not None]
    metrics = {
        "accuracy": correct / weight,
        "baseline_accuracy": max(class_weights) / weight,
        "log_loss": loss / weight,
        "roc_auc": sum(areas) / len(areas) if areas else math.nan,
    }
    return Evaluation(int(row_count), metrics, confusion)


@dataclass
class SumClassErrors:
    scorer: Scorer
    has_weights: bool
    class_indexes: np.ndarray
    counts_confusion: bool

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        codes, weights, probabilities = _score_chunk(self.scorer, chunk, self.has_weights)
        if not len(codes):
            return
        labels, predictions = self.class_indexes[codes], select_classes(probabilities)
        if self.counts_confusion:
            into.confusion.add((labels, predictions))
        likelihoods = probabilities[np.arange(len(labels)), labels] * (labels >= 0)
        logarithms = np.log(np.maximum(likelihoods, MIN_PROBABILITY))
        loss = -(weights * logarithms).sum()
        class_weights = np.bincount(codes, weights, len(self.class_indexes))
        correct = weights[labels == predictions].sum()
        into.sums.add(np.append([len(labels), correct, loss], class_weights))
        class_count, scores = probabilities.shape[1], []
        for index in range(class_count == 2, class_count):
            positives = weights * (labels == index)
            scores.append(_sum_by_score(probabilities[:, index], positives, weights - positives))
        into.scores.add(scores)


def _score_chunk(
    scorer: Scorer, chunk: Table, has_weights: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels, weights and values of the rows that `scorer` selects."""
    rows, values = scorer(chunk)
    labels: Any = chunk.labels
    if not has_weights:
        return labels[rows], np.ones(len(rows)), values
    weights = np.asarray(chunk.weights)[rows]
    is_used = weights > 0
    return labels[rows[is_used]], weights[is_used], values[is_used]


def _sum_by_score(scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return the distinct `scores` in order, and the two weights at each; shape (3, scores)."""
    distinct, groups = np.unique(scores, return_inverse=True)
    return np.array([distinct, np.bincount(groups, positives), np.bincount(groups, negatives)])


def _compute_roc_auc(sums: np.ndarray) -> float | None:
    """Return None unless there are both positive and negative rows."""
    _, positives, negatives = _sum_by_score(*sums)
    pair_weight = positives.sum() * negatives.sum()
    ranks = np.cumsum(negatives) - negatives / 2
    return float((positives * ranks).sum() / pair_weight) if pair_weight else None


def format_metrics(metrics: dict[str, float]) -> dict[str, str]:
    """Return `metrics` under their display names, without those that are undefined."""
    names = {"roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}
    return {
        names.get(name, name.replace("_", " ")): (
            f"{value:.6g}" if name in ("rmse", "mae") else f"{value:.4f}"
        )
        for name, value in metrics.items()
        if not math.isnan(value)
    }


def describe_metrics(title: str, metrics: dict[str, float]) -> str:
    entries = (f"{name} {value}" for name, value in format_metrics(metrics).items())
    return f"{title}: {', '.join(entries)}."
