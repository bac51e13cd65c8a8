"""The result of `knn`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from freeride import Kept, TableResult, UsageError
from freeride.buffers import to_numpy
from freeride_plugins._distances.scaling import Scaler
from freeride_plugins.knn.ids import RowIds
from freeride_plugins.knn.records import RecordBuilder


class Neighbours(TableResult):
    """A row for each query: its index, its neighbours by distance, and their majority class."""

    formats: ClassVar = (".parquet", ".arrow", ".jsonl", ".csv", ".xlsx")
    # Unless the result was loaded: the records of each batch of queries, and what decodes them.
    _parts: Sequence[Kept] = ()
    _classes: pa.Array | None = None
    _ids: RowIds | None = None

    @classmethod
    def from_parts(
        cls,
        parts: list[Kept],
        builder: RecordBuilder,
        classes: pa.Array | None,
        ids: RowIds | None,
        scaler: Scaler | None,
    ) -> Self:
        empty_batch = _decode_batch(builder.build_empty_batch(), classes, ids)
        metadata = {"k": builder.k} | (scaler.to_metadata() if scaler else {})
        neighbours = cls(pa.Table.from_batches([empty_batch]), metadata)
        neighbours._parts, neighbours._classes, neighbours._ids = parts, classes, ids
        return neighbours

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        if type(metadata["k"]) is not int or metadata["k"] < 1:
            raise ValueError("k must be a positive integer")
        for name, element_type in ("indices", pa.int64()), ("distances", pa.float64()):
            if records.schema.field(name).type != pa.list_(element_type):
                raise ValueError(f"{name} must hold lists of {element_type}")
        return cls(records, metadata)

    def __len__(self) -> int:
        return sum(part.rows for part in self._parts) or super().__len__()

    def batches(self) -> Iterator[pa.RecordBatch]:
        if not self._parts:
            return super().batches()
        return (_decode_batch(batch, self._classes, self._ids) for batch in chain(*self._parts))

    @cached_property
    def indices(self) -> np.ndarray:
        """The zero-based row index of each neighbour, of shape (query count, k)."""
        return self._read_matrix("indices")

    @cached_property
    def distances(self) -> np.ndarray:
        """The distance to each neighbour: float64, of shape (query count, k)."""
        return self._read_matrix("distances")

    @cached_property
    def predictions(self) -> np.ndarray:
        """Each query's class."""
        table = self.to_arrow()
        if "prediction" not in table.column_names:
            raise UsageError("There are no predictions: run knn with --label (in Python, label=).")
        return table["prediction"].to_numpy()

    def headline(self) -> str:
        return f"The {self.metadata['k']:,} nearest rows of {len(self):,} queries"

    def _read_matrix(self, name: str) -> np.ndarray:
        batches = chain(*self._parts) if self._parts else self.batches()
        flat = np.concatenate([to_numpy(_flatten_lists(batch[name])) for batch in batches])
        return flat.reshape(-1, self.metadata["k"])


def _flatten_lists(lists: pa.ListArray) -> pa.Array:
    """Return `lists.flatten()` without importing pyarrow.compute."""
    return lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]


def _decode_batch(
    batch: pa.RecordBatch, classes: pa.Array | None, ids: RowIds | None
) -> pa.RecordBatch:
    if classes is not None:
        predictions = classes.take(batch["prediction"])
        batch = batch.set_column(batch.num_columns - 1, "prediction", predictions)
    return batch if ids is None else ids.append_columns(batch)
