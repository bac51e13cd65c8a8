"""The basket data of the benchmarks, by name, as sparse matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

import freeride
from benchmarks.harness import get_cached_input, get_real_data_path
from freeride import Baskets, Data, Steps, hookimpl
from freeride.data.quest import Quest

Matrix = scipy.sparse.csr_matrix


def get_matrix_file(name: str) -> Path:
    """`name` is a key of GENERATED or the name of a real data set."""
    make_matrix = GENERATED.get(name, partial(_read_real_data, name))
    return get_cached_input(
        f"{name}.npz", lambda path: scipy.sparse.save_npz(path, make_matrix(), compressed=False)
    )


def get_common_items_file() -> Path:
    """Text: four items that are each in nine baskets of ten, and seven of a thousand others."""

    def write(path: Path) -> None:
        generator, row_count = np.random.default_rng(0), 100_000
        with path.open("wb") as stream:
            for _ in range(57):
                items = np.tile(np.r_[0:4, 4:1000:143], (row_count, 1))
                items[:, 4:] += generator.integers(143, size=(row_count, 7))
                is_present = generator.random(items.shape) < [0.9] * 4 + [1] * 7
                offsets = np.append(0, is_present.sum(1).cumsum()).astype(np.int32)
                lists = pa.ListArray.from_arrays(
                    offsets, pa.array(items[is_present]).cast(pa.string())
                )
                stream.write("\n".join([*pc.binary_join(lists, " ").to_pylist(), ""]).encode())

    return get_cached_input("common-items.dat", write)


def _build_matrix(offsets: np.ndarray, items: np.ndarray) -> Matrix:
    matrix = Matrix((np.ones(len(items), bool), items, offsets))
    matrix.sum_duplicates()
    return matrix


def _read_real_data(name: str) -> Matrix:
    @dataclass
    class AllBaskets:
        input: ClassVar = "baskets"

        @hookimpl
        def iterate(self, data: Data) -> Steps[Baskets]:
            return (yield from data.take())

    baskets = freeride.run(
        AllBaskets, get_real_data_path("baskets", f"{name}.xz"), layout="baskets"
    )
    return _build_matrix(baskets.offsets, baskets.items)


def _generate_quest(basket_size: int, pattern_size: int, row_count: int) -> Matrix:
    baskets = Quest(basket_size, pattern_size).baskets(row_count)
    return _build_matrix(baskets.offsets, baskets.items)


def _generate_zipf(row_count: int, length: int, item_count: int, exponent: float) -> Matrix:
    """Each basket is `length` draws of an item, the k-th with a weight of k ** -exponent."""
    cumulative = np.cumsum(np.arange(1.0, item_count + 1) ** -exponent)
    draws = np.random.default_rng(1).random(row_count * length) * cumulative[-1]
    return _build_matrix(np.arange(row_count + 1) * length, np.searchsorted(cumulative, draws))


def _generate_equal_baskets(row_count: int, length: int) -> Matrix:
    return _build_matrix(np.arange(row_count + 1) * length, np.tile(np.arange(length), row_count))


def _generate_hierarchy_paths(row_count: int, fanout: int, depth: int) -> Matrix:
    """Each basket is the path from the root to a random leaf of a complete tree of items."""
    leaves = np.random.default_rng(1).integers(fanout**depth, size=(row_count, 1), dtype=np.int32)
    widths = fanout ** np.arange(1, depth + 1, dtype=np.int32)
    items = leaves // (widths[-1] // widths) + (np.cumsum(widths, dtype=np.int32) - widths)
    return _build_matrix(np.arange(row_count + 1) * depth, items.ravel())


def _sort_baskets(make_matrix: Callable[[], Matrix]) -> Matrix:
    """Sort by length and then by first item, so that no chunk is representative."""
    matrix = make_matrix()
    first_items = matrix.indices[np.minimum(matrix.indptr[:-1], matrix.nnz - 1)]
    return matrix[np.lexsort((first_items, np.diff(matrix.indptr)))]


GENERATED: dict[str, Callable[[], Matrix]] = {
    "T10I4D10M": partial(_generate_quest, 10, 4, 10_000_000),
    "T25I20D10K": partial(_generate_quest, 25, 20, 10_000),
    "T40I10D100K": partial(_generate_quest, 40, 10, 100_000),
    "sorted-T10I4D1M": partial(_sort_baskets, partial(_generate_quest, 10, 4, 1_000_000)),
    "skewed": partial(_generate_zipf, 1_000_000, 12, 50_000, 1.2),
    "long-baskets": partial(_generate_zipf, 2000, 2000, 20_000, 0.2),
    "million-items": partial(_generate_zipf, 1_000_000, 10, 1_000_000, 0.7),
    "shared-prefixes": partial(_generate_hierarchy_paths, 2_000_000, 4, 7),
    "all-equal": partial(_generate_equal_baskets, 1_000_000, 20),
}
