"""Estimators for scikit-learn's pipelines and searches, with its names for the parameters."""

from freeride_plugins.sklearn.forest import RandomForestClassifier, RandomForestRegressor
from freeride_plugins.sklearn.gaussian_mixture import GaussianMixture
from freeride_plugins.sklearn.kmeans import KMeans
from freeride_plugins.sklearn.pca import PCA
from freeride_plugins.sklearn.tree import SpiesClassifier, SpiesRegressor

__all__ = [
    "PCA",
    "GaussianMixture",
    "KMeans",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "SpiesClassifier",
    "SpiesRegressor",
]
