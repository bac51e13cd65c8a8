"""Sizes past 32 bits. They need up to 16 GB, so they run only with FREERIDE_HUGE=1."""

import os
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import freeride
from freeride import Max, Pass, Sum, hookimpl

pytestmark = [
    pytest.mark.skipif(not os.environ.get("FREERIDE_HUGE"), reason="FREERIDE_HUGE is not set"),
    pytest.mark.timeout(900),
]
ROW_COUNT = 2**32 + 5
CELL_COUNT = 2**28 + 3


class Ones:
    """A generated source."""

    shape, dtype = (ROW_COUNT, 1), np.dtype(np.float32)

    def __getitem__(self, rows):
        return np.ones((len(range(*rows.indices(ROW_COUNT))), 1), np.float32)


@dataclass
class CountRows:
    checks_finite: ClassVar = True

    @hookimpl
    def iterate(self, data):
        total = yield Pass(self, {"rows": Sum(), "values": Sum((), float), "end": Max()})
        return data.rows, total.rows, total.values, total.end

    @hookimpl
    def local_reduce(self, chunk, into):
        into.rows.add(..., len(chunk))
        into.values.add(..., float(chunk.values.sum()))
        into.end.add(..., chunk.start + len(chunk))


def test_more_rows_than_32_bits_count(optional_comm):
    assert (
        freeride.run_plugin(CountRows, Ones(), comm=optional_comm, memory="100MB")
        == (ROW_COUNT,) * 4
    )


@dataclass
class UpdateEnds:
    custom: bool = False

    @hookimpl
    def iterate(self):
        cells = None if self.custom else Sum(CELL_COUNT)
        return (yield Pass(self, {"cells": cells}, [0, CELL_COUNT - 1])).cells

    @hookimpl
    def local_reduce(self, chunk, into):
        if not self.custom:
            into.cells.add(chunk.value, 2**40)
            return
        if into.cells is None:
            into.cells = np.zeros(CELL_COUNT, np.int64)
        into.cells[chunk.value] += 2**40

    @hookimpl
    def merge(self, left, right):
        left += right
        return left


@pytest.mark.parametrize("custom", [False, True])
def test_a_reduction_object_above_2_gib(optional_comm, custom):
    cells = freeride.run_plugin(
        UpdateEnds, custom=custom, comm=optional_comm, threads=1, memory="6GB"
    )
    assert cells.nbytes > 2**31
    assert (cells[0], cells[-1], cells.sum()) == (2**40, 2**40, 2**41)
