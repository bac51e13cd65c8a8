import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

import freeride
from freeride.data.agrawal import BLOCK_ROWS, Agrawal

FRACTIONS_OF_A = [0.671, 0.384, 0.533, 0.384, 0.400, 0.401, 0.486, 0.980, 0.485, 0.998]


def generate_first_block(**options):
    return next(Agrawal(**options).blocks(BLOCK_ROWS))


@pytest.mark.parametrize(("function", "fraction"), list(enumerate(FRACTIONS_OF_A, 1)))
def test_fraction_of_group_a(function, fraction):
    assert 1 - generate_first_block(function=function)["class"].mean() == pytest.approx(
        fraction, abs=0.006
    )


def test_noise_moves_numbers_only_and_keeps_them_in_range():
    plain, noisy = (
        generate_first_block(function=7, perturbation=0),
        generate_first_block(function=7),
    )
    for name in "elevel", "car", "zipcode", "class":
        assert np.array_equal(plain[name], noisy[name])
    assert np.array_equal(noisy["commission"] == 0, plain["salary"] >= 75_000)
    assert 6000 < np.abs(noisy["salary"] - plain["salary"]).max() <= 6500
    assert (noisy["age"].min(), noisy["age"].max()) == (20, 80)
    assert 1_300_000 < noisy["hvalue"].max() <= 1_350_000


def test_every_format_holds_the_same_rows(cli, tmp_path):
    row_count = BLOCK_ROWS + 10
    cli("generate", "agrawal", "--rows", row_count, "--function", 3, "--seed", 4, "-o", "a.parquet")
    for name in "a.csv", "a.npy":
        Agrawal(3, 4).save(tmp_path / name, row_count)
    expected = np.load(tmp_path / "a.npy")
    assert expected.shape == (row_count, 10)
    parquet = pyarrow.parquet.read_table(tmp_path / "a.parquet")
    for table in parquet, pyarrow.csv.read_csv(tmp_path / "a.csv"):
        assert np.array_equal(np.array(list(table.to_pydict().values()), float).T, expected)
    tree = freeride.run("spies", tmp_path / "a.parquet", label="class", max_depth=0)
    categorical = [column.name for column in tree.columns if column.kind == "category"]
    assert categorical == ["elevel", "car", "zipcode"]


@pytest.mark.parametrize("options", [{"function": 11}, {"perturbation": -1}, {"seed": -1}])
def test_invalid_options_are_refused(options):
    with pytest.raises(freeride.UsageError, match=next(iter(options))):
        Agrawal(**options)
