import numpy as np
import pytest

from freeride_plugins.sklearn import KMeans


def test_masked_values_are_missing():
    values = np.array([[0], [1], [9]])
    masked = np.ma.masked_equal(values, 9)
    estimator = KMeans(1).fit(np.ma.array(values[:2]))
    assert estimator.cluster_centers_.tolist() == [[0.5]]
    for method in estimator.predict, estimator.transform, estimator.score, KMeans(1).fit:
        with pytest.raises(ValueError, match="NaN"):
            method(masked)
    with pytest.raises(ValueError, match="NaN"):
        KMeans(3, init=masked).fit(values)
