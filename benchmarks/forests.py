"""Regression trees and random forests against other libraries: training and prediction.

A filter picks workloads by name, such as `classes`. One like `@oneDAL` picks the peers.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import freeride
from benchmarks.forest_peers import PEERS, Learner, Workload, create_trial, get_trial_factory
from benchmarks.harness import MarkdownTable, Ratio, is_selected, measure

WORKLOADS = {
    "one-tree": Workload(500_000, 20, 0, 1, 20, max_depth=12),
    "two-classes": Workload(500_000, 20, 2, 20, 4),
    "regression": Workload(500_000, 20, 0, 20, 6, min_leaf=5),
    "wide": Workload(10_000, 1000, 2, 20, 31),
    "small-500-trees": Workload(2000, 20, 2, 500, 4),
    "many-labels": Workload(50_000, 20, 26, 20, 4),
}
#: The workloads whose prediction is timed instead.
PREDICTED = {"predict-100-trees": Workload(50_000, 20, 2, 100, 4)}


def load_freeride(workload: Workload) -> Learner:
    options: dict[str, Any] = {"min_leaf": workload.min_leaf, "max_depth": workload.max_depth}
    plugin = "spies" if workload.tree_count == 1 else "random-forest"
    if plugin == "random-forest":
        options |= {"trees": workload.tree_count, "max_features": workload.draw_count}
        options["no_oob_score"] = True  # as the peers

    def fit(values: np.ndarray, labels: np.ndarray) -> Any:
        return freeride.run(plugin, values, label=labels, **options).predict

    freeride.run(plugin, np.eye(2), label=[0, 1])  # Imports, which the peers have done too.
    return fit


def main(filters: Sequence[str]) -> None:
    peer_filters = [word[1:] for word in filters if word.startswith("@")]
    name_filters = [word for word in filters if not word.startswith("@")]
    columns = "workload", "library", "s", "MB", "accuracy or R2", "freeride's speed-up"
    table = MarkdownTable("Regression trees and forests", *columns)
    for name, workload in (WORKLOADS | PREDICTED).items():
        if not is_selected(name, name_filters):
            continue
        ours = measure(partial(create_trial, load_freeride, workload, name in PREDICTED))
        table.add_row(name, "freeride", ours.seconds, ours.megabytes, f"{ours.summary:.4f}", "")
        for library in PEERS:
            is_applicable = library != "XGBoost" or workload.tree_count == 1
            if is_applicable and is_selected(library, peer_filters):
                peer = measure(get_trial_factory(library, workload, name in PREDICTED))
                ratio = Ratio(peer.seconds / ours.seconds)
                table.add_row(
                    name, library, peer.seconds, peer.megabytes, f"{peer.summary:.4f}", ratio
                )
    table.close()
