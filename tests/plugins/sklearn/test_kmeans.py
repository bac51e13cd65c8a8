import numpy as np
import pytest
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

import freeride
from freeride_plugins.sklearn import KMeans


def test_kmeans_agrees_with_scikit_learn_and_with_the_plugin():
    rows, _ = make_blobs(400, 3, centers=4, cluster_std=3, random_state=0)
    actual = KMeans(4, init=rows[:4], tol=0).fit(rows)
    expected = cluster.KMeans(4, init=rows[:4], tol=0).fit(rows)
    assert actual.labels_.tolist() == expected.labels_.tolist()
    np.testing.assert_allclose(actual.transform(rows), expected.transform(rows))
    assert actual.score(rows) == pytest.approx(expected.score(rows)) == -actual.inertia_

    seeded = KMeans(9, random_state=5).fit(rows)
    assert (seeded.cluster_centers_ == freeride.run("kmeans", rows, k=9, seed=5).centers).all()
    for init in "k-means++", "random":
        single, repeated = (
            KMeans(9, init=init, n_init=n, random_state=5).fit(rows) for n in (1, 8)
        )
        assert repeated.inertia_ < single.inertia_


def test_kmeans_warns_of_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="2 of the 3 clusters"):
        KMeans(3).fit([[0], [0], [1], [1]])


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_kmeans_refuses_a_row_whose_distance_would_overflow(method):
    with pytest.raises(ValueError, match=r"1e\+200"):
        getattr(KMeans(1).fit([[0.0]]), method)([[1e200]])
