"""The result of `--count-only`."""

import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa

from freeride import InputError, Result, TableResult, UsageError
from freeride.buffers import to_arrow


class Count(TableResult):
    """The number of results, without their rows."""

    _repr_html_ = Result._repr_html_

    def __init__(self, count: int) -> None:
        #: Exact, even where it is too large for `len`.
        self.count = count
        self._digits = str(Decimal(count))  # `str` refuses very long integers.
        column = to_arrow(np.array([count])) if count <= sys.maxsize else pa.array([self._digits])
        super().__init__(pa.Table.from_arrays([column], ["count"]), {"count": hex(count)})

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        count = int(metadata["count"], 16)
        if count < 0:
            raise InputError(f"The saved result is damaged: its count is {count}.")
        return cls(count)

    def __len__(self) -> int:
        if self.count > sys.maxsize:
            raise UsageError("The count is too large for len(): read `.count`.")
        return self.count

    def __bool__(self) -> bool:
        return self.count > 0

    def __int__(self) -> int:
        return self.count

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self.records.to_batches())

    def write(self, stream: BinaryIO) -> None:
        stream.write(f"{self._digits}\n".encode())

    def summary(self) -> str:
        return self._digits
