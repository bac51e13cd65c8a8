"""k-means: k-means++ initialization (`seeding`), then Lloyd's algorithm (`lloyd`)."""

from freeride_plugins.kmeans.clusters import Clusters
from freeride_plugins.kmeans.plugin import KMeans

__all__ = ["Clusters", "KMeans"]
