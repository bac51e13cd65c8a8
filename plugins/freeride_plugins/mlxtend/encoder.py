"""`mlxtend.preprocessing.TransactionEncoder`, which needs no scikit-learn here."""

from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_matrix


class TransactionEncoder:
    """Converts baskets to a boolean matrix with a column for each item of `columns_`."""

    def fit(self, X: Iterable[Iterable[Hashable]]) -> Self:  # noqa: N803
        self.columns_: list[Any] = sorted(set(chain.from_iterable(X)))
        self.columns_mapping_ = {item: index for index, item in enumerate(self.columns_)}
        return self

    def transform(self, X: Iterable[Iterable[Hashable]], sparse: bool = False) -> Any:  # noqa: N803
        """Return an array or a CSR matrix. An item that `fit` did not see raises `KeyError`."""
        baskets = list(map(set, X))
        lengths = np.fromiter(map(len, baskets), np.int64, len(baskets))
        codes = map(self.columns_mapping_.__getitem__, chain.from_iterable(baskets))
        cells = np.repeat(np.arange(len(baskets)), lengths), np.fromiter(codes, np.int64)
        shape = len(baskets), len(self.columns_)
        if sparse:
            return csr_matrix((np.ones(lengths.sum(), bool), cells), shape)
        matrix = np.zeros(shape, bool)
        matrix[cells] = True
        return matrix

    def fit_transform(self, X: Iterable[Iterable[Hashable]], sparse: bool = False) -> Any:  # noqa: N803
        baskets = list(map(list, X))
        return self.fit(baskets).transform(baskets, sparse)

    def inverse_transform(self, array: Any) -> list[list[Any]]:
        rows = array.toarray() if hasattr(array, "toarray") else np.asarray(array)
        return [[self.columns_[index] for index in np.flatnonzero(row)] for row in rows]

    def get_feature_names_out(self) -> np.ndarray:
        return np.array(self.columns_, object)
