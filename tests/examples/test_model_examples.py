from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import MultinomialNB

import freeride
from freeride.testing import check_plugin

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"


def test_naive_bayes_matches_scikit_learn():
    generator = np.random.default_rng(0)
    classes = generator.integers(0, 3, 200)
    counts = generator.poisson(1 + 2 * np.eye(3, 5)[classes])
    labels = np.array(["jam", "scone", "tea"])[classes]
    model = check_plugin(EXAMPLES / "naive_bayes.py", counts, label=labels)
    expected = MultinomialNB().fit(counts, labels)
    assert_allclose(model.log_rates, expected.feature_log_prob_)
    assert model.predict(counts).tolist() == expected.predict(counts).tolist()
    with pytest.raises(freeride.InputError, match="must not be negative"):
        freeride.run(EXAMPLES / "naive_bayes.py", -counts, label=labels)


@pytest.mark.parametrize("weight", [None, "w"])
def test_least_squares_matches_scikit_learn(weight, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((100, 5)), columns=[*"abcyw"])
    frame = frame if weight else frame.drop(columns="w")
    model = check_plugin(EXAMPLES / "least_squares.py", frame, label="y", weight=weight)
    features = frame[[*"abc"]]
    expected = LinearRegression(fit_intercept=False).fit(features, frame["y"], frame.get("w"))
    assert_allclose(model.coefficients, expected.coef_)
    model.save(tmp_path / "model.npz")
    model = freeride.load(tmp_path / "model.npz", plugin=EXAMPLES / "least_squares.py")
    assert_allclose(model.predict(frame), expected.predict(features))
