"""A command for each bundled plugin, on input of several megabytes."""

import subprocess
import sys

import numpy as np
import pytest

_MINING = ("baskets.dat", "--min-count", 250, "-o", "out.csv")
_TREE = ("table.parquet", "--label", "class", "--max-depth", 7, "-o", "out.json")
JOBS = {
    **dict.fromkeys(
        ("fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic"), _MINING
    ),
    "spies": _TREE,
    "rf-read": _TREE,
    "kmeans": ("points.npy", "--k", 12, "--max-passes", 15, "-o", "out.csv"),
    "knn": ("points.npy", "--queries", "queries.npy", "--k", 5, "-o", "out.csv"),
}


class Workloads:
    def __init__(self, directory):
        self.directory, self._expected = directory, {}
        freeride = [sys.executable, "-m", "freeride"]
        for model, name in (("quest", "baskets.dat"), ("agrawal", "table.parquet")):
            options = ["--function", "7"] if model == "agrawal" else []
            generate = ["generate", model, "--rows", "200000", "--seed", "1", "-o", name, *options]
            subprocess.run([*freeride, *generate], cwd=directory, check=True, capture_output=True)
        points = np.random.default_rng(0).normal(size=(200_000, 8))
        np.save(directory / "points.npy", points)
        np.save(directory / "queries.npy", points[:50] + 0.1)

    def get_arguments(self, plugin):
        """Return the arguments, with absolute inputs and a relative output."""
        inputs = {path.name: path for path in self.directory.iterdir() if path.stem != "out"}
        return ["run", plugin, *(str(inputs.get(word, word)) for word in JOBS[plugin])]

    def read_output(self, plugin, directory):
        return (directory / JOBS[plugin][-1]).read_bytes()

    def get_expected_output(self, plugin):
        if plugin not in self._expected:
            command = [sys.executable, "-m", "freeride", *self.get_arguments(plugin), "--quiet"]
            subprocess.run(command, cwd=self.directory, check=True)
            self._expected[plugin] = self.read_output(plugin, self.directory)
            assert len(self._expected[plugin]) > 1000
        return self._expected[plugin]


@pytest.fixture(scope="session")
def workloads(tmp_path_factory):
    return Workloads(tmp_path_factory.mktemp("workloads"))


@pytest.fixture(params=JOBS)
def plugin(request):
    return request.param
