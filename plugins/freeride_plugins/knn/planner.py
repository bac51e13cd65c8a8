"""Chooses how `knn` searches. No choice here affects the result."""

from freeride import Data
from freeride_plugins.knn.kernels.kd_tree import MAX_TREE_WIDTH
from freeride_plugins.knn.kernels.top_k import get_buffer_bytes

# Enough queries to amortize transposing the rows, and few enough to stay in the CPU cache.
QUERIES_PER_TASK = 512
MAX_NEIGHBOURS_PER_TASK = 1 << 16
# A search with fewer operations ends before a second thread would have started.
MIN_PARALLEL_COST = 1_000_000
# The queries of a batch and the loaded input may each take this much of the working memory.
MEMORY_FRACTION = 0.5


def compute_batch_size(data: Data, k: int) -> int:
    """Return the number of queries that one pass over `data` can search for."""
    initial_bound_bytes = 8 * k + 128
    # A buffer for each thread, and two for merging across ranks.
    query_bytes = (get_buffer_bytes(k) + initial_bound_bytes) * (data.resources.threads + 2)
    query_bytes += 32 * len(data.columns)
    data.resources.require(query_bytes, f"A query with {k:,} neighbours", "Lower --k")
    return data.resources.count_fitting(query_bytes, MEMORY_FRACTION)


def should_load_input(data: Data, query_count: int, k: int) -> bool:
    """Return whether to load `data` and partition the queries, instead of partitioning `data`."""
    resources, width = data.resources, len(data.columns)
    if data.rows > resources.count_fitting(24 * (width + 2), MEMORY_FRACTION):
        return False
    has_idle_workers = data.chunk_count < 2 * resources.threads * resources.ranks
    # Loading costs a copy of the rows, but saves filling separate buffers on each thread.
    is_copy_cheaper = data.rows <= query_count * (32 + 40 * k // (width + 4))
    return is_copy_cheaper or (has_idle_workers and query_count >= QUERIES_PER_TASK)


def is_kd_tree_faster(row_count: int, width: int, query_count: int) -> bool:
    """Compare times in nanoseconds, as measured on uniform rows: the worst case for a tree."""
    if width > MAX_TREE_WIDTH:
        return False
    scan_time = query_count * (row_count * (width + 3) / 140 + 1600)
    return row_count * (30 + 2 * width) + query_count * 500 * 1.55**width < scan_time


def is_brief_search(data: Data, query_count: int, k: int) -> bool:
    return query_count * data.rows * (len(data.columns) + k) < MIN_PARALLEL_COST


def split_queries(data: Data, query_count: int, k: int) -> list[slice]:
    """Return the slice of the queries for each task."""
    if is_brief_search(data, query_count, k):
        return [slice(0, query_count)]
    worker_count = data.resources.threads * data.resources.ranks
    task_size = min(
        max(QUERIES_PER_TASK, query_count // (64 * worker_count)),
        -(-query_count // worker_count),
        max(64, MAX_NEIGHBOURS_PER_TASK // k),
    )
    return [slice(start, start + task_size) for start in range(0, query_count, task_size)]
