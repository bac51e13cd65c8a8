"""Exact k-nearest neighbours, by a brute-force scan or a k-d tree."""

from freeride_plugins.knn.neighbours import Neighbours
from freeride_plugins.knn.plugin import Knn

__all__ = ["Knn", "Neighbours"]
