"""Each conversion is compared with pyarrow's own."""

import numpy as np
import pyarrow as pa
import pytest

from freeride import buffers


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", ">i4", ">f8"])
@pytest.mark.parametrize("selection", [slice(None), slice(3, 20, 2), slice(0)])
def test_numbers_and_booleans_round_trip(dtype, selection):
    values = (np.arange(21) % 3).astype(dtype)[selection]
    array = buffers.to_arrow(values)
    assert array == pa.array(values.astype(values.dtype.newbyteorder("=")))
    assert buffers.to_column(values) == array
    assert buffers.to_numpy(array[9:]).tolist() == values[9:].tolist()


def test_missing_objects_and_dates_become_null():
    assert buffers.to_arrow(np.array(["a", np.nan, None], object)).to_pylist() == ["a", None, None]
    assert buffers.to_arrow(np.array(["2020-01-01", "NaT"], "M8[s]")).null_count == 1


@pytest.mark.parametrize("values", [[1, None, 3] * 7, [None] * 21, [1] * 21])
def test_null_mask_of_a_slice(values):
    mask = buffers.get_null_mask(pa.array(values)[10:])
    expected = [value is None for value in values[10:]] if None in values else None
    assert (mask if mask is None else mask.tolist()) == expected


@pytest.mark.parametrize(
    "values", [[5, 6, 7, 8], ["", "tea", "茶", "jam"], [[1], [], [2, 3], [4]], [1, None, 2, 3]]
)
def test_take_from_a_slice(values):
    array, indices = pa.array(values)[1:], np.array([2, 0, 1, 1])
    assert buffers.take(array, indices) == array.take(indices)
