import csv
import lzma

import pyarrow.compute as pc
import pytest

import freeride

FILES = [
    *(f"{name}.dat" for name in ("bms1", "bms2", "chess", "connect", "foodmart", "mushroom")),
    *("retail.dat", "T10I4D100K.dat", "BreadBasket_DMS.csv", "groceries.csv"),
    *("Market_Basket_Optimisation.csv", "online-retail-baskets.csv"),
]
INPUT_OPTIONS = {"BreadBasket_DMS.csv": {"basket": ["Transaction"], "item": "Item"}}


@pytest.mark.parametrize("name", FILES)
def test_published_itemsets(name, real_data, tmp_path):
    directory, path = real_data / "baskets", tmp_path / name
    path.write_bytes(lzma.decompress((directory / f"{name}.xz").read_bytes()))
    with (directory / "expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == name]
    rows = [row for row in rows if row["target"] != "rules"]
    assert rows
    for row in rows:
        options = INPUT_OPTIONS.get(name, {"layout": "baskets"})
        options = options | {"target": row["target"], "min_count": int(row["min_count"])}
        table = freeride.run("fpgrowth", path, **options).to_arrow()
        totals = [pc.sum(table["count"]), pc.sum(pc.list_value_length(table["items"]))]
        expected = [int(row[column]) for column in ("n_results", "sum_of_counts", "sum_of_lengths")]
        assert [len(table), *(total.as_py() for total in totals)] == expected, row
