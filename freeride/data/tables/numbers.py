"""Validates numeric labels and row weights, and reads them from a column."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from freeride.data.arrow_types import is_numeric_type
from freeride.data.diagnostics import Diagnostics
from freeride.data.inference import column_types
from freeride.data.messages import quote
from freeride.data.partitioning import RankPartitioner
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.request import Request
from freeride.data.tables.value_reader import ValueReader
from freeride.errors import InputError

type Role = Literal["label", "weight"]


def check_numbers(values: np.ndarray, role: Role, describe: Callable[[int], str]) -> None:
    """Reject a non-finite value or a negative weight. `describe(row)` begins the message."""
    is_valid = np.isfinite(values)
    if role == "weight":
        is_valid &= values >= 0
    if is_valid.all():
        return
    row = int(is_valid.argmin())
    if np.isnan(values[row]):
        raise InputError(f"{describe(row)} is missing.")
    bound = " of at least 0" if role == "weight" else ""
    raise InputError(f"{describe(row)} is {values[row]:g}, but must be a finite number{bound}.")


def allreduce_weight_check(partitioner: RankPartitioner, has_positive_weight: bool) -> None:
    """Raise unless some rank `has_positive_weight`."""
    if not partitioner.allreduce_any(has_positive_weight, "positive weights"):
        raise InputError("All weights are zero. At least one row needs a positive weight.")


class NumberReader:
    """Reads the column `index`, a numeric label or the weights, as float64."""

    def __init__(
        self,
        request: Request,
        diagnostics: Diagnostics,
        reader: BatchReader,
        index: int,
        role: Role,
    ) -> None:
        data_type = column_types.infer_type(request, reader, index, allows_categories=False)
        if not is_numeric_type(data_type) and data_type != column_types.TIME_OF_DAY:
            data_type = pa.float64()
        # As for the column of a model, an error must not suggest leaving this one out.
        request = replace(request, expects=request.expects or ())
        self._reader = ValueReader(request, diagnostics, reader, index, data_type)
        self.index, self.name, self.source_type = index, self._reader.name, self._reader.source_type
        self._role = role
        self.has_positive_value = False

    def read(self, batch: Batch) -> np.ndarray:
        block = self._reader.read(batch)
        values = block.values.astype(np.float64, copy=False)
        if block.missing_mask is not None:
            values = np.where(block.missing_mask, np.nan, values)
        subject = f"the {self._role} {quote(self.name)}"
        check_numbers(values, self._role, lambda row: f"{batch.locate_row(row)}: {subject}")
        if not self.has_positive_value and (values > 0).any():
            self.has_positive_value = True
        return values
