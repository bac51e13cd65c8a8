from typing import Any, Literal

import numpy as np

from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.kernels.binning import BinEncoder
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.kernels.routing import Router

def scan_chunk(
    partition: RowPartition,
    encoder: BinEncoder,
    *,
    router: Router | None = None,
    histograms: Any = None,
    histogram_slots: np.ndarray | None = None,
    criterion: Criterion | None = None,
    candidates: CandidateBins | None = None,
    candidate_slots: np.ndarray | None = None,
    cache: Literal["bins", "partition"] | None = None,
) -> tuple[tuple[Any, ...] | None, Any]: ...
