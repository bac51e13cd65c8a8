import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from freeride import InputError, PluginError
from freeride.serialization import estimate_size, pack, unpack


def pack_and_unpack(value):
    return unpack(b"".join(bytes(buffer) for buffer in pack(value)))


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(leaves, inner),
    max_leaves=10,
)


@given(values)
def test_python_values_keep_their_types(value):
    assert repr(pack_and_unpack(value)) == repr(value)


@given(npst.arrays(npst.scalar_dtypes(), npst.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_arrays_keep_dtype_shape_and_bits(array):
    for view in (array, array.T):
        copy = pack_and_unpack(view)
        assert (copy.dtype, copy.shape, copy.tobytes()) == (view.dtype, view.shape, view.tobytes())


@pytest.mark.parametrize(
    "value",
    [
        Counter("abca"),
        {frozenset({1, 2}), 3},
        np.float32(0.1),
        np.array([(1, 2.0)], [("a", "i4"), ("b", "f8")]),
        pa.array(["a", None, "茶"])[1:],
        pa.chunked_array([[1], [2]]),
        pa.record_batch({"items": [[1, 2], []]}),
        pa.table({"x": [1.5]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_kinds(value):
    copy = pack_and_unpack(value)
    assert type(copy) is type(value)
    assert copy == value


@dataclass(frozen=True)
class Best:
    score: float
    rows: list

    def __post_init__(self):
        self.rows.append("made")


def test_a_dataclass_returns_without_running_its_code():
    assert pack_and_unpack(Best(1.0, [])).rows == ["made"]


def test_an_unknown_object_is_refused_by_name():
    with pytest.raises(PluginError, match="A range cannot be sent"):
        pack([range(3)])


@pytest.mark.parametrize("name", ["os:system", "this:s", "subprocess:Popen"])
def test_a_stored_name_is_never_imported_or_called(name, capsys):
    header = json.dumps(["dataclass", name, ["dict", ["list"], ["list"]]]).encode()
    with pytest.raises(InputError, match="not loaded"):
        unpack(len(header).to_bytes(8, "little") + header)
    assert capsys.readouterr().out == ""


def test_size_counts_nested_buffers():
    assert (
        16_000
        < estimate_size({"a": [np.zeros(1000)], "b": Best(0, [pa.array(range(1000))])})
        < 18_000
    )


def test_a_mask_is_never_dropped():
    with pytest.raises(PluginError, match="MaskedArray cannot be sent"):
        pack(np.ma.masked_greater([1, 5], 2))


def test_an_empty_numpy_text():
    assert pack_and_unpack(np.str_("")) == ""
