"""`SumByKey`: a hash aggregation on each thread, then an exchange and a sort by ranges of keys.

A thread whose table is full stores its records as a run, which may spill. A splitter is a key whose
hash ends in enough zero bits. Each begins a batch of the total, so the batches depend on the set of
keys alone. A range is some consecutive batches, which one thread of one rank merges and sorts.
"""

import math
import operator
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects, from_ragged, to_arrow, to_numpy, to_ragged
from freeride.errors import PluginError
from freeride.execution.scheduler import run_for_each
from freeride.metrics import AtomicCounter
from freeride.passes import SumByKey
from freeride.reduction import cells, key_table
from freeride.reduction.arrays import get_shape, has_float_cells
from freeride.reduction.indexing import convert_values
from freeride.reduction.key_table import KeyTable
from freeride.storage.block_cache import StorageContext
from freeride.storage.keyed_store import KeyedStore
from freeride.storage.shuffle import shuffle

type KeyKind = Literal["integer", "text"]

# The mean size of a batch of the total, unless its sums would exceed the bytes.
_MEAN_BATCH_ROWS, _MAX_MEAN_BATCH_BYTES = 8192, 1 << 19
# One call of the kernel reserves room for all its keys, as if each were new.
_MAX_BLOCK_ROWS, _MAX_BLOCK_BYTES = 1 << 15, 1 << 21
# Offsets in a table have 32 bits.
_MAX_TABLE_BYTES = 4 << 30
# More ranges would fit the CPU caches better, but each run is cut into as many parts.
_MIN_RANGE_COUNT, _RANGES_PER_THREAD = 64, 4
_SIGN_BIT = np.int64(-(1 << 63))


class KeyedSumReduction:
    """The tables of one rank, which together take about `memory` bytes."""

    def __init__(
        self, spec: SumByKey, storage: StorageContext, thread_count: int, memory: int
    ) -> None:
        self.shape, self.is_float = get_shape(spec), has_float_cells(spec)
        self.cell_count = math.prod(self.shape)
        if not self.cell_count:
            raise PluginError(f"The shape of {spec} must have at least one cell.")
        #: The words of one key's sums.
        self.width = self.cell_count * (key_table.FLOAT_SUM_WORDS if self.is_float else 1)
        # A table that grows holds its old and its new arrays for a moment.
        self.max_table_bytes = min(memory // (3 * thread_count), _MAX_TABLE_BYTES)
        self.key_kinds: set[KeyKind] = set()
        self._storage, self._thread_count = storage, thread_count
        batch_rows = min(_MEAN_BATCH_ROWS, _MAX_MEAN_BATCH_BYTES // (8 * self.width) or 1)
        self._splitter_mask = (1 << batch_rows.bit_length() - 1) - 1
        self._splitters: set[bytes] = set()
        self._runs: KeyedStore[np.ndarray] = KeyedStore(storage)
        self._run_count = 0
        self._handles: list[KeyedSumHandle] = []
        self._lock = threading.Lock()

    def create_handle(self, worker_index: int) -> KeyedSumHandle:
        handle = KeyedSumHandle(self)
        self._handles.append(handle)
        return handle

    def create_table(self) -> KeyTable:
        return KeyTable(self.cell_count, self.is_float)

    def store_run(self, records: np.ndarray) -> None:
        splitters = key_table.find_splitters(records, self.width, self._splitter_mask)
        with self._lock:
            self._splitters.update(splitters)
            self._run_count = run_index = self._run_count + 1
        self._runs.add(run_index, (0, 0), records)

    def compute_total(self, on_poll: Callable[[], None]) -> KeyedStore[pa.RecordBatch]:
        """Collective."""
        communicator = self._storage.communicator
        while self._handles:
            self._handles.pop().flush()
        self.key_kinds = set().union(*communicator.allgather(self.key_kinds))
        if len(self.key_kinds) > 1:
            raise PluginError("A SumByKey got both integer and text keys. Convert one kind.")
        splitters = sorted(communicator.reduce(self._splitters, operator.or_))
        batches_per_range = self._count_batches_per_range(splitters)
        ranges = self._partition_runs(
            splitters[batches_per_range - 1 :: batches_per_range], on_poll
        )
        shuffle(ranges)
        total: KeyedStore[pa.RecordBatch] = KeyedStore(self._storage)
        row_count = AtomicCounter()

        def merge_range(range_index: int) -> None:
            table = self.create_table()
            for entry in ranges.pop_entries(range_index):
                table.merge(entry.block.load())
            batches = self._iter_batches(table.get_records(), is_first=range_index == 0)
            for index, batch in enumerate(batches, range_index * batches_per_range):
                if batch.num_rows:
                    total.add(index, (0, 0), batch)
                    row_count.add(batch.num_rows)

        run_for_each(ranges.keys(), merge_range, self._thread_count, on_poll)
        total.finalize(row_count.total)
        if not total.rows:
            total.schema = create_empty_schema(self.shape, self.is_float)
        return total

    def _count_batches_per_range(self, splitters: list[bytes]) -> int:
        worker_count = self._thread_count * self._storage.communicator.size
        range_count = max(_MIN_RANGE_COUNT, _RANGES_PER_THREAD * worker_count)
        key_bytes = sum(map(len, splitters)) // max(len(splitters), 1)
        # A key also has a header and slots, and ranges vary in size.
        batch_bytes = 2 * (self._splitter_mask + 1) * (48 + 8 * self.width + key_bytes)
        return max(min(len(splitters) // range_count, self.max_table_bytes // batch_bytes), 1)

    def _partition_runs(
        self, first_keys: list[bytes], on_poll: Callable[[], None]
    ) -> KeyedStore[np.ndarray]:
        """Return the records of all runs by range. `first_keys` begin the ranges after range 0."""
        bounds = KeyTable(0, is_float=False)
        offsets = np.cumsum([0, *map(len, first_keys)])
        text = np.frombuffer(b"".join(first_keys), np.uint8)
        bounds.add(offsets, text, np.empty((len(first_keys), 0), np.int64))
        ranges: KeyedStore[np.ndarray] = KeyedStore(self._storage)

        def partition_run(run_index: int) -> None:
            records = next(self._runs.pop_entries(run_index)).block.load()
            parts = key_table.partition_records(records, self.width, bounds.get_records())
            del records
            for range_index, part in enumerate(parts):
                if len(part):
                    ranges.add(range_index, (run_index, 0), part)

        run_for_each(self._runs.keys(), partition_run, self._thread_count, on_poll)
        return ranges

    def _iter_batches(self, records: np.ndarray, is_first: bool) -> Iterator[pa.RecordBatch]:
        """Yield the batches of one range. Only that before the first splitter can be empty."""
        offsets, text, words, is_splitter = key_table.sort_records(
            records, self.width, self._splitter_mask
        )
        starts = [0] * is_first + np.flatnonzero(is_splitter).tolist()
        for start, stop in pairwise([*starts, len(words)]):
            first_byte, end_byte = offsets[start], offsets[stop]
            key_bytes = text[first_byte:end_byte].copy()
            if "text" in self.key_kinds:
                keys = from_ragged(offsets[start : stop + 1] - first_byte, key_bytes)
            else:
                keys = to_arrow(key_bytes.view(">i8") ^ _SIGN_BIT)
            sums = words[start:stop].flatten()
            if self.is_float:
                wide_sums, sums = sums, np.empty((stop - start) * self.cell_count)
                cells.to_floats(wide_sums, sums)
            yield _create_batch(keys, sums, self.shape)


class KeyedSumHandle:
    """One thread's `into.<name>`."""

    def __init__(self, reduction: KeyedSumReduction) -> None:
        self._reduction, self._table = reduction, reduction.create_table()

    def add(self, keys: Any, values: Any = 1) -> None:
        """Add `values[i]` to the sums of `keys[i]`. `values` is broadcast."""
        if isinstance(keys, bytes) or (hasattr(values, "mask") and np.ma.is_masked(values)):
            raise TypeError("A SumByKey takes neither bytes as keys nor masked values.")
        reduction = self._reduction
        kind, offsets, text = _encode_keys(keys)
        key_count = len(offsets) - 1
        if not key_count:
            return
        reduction.key_kinds.add(kind)
        terms = convert_values(np.asarray(values), reduction.is_float)
        terms = np.broadcast_to(terms, (key_count, *reduction.shape))
        terms = terms.reshape(key_count, -1).view(np.int64)
        row_bytes = 8 * reduction.width + int(offsets[-1] - offsets[0]) // key_count
        block_rows = min(_MAX_BLOCK_ROWS, _MAX_BLOCK_BYTES // row_bytes or 1)
        for start in range(0, key_count, block_rows):
            stop = start + block_rows
            self._table.add(offsets[start : stop + 1], text, terms[start:stop])
            if self._table.nbytes > reduction.max_table_bytes:
                self.flush()

    def flush(self) -> None:
        """Store the table as a run, and start an empty one."""
        records, self._table = self._table.get_records(), self._reduction.create_table()
        if len(records):
            self._reduction.store_run(records)


def create_empty_schema(shape: tuple[int, ...], is_float: bool) -> pa.Schema:
    """Return the columns of a total without keys."""
    sums = np.zeros(0, float if is_float else np.int64)
    return _create_batch(to_arrow(np.zeros(0, np.int64)), sums, shape).schema


def _create_batch(keys: pa.Array, sums: np.ndarray, shape: tuple[int, ...]) -> pa.RecordBatch:
    values = to_arrow(sums)
    for length in reversed(shape):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return pa.RecordBatch.from_arrays([keys, values], ["key", "value"])


def _encode_keys(keys: Any) -> tuple[KeyKind, np.ndarray, np.ndarray]:
    """Return the kind of `keys`, and the offsets and bytes of strings that sort as they do."""
    if isinstance(keys, str | int | np.integer):
        keys = [keys]
    if isinstance(keys, np.ndarray) and keys.ndim != 1:
        raise ValueError(f"The keys of a SumByKey have one dimension, not the shape {keys.shape}.")
    if isinstance(keys, np.ndarray) and keys.dtype.kind in "OUT":
        keys = keys.tolist()
    if not isinstance(keys, np.ndarray):
        keys = _to_plain_arrow(keys)
        if keys.null_count:
            raise ValueError(f"{keys.null_count:,} keys are null. Drop those rows, or fill them.")
        if pa.types.is_string(keys.type) or pa.types.is_large_string(keys.type) or not len(keys):
            offsets, text = to_ragged(keys if len(keys) else from_objects([]))
            return "text", offsets.astype(np.int64, copy=False), text
        if not pa.types.is_integer(keys.type):
            raise TypeError(f"The keys of a SumByKey are integers or text, not {keys.type}.")
        keys = to_numpy(keys)
    if len(keys) and keys.dtype.kind not in "iu":
        raise TypeError(f"The keys of a SumByKey are integers or text, not {keys.dtype}.")
    ordered = (convert_values(keys, is_float=False) ^ _SIGN_BIT).astype(">i8")
    return "integer", np.arange(0, 8 * len(keys) + 1, 8), ordered.view(np.uint8)


def _to_plain_arrow(keys: Any) -> pa.Array:
    if isinstance(keys, pa.ChunkedArray):
        keys = keys.combine_chunks()
    elif not isinstance(keys, pa.Array):
        keys = from_objects(list(keys))
    if pa.types.is_dictionary(keys.type):
        keys = keys.dictionary_decode()
    return keys.cast(pa.large_string()) if pa.types.is_string_view(keys.type) else keys
