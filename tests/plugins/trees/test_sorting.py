import numpy as np
import pytest

from freeride_plugins.trees.kernels.sorting import sort_keys
from freeride_plugins.trees.keys import decode_keys, encode_keys


@pytest.mark.parametrize("count", [1, 24, 25, 1000, 70_000])
def test_the_radix_sort_agrees_with_numpy(count):
    rng = np.random.default_rng(count)
    for values in (
        rng.normal(size=count),
        rng.integers(0, 5, count).astype(float),
        np.append(1 + rng.random(count) * 1e-12, [-1e300, np.inf]),
        rng.integers(-(2**63), 2**63 - 1, count),
        rng.integers(0, 3, count) << 60 | rng.integers(0, 1000, count),
    ):
        keys = encode_keys(values)
        assert np.array_equal(decode_keys(keys, values.dtype.name), values)
        assert np.array_equal(sort_keys(keys), np.argsort(values, kind="stable"))
