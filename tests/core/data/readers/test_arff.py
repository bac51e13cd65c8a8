import pytest

from freeride import InputError

HEADER = """% Weather
@RELATION 'the weather'
@attribute 'the outlook' {sunny, 'it\\'s wet, cold'}
@attribute zone {1,2}
@ATTRIBUTE temperature\tREAL % degrees
@attribute day date "dd.MM.yyyy"
@data
"""


@pytest.mark.parametrize("name", ["weather.arff", "weather.txt"])
def test_declared_types_and_missing_values(read, write_file, name):
    rows = "sunny, 2, 8.5, 31.01.2024\n% comment\n\n'it\\'s wet, cold',1,?,?\n{1 2, 3 ?}\n"
    assert read(write_file(HEADER + rows, name), "table").columns == {
        "the outlook": ["sunny", "it's wet, cold", "sunny"],
        "zone": ["2", "1", "2"],
        "temperature": [8.5, None, 0],
        "day": ["2024-01-31T00:00:00.000", None, None],
    }


def test_baskets_marked_with_t(read, write_file):
    text = "@relation shop\n@attribute tea { t}\n@attribute jam { t}\n@data\nt,?\nt,t\n"
    assert read(write_file(text, "shop.arff"), layout="onehot").baskets == [["tea"], ["jam", "tea"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("sunny,1,2", "3 values, but the header declares 4"),
        ("snow,1,2,?", "does not declare the value 'snow'"),
        ("sunny,1,warm,?", "'warm'"),
        ("sunny,1,2,?,{5}", "weights are not supported"),
        ("{9 1}", "index 9"),
        ("'sunny,1,2,?", "never closes"),
    ],
)
def test_invalid_row(read, write_file, row, message):
    with pytest.raises(InputError, match=f"line 8: .*{message}"):
        read(write_file(HEADER + row, "a.arff"), "table")
