from dataclasses import dataclass, replace

import numpy as np

import freeride
from freeride_plugins.trees.binning import compute_quantile_edges
from freeride_plugins.trees.dataset import scan_dataset
from freeride_plugins.trees.learners.spies import Spies


@dataclass(kw_only=True)
class TwoTrees(Spies):
    """Grows a tree with entropy, and then returns one with Gini from the same cached bins."""

    @freeride.hookimpl
    def iterate(self, data):
        targets = yield from self.measure_targets(data)
        dataset, _ = yield from scan_dataset(data, 0, targets, compute_quantile_edges, 20)
        caches = []
        for learner in replace(self, criterion="entropy"), self:
            grower = learner.create_grower(dataset, avoids_passes=False)
            while len(grower.tree.frontier):
                yield from grower.grow_level(self.search_batch)
            caches.append(dataset.cached_bins)
        assert caches[0] is caches[1] is not None
        return (yield from self.finish_tree(grower))


def test_binned_dataset_serves_several_trees():
    rng = np.random.default_rng(0)
    values = rng.random((3000, 3))
    options = {"label": rng.integers(0, 3, 3000), "max_depth": 4, "finish_rows": 100}
    tree = freeride.run(TwoTrees, values, chunk_rows=500, **options)
    assert tree.to_dict() == freeride.run("spies", values, **options).to_dict()
