"""Columns that pandas users make, and that are neither plain numbers nor text."""

import numpy as np
import pandas as pd
import pytest

import freeride

AGES = pd.Series([5, 7, 30, 40])
MONTHS = pd.Series(pd.to_datetime(["2020-01-05", "2020-01-09", "2020-02-01", "2020-02-03"]))
COLUMNS = {
    "ranges": (pd.cut(AGES, [0, 18, 65]), ["(0, 18]", "(18, 65]"]),
    "periods": (MONTHS.dt.to_period("M"), ["2020-01", "2020-02"]),
    "half floats": (pd.Series(np.float16([0.5, 0.5, 2, 2])), [0.5, 2]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_type_as_a_feature(kind):
    frame = pd.DataFrame({"x": COLUMNS[kind][0], "class": list("aabb")})
    assert list(freeride.run("spies", frame, label="class").predict(frame)) == list("aabb")


@pytest.mark.parametrize("kind", COLUMNS)
def test_type_as_the_label(kind):
    values, (young, old) = COLUMNS[kind]
    frame = pd.DataFrame({"age": AGES})
    options = {"categorical": "y"} if kind == "half floats" else {}
    for data, label in ((frame.assign(y=values), "y"), (frame, values.rename("y"))):
        tree = freeride.run("spies", data, label=label, **options)
        assert list(tree.predict(frame)) == [young, young, old, old]
