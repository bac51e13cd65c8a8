"""Random forests (Breiman, 2001) whose splits are exact among each node's drawn columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any, ClassVar

import numpy as np

from freeride import (
    Collect,
    Data,
    Into,
    Pass,
    Steps,
    Sum,
    Table,
    Task,
    UsageError,
    hookimpl,
    option,
)
from freeride_plugins.trees.binning import choose_bin_count, compute_quantile_edges
from freeride_plugins.trees.dataset import BinnedDataset, InputRows, scan_dataset
from freeride_plugins.trees.ensemble import Ensemble
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.kernels import subtrees
from freeride_plugins.trees.kernels.row_buffer import RowBuffer, extract_rows
from freeride_plugins.trees.kernels.sampling import derive_seeds, draw_bootstrap
from freeride_plugins.trees.learners.base import TreeLearner
from freeride_plugins.trees.learners.spies import search_exactly
from freeride_plugins.trees.metrics import describe_metrics
from freeride_plugins.trees.params import TreeParams
from freeride_plugins.trees.planner import Planner, compute_row_bytes
from freeride_plugins.trees.prediction import create_scorer, evaluate_model, get_dtypes
from freeride_plugins.trees.result import Forest, Tree
from freeride_plugins.trees.shared_scans import share_scans
from freeride_plugins.trees.splits import Splits
from freeride_plugins.trees.subtrees import create_subtree_grower, grow_subtrees

# A bootstrap sample of more rows is empty with a probability below 1e-27.
_MAX_CHECKED_ROWS = 64
# A restart resumes after the last pass, but each pass sorts the table again.
_TREES_PER_WORKER = 32

#: A tree, and the impurity decrease of each column as a fraction of their sum.
type GrownTree = tuple[Ensemble, np.ndarray]


@dataclass(kw_only=True)
class RandomForest(TreeLearner):
    """A random forest for classes or numbers, on data of any size.

    Each tree learns from a bootstrap sample, and each split is the best among the columns drawn for
    its node. A seed gives the same forest on any threads, ranks and budget.
    """

    result: ClassVar[type[Any]] = Forest
    example: ClassVar = "table.csv --label class --trees 100 -o forest.parquet"

    trees: int = option(100, "The number of trees.", metavar="N")
    no_bootstrap: bool = option(False, "Train every tree on all rows.")
    no_oob_score: bool = option(False, "Skip the pass that tests the forest out of bag.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trees < 1:
            raise UsageError(f"--trees must be at least 1, not {self.trees}.")
        if self.ccp_alpha == "auto":
            raise UsageError(
                "--ccp-alpha auto is for one tree. Give a forest a number, or omit it."
            )

    @hookimpl
    def iterate(self, data: Data) -> Steps[Forest]:
        targets = yield from self.measure_targets(data, uses_bootstrap=not self.no_bootstrap)
        bin_count = choose_bin_count(data, targets.cell_width)
        dataset, _ = yield from scan_dataset(
            data, self.holdout, targets, compute_quantile_edges, bin_count
        )
        params = self.create_params(dataset)
        seeds = yield from self._draw_seeds(dataset, params)
        grow = self._grow_in_memory if self._fits_in_memory(dataset) else self._grow_by_passes
        ensemble, importances = _join_trees((yield from grow(dataset, params, seeds)))
        settings = self.get_settings(data) | {
            "criterion": params.criterion.name,
            "trees": int(self.trees),
            "no_bootstrap": bool(self.no_bootstrap),
        }
        forest = Forest(data.columns, self.get_label(data), ensemble, importances, settings)
        if not (self.no_bootstrap or self.no_oob_score):
            yield from self._test_out_of_bag(forest, data, seeds[:, 0].copy())
        yield from self.test_on_holdout(forest, data)
        return forest

    def get_default_max_features(self, data: Data) -> str | int | None:
        return "sqrt" if self.get_label(data).kind == "category" else len(data.columns) // 3

    def prune_tree(self, tree: Tree) -> Tree:
        """Also number the nodes level by level, whichever way they were grown."""
        return tree.pruned(float(self.ccp_alpha))

    def build_tree(self, dataset: BinnedDataset, root: np.ndarray, splits: Splits) -> GrownTree:
        tree = self.prune_tree(self.create_tree(dataset, root, splits))
        return tree.ensemble, np.array(list(tree.importances.values()))

    def _draw_seeds(self, dataset: BinnedDataset, params: TreeParams) -> Steps[np.ndarray]:
        """Return each tree's seeds for its bootstrap sample and for its root; shape (trees, 2)."""
        tree_seeds = derive_seeds(np.array([self.root_seed], np.uint64), self.trees)[0]
        seeds = derive_seeds(tree_seeds, 2)
        if params.criterion.count_rows(dataset.total) <= _MAX_CHECKED_ROWS:
            _, row_numbers = yield from _gather_table(dataset)
            for tree in range(self.trees):
                while not draw_bootstrap(seeds[tree, 0], row_numbers).any():
                    seeds[tree, 0] = derive_seeds(seeds[tree], 1)[0, 0]
        return seeds

    def _fits_in_memory(self, dataset: BinnedDataset) -> bool:
        """Return whether each rank can hold the table, and each thread its sorted copy."""
        data, kind = dataset.data, dataset.targets.kind
        thread_bytes = subtrees.compute_row_bytes(len(data.columns), kind) + 4 * len(data.columns)
        row_bytes = compute_row_bytes(data, kind) + data.resources.threads * (thread_bytes + 32)
        fitting = data.resources.count_fitting(row_bytes)
        return data.rows <= (
            fitting if self.finish_rows is None else min(fitting, self.finish_rows)
        )

    def _grow_in_memory(
        self, dataset: BinnedDataset, params: TreeParams, seeds: np.ndarray
    ) -> Steps[list[GrownTree]]:
        blocks, row_numbers = yield from _gather_table(dataset)
        resources, trees = dataset.data.resources, []
        reducer = GrowTrees(self, dataset, params, blocks, row_numbers)
        batch_size = _TREES_PER_WORKER * resources.threads * resources.ranks
        for batch in batched(seeds.tolist(), batch_size, strict=False):
            total = yield Pass(reducer, {"trees": Collect()}, batch, "grow trees")
            trees += total.trees
        return trees

    def _grow_by_passes(
        self, dataset: BinnedDataset, params: TreeParams, seeds: np.ndarray
    ) -> Steps[list[GrownTree]]:
        """Grow the upper levels of many trees in shared scans, and then the subtrees of each."""
        planner = Planner(
            dataset.data, params, dataset.bin_count, self.finish_rows, avoids_passes=False
        )
        planner.set_cell_count(dataset.bin_mapper.cell_count)
        group_size, trees = planner.share_between_trees(self.trees), []
        for group in batched(seeds.tolist(), group_size, strict=False):
            samples = [dataset.resample(None if self.no_bootstrap else seed) for seed, _ in group]
            reducer = SumRoots([sample.get_rows() for sample in samples])
            into = {"roots": Sum((len(group), len(dataset.total)))}
            total = yield Pass(reducer, into, title="sum bootstrap samples")
            growers = []
            for sample, root, (_, root_seed) in zip(samples, total.roots, group, strict=True):
                sample.total = root
                growers.append(TreeGrower(sample, params, planner, root_seed, uses_cache=False))
            yield from share_scans([_grow_levels(grower) for grower in growers])
            for grower in growers:
                splits = yield from grow_subtrees(grower, may_spill=True)
                trees.append(self.build_tree(dataset, grower.dataset.total, splits))
        return trees

    def _test_out_of_bag(self, forest: Forest, data: Data, seeds: np.ndarray) -> Steps[None]:
        kernel = forest.ensemble.get_kernel(get_dtypes(data.columns))
        scorer = create_scorer(lambda columns: kernel.predict(columns, seeds), self.holdout)
        evaluation = yield from evaluate_model(
            forest, data, scorer, self.weight is not None, "test out of bag"
        )
        if evaluation.row_count:
            forest.oob_metrics = evaluation.metrics
            title = f"Out of bag, on {evaluation.row_count:,} rows"
            data.note(describe_metrics(title, evaluation.metrics))


def _grow_levels(grower: TreeGrower) -> Steps[None]:
    while len(grower.tree.frontier):
        yield from grower.grow_level(search_exactly)


def _join_trees(trees: list[GrownTree]) -> tuple[Ensemble, np.ndarray]:
    ensembles, importances = zip(*trees, strict=True)
    sums = np.sum(importances, 0)
    return Ensemble.concatenate(ensembles), sums / (sums.sum() or 1)


def _gather_table(dataset: BinnedDataset) -> Steps[tuple[list[Any], np.ndarray]]:
    """Return on every rank the row blocks of all training rows, and their numbers in the input."""
    into = {"blocks": Collect(), "row_numbers": Collect()}
    total = yield Pass(GatherTable(dataset.get_rows()), into, title="gather rows", brief=True)
    return total.blocks, np.concatenate(total.row_numbers)


@dataclass
class GatherTable:
    rows: InputRows

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        partition = self.rows.open_chunk((chunk,))
        into.row_numbers.add(partition.list_rows().astype(np.int64) + chunk.start)
        into.blocks.add(extract_rows(partition))


@dataclass
class SumRoots:
    samples: list[InputRows]

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        into.roots.add(..., np.array(list(self._generate_cells(chunk))))

    def _generate_cells(self, chunk: Table) -> Iterator[np.ndarray]:
        for rows in self.samples:
            partition = rows.open_chunk((chunk,))
            yield partition.sum_statistics(rows.targets.kind, rows.targets.cell_width)


@dataclass
class GrowTrees:
    """A task's value is the two seeds of a tree. Each thread sorts the table once."""

    learner: RandomForest
    dataset: BinnedDataset
    params: TreeParams
    blocks: list[Any]
    row_numbers: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        if "grower" not in into.workspace:
            into.workspace["grower"] = create_subtree_grower(self.params, self.dataset.data.columns)
            into.workspace["grower"].load_table(RowBuffer(self.blocks), into.cancel)
        bootstrap_seed, root_seed = chunk.value
        labels = np.concatenate([block[1] for block in self.blocks])
        if not self.learner.no_bootstrap:
            labels[:, 1] *= draw_bootstrap(bootstrap_seed, self.row_numbers)
        root, splits = into.workspace["grower"].grow_tree(
            self.params.criterion.create_kernel(), labels, root_seed, into.cancel
        )
        into.trees.add(self.learner.build_tree(self.dataset, root, Splits.concatenate([splits])))
