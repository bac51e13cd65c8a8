from pathlib import Path

import numpy as np
import pytest

import freeride
from freeride.driver.job import create_job


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("private/points.csv", ["points.csv"]),
        (freeride.local([Path("a/x.csv"), "b/*.csv"]), ["x.csv", "*.csv"]),
        (np.ones((1, 1)), ["ndarray in memory"]),
        ([[1.0]], ["list in memory"]),
        (None, []),
    ],
)
def test_input_names_omit_directories(source, expected):
    assert create_job("kmeans", source, {}).input_names == expected
