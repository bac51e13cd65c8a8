from dataclasses import dataclass

import numpy as np

from freeride import InputError, Model, Pass, Sum, hookimpl


@dataclass
class CountModel(Model):
    log_priors: np.ndarray
    log_rates: np.ndarray

    def predict_chunk(self, chunk):
        scores = chunk.values @ self.log_rates.T + self.log_priors
        return {"prediction": self.label_column.categories.take(scores.argmax(1))}


@dataclass
class NaiveBayes:
    """Multinomial naive Bayes on columns of non-negative counts, with add-one smoothing."""

    result = CountModel
    label: str

    @hookimpl
    def iterate(self, data):
        shape = len(data.label.categories), len(data.columns)
        total = yield Pass(self, {"rows": Sum(shape[0]), "counts": Sum(shape, float)})
        rates = (total.counts + 1) / (total.counts + 1).sum(1, keepdims=True)
        return CountModel(np.log(total.rows / data.rows), np.log(rates))

    @hookimpl
    def local_reduce(self, chunk, into):
        if chunk.values.min(initial=0) < 0:
            raise InputError("Counts must not be negative.")
        classes = np.unique(chunk.labels)
        into.counts.add(classes, (chunk.labels == classes[:, None]).astype(float) @ chunk.values)
        into.rows.add(classes, np.bincount(chunk.labels)[classes])
