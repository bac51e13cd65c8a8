"""The parameters that determine which tree is grown."""

from dataclasses import dataclass

from freeride_plugins.trees.criteria import Criterion


@dataclass(frozen=True)
class TreeParams:
    criterion: Criterion
    max_depth: int
    min_split: int
    min_leaf: int
    #: Already lowered by the rounding error of a gain that equals `--min-gain`.
    min_gain: float
    #: The number of columns that a node draws at a time, or None to search all.
    draw_count: int | None = None
