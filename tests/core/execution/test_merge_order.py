"""Custom objects that merge in a fixed order."""

from dataclasses import dataclass
from itertools import permutations
from typing import ClassVar

import numpy as np
import pytest

import freeride
from freeride import Pass, PluginError, hookimpl
from freeride.execution.merge_tree import MergeTree
from freeride.testing import CheckError, check_plugin

VALUES = np.random.default_rng(0).normal(size=(300, 1)) * 1e3
VALUES -= VALUES.mean()


@dataclass
class Welford:
    initial: ClassVar = 0, 0.0, 0.0
    ordered: ClassVar = ()

    @hookimpl
    def iterate(self):
        return (yield Pass(self, {"moments": self.initial}, ordered=self.ordered)).moments

    @hookimpl
    def local_reduce(self, chunk, into):
        moments = len(chunk), chunk.values.mean(), chunk.values.var() * len(chunk)
        into.moments = self.merge(into.moments, moments) if into.moments else moments

    @hookimpl
    def merge(self, left, right):
        count, delta = left[0] + right[0], right[1] - left[1]
        fraction = right[0] / max(count, 1)
        return count, left[1] + delta * fraction, left[2] + right[2] + delta**2 * left[0] * fraction


class StartsAsNone(Welford):
    initial = None


def test_a_welford_merge_has_one_result():
    count, mean, squares = check_plugin(Welford, VALUES)
    assert (count, mean, squares / count) == pytest.approx((300, 0, VALUES.var()), abs=1e-9)


def test_an_object_without_initial_floats_must_be_named():
    class Named(StartsAsNone):
        ordered = ("moments",)

    with pytest.raises(CheckError, match=r"Pass\(ordered="):
        check_plugin(StartsAsNone, VALUES + 100)
    assert check_plugin(Named, VALUES)[0] == 300


def test_a_wrong_merge_is_still_found():
    class AveragesMeans(Welford):
        @hookimpl
        def merge(self, left, right):
            return left[0] + right[0], (left[1] + right[1]) / 2, 0.0

    with pytest.raises(CheckError, match="not associative"):
        check_plugin(AveragesMeans, VALUES)


def test_an_unknown_name_is_refused():
    class Misspelt(Welford):
        ordered = ("moment",)

    with pytest.raises(PluginError, match="must list custom objects"):
        freeride.run(Misspelt, VALUES)


def test_the_tree_depends_only_on_the_keys():
    for keys in permutations([-1, 0, 1, 2, 3, 9]):
        left, right = (MergeTree(lambda *pair: pair) for _ in range(2))
        for position, key in enumerate(keys):
            (left if position < 4 else right).add(key, key)
        root = left.compute_root(left.merge_nodes(left.nodes, right.nodes))
        assert root == (-1, (((0, 1), (2, 3)), 9))


def test_consecutive_keys_leave_few_nodes():
    tree = MergeTree(max)
    for key in range(1000):
        tree.add(key, key)
    assert len(tree.nodes) == (1000).bit_count()
