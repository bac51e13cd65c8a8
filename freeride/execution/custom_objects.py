"""Custom reduction objects: a copy for each thread, merged by the plugin's hooks.

An ordered object has a copy for each piece instead, and those merge in a fixed order.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import reduce
from typing import Any

import numpy as np

from freeride.errors import PluginError
from freeride.execution.hook_calls import find_hook, require_hook, wrap_hook_error
from freeride.execution.merge_tree import MergeTree
from freeride.passes import Kept
from freeride.serialization import estimate_size, get_field_values
from freeride.storage.block_cache import StorageContext, StorageLevel
from freeride.storage.keyed_store import KeyedStore, normalize_key
from freeride.storage.shuffle import shuffle

# Copying and merging a larger object for each chunk could cost more than reducing the chunk.
_MAX_ORDERED_BYTES = 1 << 16


class ObjectReduction[T = Any]:
    def __init__(self, name: str, initial: T, reducer: object, storage: StorageContext) -> None:
        self._initial, self._reducer, self._storage = initial, reducer, storage
        self._merge = require_hook(reducer, "merge", f"the custom object {name!r}")
        #: By the worker's index.
        self.copies: dict[int, T] = {}
        self.nbytes = 0

    def create_handle(self, worker_index: int) -> T:
        self.copies[worker_index] = copy.deepcopy(self._initial)
        return self.copies[worker_index]

    def merge_copies(self) -> T:
        """Remove this rank's copies, and return them merged."""
        copies = [self.copies.pop(index) for index in sorted(self.copies)]
        return reduce(self.merge, copies or [copy.deepcopy(self._initial)])

    def compute_total(self) -> T | Kept:
        local = self.merge_copies()
        self.nbytes = estimate_size(local)
        global_reduce = find_hook(self._reducer, "global_reduce")
        if global_reduce is None:
            return self._storage.communicator.reduce(local, self.merge)
        return self._call_hook(global_reduce, "global_reduce", local, _PluginPeers(self._storage))

    def merge(self, left: T, right: T) -> T:
        if left is None or right is None:
            return right if left is None else left
        return self._call_hook(self._merge, "merge", left, right)

    def _call_hook(self, hook: Callable[..., T], name: str, *arguments: object) -> T:
        try:
            total = hook(*arguments)
        except BaseException as error:
            raise wrap_hook_error(error, self._reducer, name)  # noqa: B904
        if total is None and arguments[0] is not None:
            raise PluginError(f"{type(self._reducer).__name__}.{name} must return the total.")
        return total


class OrderedObjectReduction[T = Any](ObjectReduction[T]):
    def __init__(self, name: str, initial: T, reducer: object, storage: StorageContext) -> None:
        super().__init__(name, initial, reducer, storage)
        self._tree = MergeTree(self.merge)

    def finish_piece(self, worker_index: int, piece_key: int) -> T:
        """Take the worker's copy as the value of that piece, and return a new copy."""
        self._tree.add(piece_key, self.copies[worker_index])
        return self.create_handle(worker_index)

    def merge_copies(self) -> T:
        nodes = self._tree.nodes
        return self._tree.compute_root(nodes) if nodes else copy.deepcopy(self._initial)

    def compute_total(self) -> T | Kept:
        if find_hook(self._reducer, "global_reduce") is not None:
            return super().compute_total()
        tree = self._tree
        tree.nodes = self._storage.communicator.reduce(tree.nodes, tree.merge_nodes)
        total = self.merge_copies()
        self.nbytes = estimate_size(total)
        return total


def is_ordered_by_default(initial: object) -> bool:
    """Return whether `initial` is small and has floats, whose rounding depends on the order."""
    has_floats = next(iter_floats(initial), None) is not None
    return has_floats and estimate_size(initial) <= _MAX_ORDERED_BYTES


def iter_floats(value: object) -> Iterator[Any]:
    """Yield the floats and the non-empty float arrays at any depth of `value`."""
    is_float_array = isinstance(value, np.ndarray) and value.dtype.kind in "fc" and value.size
    if is_float_array or isinstance(value, float | np.inexact):
        yield value
    elif isinstance(value, dict):
        yield from iter_floats(list(value.values()))
    elif is_dataclass(type(value)):
        yield from iter_floats(get_field_values(value))
    elif isinstance(value, list | tuple):
        for member in value:
            yield from iter_floats(member)


class _PluginPeers:
    """The `Peers` of `global_reduce`: the public part of the communicator, and `partition`."""

    def __init__(self, storage: StorageContext) -> None:
        self._storage = storage
        communicator = storage.communicator
        self.rank, self.size = communicator.rank, communicator.size
        self.broadcast, self.allgather = communicator.broadcast, communicator.allgather
        self.reduce, self.allreduce = communicator.reduce, communicator.allreduce

    def partition[T](self, values: Mapping[int, T], in_memory: bool = False) -> Kept[T]:
        level = StorageLevel.PINNED if in_memory else StorageLevel.MEMORY_AND_DISK
        store: KeyedStore[T] = KeyedStore(self._storage, level)
        for key, value in values.items():
            store.add(normalize_key(key), (self.rank, 0), value)
        shuffle(store)
        store.finalize(len(values))
        return store
