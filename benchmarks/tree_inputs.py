"""The tables and stop rules that tree learners are timed on."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.harness import get_cached_input
from benchmarks.tree_peers import StopRule, load_table
from freeride.data.agrawal import Agrawal

MILLION = 1_000_000


def generate_agrawal(function: int, row_count: int) -> np.ndarray:
    blocks = Agrawal(function).blocks(row_count)
    return np.concatenate([np.stack([*block.values()], 1, dtype=np.float32) for block in blocks])


def generate_linear(row_count: int, width: int, class_count: int) -> np.ndarray:
    """Normal columns; the class is the greatest of some noisy mixtures of up to twenty of them."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((row_count, width), np.float32)
    mixtures = rng.standard_normal((min(width, 20), class_count), np.float32)
    scores = values[:, :20] @ mixtures + rng.standard_normal((row_count, class_count), np.float32)
    return np.column_stack([values, scores.argmax(1).astype(np.float32)])


def generate_categorical(
    row_count: int, class_count: int, counts: Sequence[int] = range(2, 42, 2)
) -> np.ndarray:
    """A categorical column for each category count in `counts`, and two numeric columns."""
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, count, row_count) for count in counts]
    effects = max(counts), class_count
    scores = sum(rng.standard_normal(effects, np.float32)[each] for each in codes[::2])
    numbers = rng.standard_normal((2, row_count))
    scores += rng.standard_normal((row_count, class_count), np.float32)
    scores[:, 0] += numbers[0]
    return np.stack([*codes, *numbers, scores.argmax(1)], 1, dtype=np.float32)


def generate_sorted(row_count: int) -> np.ndarray:
    """Function 7, sorted by class and then by salary."""
    table = generate_agrawal(7, row_count)
    return table[np.lexsort((table[:, 0], table[:, -1]))]


def generate_many_categories(row_count: int, class_count: int) -> np.ndarray:
    return generate_categorical(row_count, class_count, (100, 1000, 10_000))


def generate_noise(row_count: int) -> np.ndarray:
    """The class is independent of all columns, so bounds prune little."""
    table = np.random.default_rng(0).random((row_count, 11), np.float32)
    table[:, -1] = table[:, -1] < 0.5
    return table


class Workload(NamedTuple):
    #: Makes the columns and then the label.
    make: Callable[[], np.ndarray]
    stop: StopRule
    class_count: int = 2
    #: This many leading columns are categories to spies, and ordinal numbers to the peers.
    categorical: int = 0

    def get_path(self) -> Path:
        make: Any = self.make
        name = "-".join(map(str, ["trees", make.func.__name__, *make.args]))
        return get_cached_input(f"{name}.npy", lambda path: np.save(path, make()))

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        return load_table(self.get_path())


WORKLOADS = {
    f"F{function}-{name}": Workload(partial(generate_agrawal, function, row_count), stop)
    for name, row_count, stop in [
        ("stop2M", 2 * MILLION, StopRule(min_split=100_000)),
        ("stop20M", 20 * MILLION, StopRule(min_split=MILLION)),
        ("depth12", 2 * MILLION, StopRule(max_depth=12)),
        ("full", MILLION, StopRule()),
    ]
    for function in (1, 6, 7)
} | {
    "small-2k": Workload(partial(generate_agrawal, 7, 2000), StopRule()),
    "small-50k": Workload(partial(generate_agrawal, 7, 50_000), StopRule()),
    "wide": Workload(partial(generate_linear, 50_000, 500, 2), StopRule(max_depth=8)),
    "classes": Workload(partial(generate_linear, 200_000, 16, 26), StopRule(max_depth=12), 26),
    "categories-2": Workload(
        partial(generate_categorical, 500_000, 2), StopRule(max_depth=12), 2, 20
    ),
    "categories-5": Workload(
        partial(generate_categorical, 500_000, 5), StopRule(max_depth=12), 5, 20
    ),
    "1000-columns": Workload(partial(generate_linear, 20_000, 1000, 2), StopRule()),
    "100-classes": Workload(partial(generate_linear, 100_000, 20, 100), StopRule(), 100),
    "sorted": Workload(partial(generate_sorted, MILLION), StopRule(max_depth=12)),
    "10000-categories-2": Workload(
        partial(generate_many_categories, 500_000, 2), StopRule(max_depth=12), 2, 3
    ),
    "10000-categories-5": Workload(
        partial(generate_many_categories, 500_000, 5), StopRule(max_depth=12), 5, 3
    ),
    "noise": Workload(partial(generate_noise, 500_000), StopRule(max_depth=12)),
}


def as_input(workload: Workload, values: np.ndarray) -> Any:
    if not workload.categorical:
        return values
    columns = [pa.array(column) for column in values.T.copy()]
    columns[: workload.categorical] = [
        column.cast(pa.int16()).dictionary_encode() for column in columns[: workload.categorical]
    ]
    return pa.table(columns, [f"x{number}" for number in range(len(columns))])
