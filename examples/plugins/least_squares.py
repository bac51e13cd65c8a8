from dataclasses import dataclass

import numpy as np

from freeride import Model, Pass, Sum, hookimpl


@dataclass
class LinearModel(Model):
    coefficients: np.ndarray

    def predict_chunk(self, chunk):
        return {"prediction": chunk.values @ self.coefficients}


@dataclass
class LeastSquares:
    result, label_type = LinearModel, "number"
    label: str
    weight: str | None = None

    @hookimpl
    def iterate(self, data):
        size = len(data.columns)
        total = yield Pass(self, {"products": Sum((size, size + 1), float)})
        return LinearModel(np.linalg.solve(total.products[:, :-1], total.products[:, -1]))

    @hookimpl
    def local_reduce(self, chunk, into):
        weighted = chunk.values.T * (1 if chunk.weights is None else chunk.weights)
        into.products.add(..., weighted @ np.column_stack([chunk.values, chunk.labels]))
