import csv
import lzma

import pytest

BASKETS = {
    "chess.dat": (3196, 75),
    "mushroom.dat": (8124, 119),
    "connect.dat": (67557, 129),
    "retail.dat": (88162, 16470),
    "T10I4D100K.dat": (100000, 870),
    "bms1.dat": (59601, 497),
    "bms2.dat": (77512, 3340),
    "foodmart.dat": (4141, 1559),
    "groceries.csv": (9835, 169),
    "Market_Basket_Optimisation.csv": (7501, 119),
    "online-retail-baskets.csv": (28816, 4631),
}
#: The label, the rows, and the numeric and categorical columns beside the label.
TABLES = {
    "adult.data": ("15", 32561, 6, 8),
    "adult.test": ("15", 16281, 6, 8),
    "letter-recognition.data": ("1", 20000, 16, 0),
    "shuttle.trn": ("10", 43500, 9, 0),
    "shuttle.tst": ("10", 14500, 9, 0),
    "bank-additional-full.csv": ("y", 41188, 10, 10),
    "winequality-white.csv": ("quality", 4898, 11, 0),
    "agaricus-lepiota.data": ("1", 8124, 0, 22),
    "titanic.csv": ("survived", 891, 5, 5),
}


@pytest.mark.parametrize("name", BASKETS)
def test_baskets(read, real_data, name):
    path = real_data / "baskets" / f"{name}.xz"
    result = read(path)
    assert (sum(map(len, result.chunks)), len(result.items)) == BASKETS[name]
    lines = lzma.decompress(path.read_bytes()).decode().splitlines()[:2000]
    rows = map(str.split, lines) if name.endswith(".dat") else csv.reader(lines)
    del result.chunks[1:]
    assert result.baskets[:2000] == [sorted(set(map(str.strip, row)) - {""}) for row in rows]


def test_long_table(read, real_data):
    path = real_data / "baskets/BreadBasket_DMS.csv.xz"
    expected = {}
    for row in csv.DictReader(lzma.decompress(path.read_bytes()).decode().splitlines()):
        expected.setdefault(row["Transaction"], set()).add(row["Item"].strip())
    result = read(path, basket="Transaction", item="Item")
    assert result.baskets == list(map(sorted, expected.values()))
    assert (len(result.baskets), len(result.items)) == (9531, 95)


@pytest.mark.parametrize("name", TABLES)
def test_tables(read, real_data, name):
    result = read(real_data / "tables" / f"{name}.xz", "table", label=TABLES[name][0])
    kinds = [column.kind for column in result.schema]
    assert (len(result.labels), kinds.count("number"), kinds.count("category")) == TABLES[name][1:]


def test_test_file_matches_training_file(read, real_data):
    training = read(real_data / "tables/adult.data.xz", "table", label="15")
    columns = read(real_data / "tables/adult.test.xz", "table", expects=training.schema).columns
    assert [values[0] for values in columns.values()][:4] == [25, "Private", 226802, "11th"]
    assert not any(None in values for values in columns.values())
