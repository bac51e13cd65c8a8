import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from support.suggestions import parse_suggestions

from freeride import InputError, ResourceError

PIVOT = pd.DataFrame({"tea": [2, 0, 1, 0], "bun": [0.5, 3, np.nan, -1], "jam": [0, 0, 12, 0]})
PIVOT_BASKETS = [["bun", "tea"], ["bun"], ["jam", "tea"], []]


def test_duplicate_sparse_entries_are_summed(read):
    values, indices = [1, -1, 2, -1, 3, 1, -2, 1], [0, 0, 1, 1, 2, 0, 0, 2]
    matrix = sp.csr_array((values, indices, [0, 5, 8]), shape=(2, 3))
    expected = [np.flatnonzero(row > 0).tolist() for row in matrix.toarray()]
    assert read(matrix).baskets == expected == [[1, 2], [2]]
    assert matrix.data.tolist() == values


@pytest.mark.parametrize("as_file", [False, True])
def test_pivot_table_of_quantities(read, write_file, as_file):
    source = write_file(PIVOT.to_csv(index=False)) if as_file else PIVOT
    assert read(source, layout="onehot").baskets == PIVOT_BASKETS


@pytest.mark.parametrize("name", ["order", "nr"])
def test_id_column_of_a_pivot_table_is_no_item(read, write_file, name):
    path = write_file(PIVOT.set_axis(pd.Index([11, 12, 15, 16], name=name)).to_csv())
    with pytest.raises(InputError) as caught:
        read(path)
    assert read(path, **parse_suggestions(caught.value)[0]).baskets == PIVOT_BASKETS
    with pytest.raises(InputError, match="distinct integers") as caught:
        read(path, layout="onehot")
    as_ids, as_quantities = parse_suggestions(caught.value)
    assert read(path, layout="onehot", **as_ids).baskets == PIVOT_BASKETS
    expected = [sorted([*basket, name]) for basket in PIVOT_BASKETS]
    assert read(path, layout="onehot", **as_quantities).baskets == expected


def test_quantity_in_detected_onehot_table_suggests_layout(read, write_file):
    path = write_file("a,b\n" + "1,0\n0,1\n" * 10 + "2,0\n")
    with pytest.raises(InputError, match="quantity, add layout='onehot'"):
        read(path)
    assert read(path, layout="onehot").baskets[-1] == ["a"]


def test_items_beyond_the_budget_name_the_memory(read, write_file, monkeypatch, limit_block_size):
    # 30,000 items then cost as much as a million do.
    monkeypatch.setattr("freeride.data.dictionary.budget.BYTES_PER_LABEL", 8000)
    limit_block_size(4096)
    path = write_file("".join(f"{item} 0\n" for item in range(1, 30_000)), "input.dat")
    with pytest.raises(ResourceError) as caught:
        read(path, memory="64MB")
    count, memory = re.search(r"about (\S+) distinct.*memory='(\w+)'", str(caught.value)).groups()
    assert int(count.replace(",", "")) == pytest.approx(30_000, rel=0.2)
    assert len(read(path, memory=memory).items) == 30_000


HALF_FLOATS = np.array([[1.5, 2], [2, 3]], np.float16)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (HALF_FLOATS, {"layout": "baskets"}),
        (list(HALF_FLOATS), {}),
        (pa.table({"items": pa.array(list(HALF_FLOATS))}), {}),
        (pa.table(list(HALF_FLOATS.T), ["a", "b"]), {"layout": "baskets"}),
        (
            pa.table({"key": np.float16([1, 1, 2, 2]), "item": HALF_FLOATS.ravel()}),
            {"basket": "key", "item": "item"},
        ),
    ],
)
def test_float16_items(read, source, options):
    result = read(source, **options)
    assert result.baskets == [[1.5, 2], [2, 3]]
    assert result.items.type in (pa.float32(), pa.float64())


ORDERS = pd.DataFrame({"order": [1, 1, 2, 1], "item": ["tea", "bun", "tea", "tea"]})


@pytest.mark.parametrize(
    "series",
    [
        ORDERS.groupby("order").item.unique(),
        ORDERS.astype({"item": "category"}).groupby("order").item.unique(),
        ORDERS.groupby("order").item.agg(frozenset),
    ],
)
@pytest.mark.parametrize("convert", [pd.Series, pd.Series.reset_index, list])
def test_series_of_collections(read, series, convert):
    assert read(convert(series)).baskets == [["bun", "tea"], ["tea"]]
