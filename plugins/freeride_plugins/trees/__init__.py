"""Trees and forests: the engine, the learners that drive it, and `Tree` and `Forest`."""

from freeride_plugins.trees.result import Forest, Tree

__all__ = ["Forest", "Tree"]
