"""Gaussian mixtures and PCA beside oneDAL and scikit-learn."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import freeride
from benchmarks.harness import MarkdownTable, Ratio, get_cached_input, is_selected, measure
from benchmarks.measurement import Python314TrialFactory, Trial
from benchmarks.model_peers import (
    COMPONENT_COUNT,
    PASS_COUNT,
    create_onedal_trial,
    create_scikit_learn_trial,
)


class Workload(NamedTuple):
    task: str
    row_count: int
    width: int
    #: The standard deviation of the blobs' centers. Each blob has a deviation of 1.
    spread: float = 1


WORKLOADS = {
    "headline: mixture, 500k x 16, overlapping": Workload("mixture", 500_000, 16, 0.5),
    "mixture, 500k x 16, separate": Workload("mixture", 500_000, 16, 5),
    "mixture, 1M x 3": Workload("mixture", 1_000_000, 3),
    "mixture, 100k x 64": Workload("mixture", 100_000, 64, 0.25),
    "headline: PCA, 4M x 32": Workload("pca", 4_000_000, 32),
    "PCA, 16M x 4": Workload("pca", 16_000_000, 4),
    "PCA, 200k x 500": Workload("pca", 200_000, 500),
}


def get_input_path(workload: Workload) -> Path:
    def write_blobs(path: Path) -> None:
        generator = np.random.default_rng(0)
        centers = generator.normal(0, workload.spread, (COMPONENT_COUNT, workload.width))
        rows = generator.standard_normal((workload.row_count, workload.width))
        for index, center in enumerate(centers):
            rows[index::COMPONENT_COUNT] += center
        np.save(path, rows)

    return get_cached_input("blobs-{}-{}-{}.npy".format(*workload[1:]), write_blobs)


def create_freeride_trial(task: str, path: Path) -> Trial:
    rows = np.load(path)
    if task == "pca":
        return Trial(lambda: freeride.run("pca", rows), lambda model: model.explained_variance)
    options = {"init": rows[:COMPONENT_COUNT], "max_passes": PASS_COUNT, "tolerance": 0}
    return Trial(
        lambda: freeride.run("gaussian-mixture", rows, **options), lambda model: model.weights
    )


def main(filters: Sequence[str]) -> None:
    columns = "Work", "freeride", "oneDAL", "scikit-learn", "vs oneDAL", "vs scikit-learn"
    table = MarkdownTable("Seconds, and speed-ups", *columns)
    for name, workload in WORKLOADS.items():
        if not is_selected(name, filters):
            continue
        task, path = workload.task, get_input_path(workload)
        own = measure(partial(create_freeride_trial, task, path))
        peers = [
            measure(Python314TrialFactory(create_onedal_trial, task, path)),
            measure(partial(create_scikit_learn_trial, task, path)),
        ]
        for peer in peers:
            if not np.allclose(peer.summary, own.summary, rtol=1e-4):
                sys.exit(f"The results differ: {own.summary}, {peer.summary}")
        table.add_row(
            name.removeprefix("headline: "),
            own.seconds,
            *(peer.seconds for peer in peers),
            *(Ratio(peer.seconds / own.seconds) for peer in peers),
        )
    table.close()
