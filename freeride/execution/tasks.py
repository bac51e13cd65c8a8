"""Distributes a list of tasks over the ranks."""

from collections.abc import Container, Iterator
from itertools import groupby

import numpy as np

from freeride.comm import Communicator
from freeride.errors import PluginError
from freeride.passes import Piece, Task, Tasks, Work
from freeride.storage.keyed_store import normalize_key
from freeride.storage.shuffle import assign_ranks, order_by_descending_cost


class TaskWork(Work[Task]):
    """This rank's share of `tasks`. With `tasks.beside`, the constructor is collective."""

    def __init__(self, tasks: Tasks, communicator: Communicator) -> None:
        #: On all ranks.
        self.task_count = count = len(tasks.values)
        costs = np.ones(count) if tasks.costs is None else tasks.costs
        if len(costs) != count or (tasks.beside is not None and len(tasks.keys) != count):
            raise PluginError(f"Tasks has {count} values, so it needs as many costs and keys.")
        self._tasks = tasks
        owners = assign_ranks(costs, communicator.size)
        if tasks.beside is not None:
            keys_by_rank = communicator.allgather(tasks.beside.keys())
            key_owners = {key: rank for rank, keys in enumerate(keys_by_rank) for key in keys}
            owners = [
                key_owners.get(key, owner) for key, owner in zip(tasks.keys, owners, strict=True)
            ]
            self.reads = tasks.beside.reads
        self._local_indexes = [
            index for index in order_by_descending_cost(costs) if owners[index] == communicator.rank
        ]
        if self.reads:
            self._local_indexes.sort(key=tasks.keys.__getitem__)
        self.share = len(self._local_indexes)

    def keys(self) -> list[int]:
        return self._local_indexes

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Task]]:
        values, beside, keys = self._tasks.values, self._tasks.beside, self._tasks.keys
        indexes = [i for i in self._local_indexes if selected_keys is None or i in selected_keys]
        if beside is None:
            yield from (Piece.from_chunk(i, Task(i, values[i])) for i in indexes)
            return
        for key, group in groupby(indexes, keys.__getitem__):
            parts = beside.parts(normalize_key(key), self._tasks.most_loaded)
            yield from (Piece.from_chunk(i, Task(i, values[i], parts)) for i in group)
            del parts
