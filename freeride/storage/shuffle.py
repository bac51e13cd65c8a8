"""The exchange by key, which moves all values of a key to one rank."""

import heapq
import operator
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain

import numpy as np

from freeride.passes import Costs, KeyCosts
from freeride.storage.keyed_store import Entry, Item, KeyedStore, sort_keys


def assign_ranks(costs: Costs, rank_count: int) -> list[int]:
    """Return a rank for each cost: in descending order, each goes to the least loaded rank."""
    owners = [0] * len(costs)
    if rank_count > 1:
        loads = [(0.0, 0, rank) for rank in range(rank_count)]
        for index in order_by_descending_cost(costs):
            load, count, rank = loads[0]
            owners[index] = rank
            heapq.heapreplace(loads, (load + float(costs[index]), count + 1, rank))
    return owners


def order_by_descending_cost(costs: Costs) -> list[int]:
    return np.argsort(-np.asarray(costs, float), kind="stable").tolist()


def assign_key_owners(
    sizes: Mapping[int, int], costs: KeyCosts | None, rank_count: int
) -> dict[int, int]:
    """Return a rank for each key of `sizes`, balanced by `costs[key]` or else by its size."""
    keys = sort_keys(sizes)
    weights = [sizes[key] if costs is None else costs[key] for key in keys]
    return dict(zip(keys, assign_ranks(weights, rank_count), strict=True))


def assign_key_ranges(sizes: Mapping[int, int], rank_count: int) -> dict[int, int]:
    """Return a rank for each key of `sizes`, such that each rank has consecutive keys."""
    keys, total_size = sort_keys(sizes), max(sum(sizes.values()), 1)
    starts = accumulate((sizes[key] for key in keys), initial=0)
    return {
        key: min(start * rank_count // total_size, rank_count - 1)
        for key, start in zip(keys, starts, strict=False)
    }


def shuffle(store: KeyedStore, costs: KeyCosts | None = None, keeps_order: bool = False) -> None:
    """Move each value to the owner of its key, in rounds small enough for the budget.

    With `keeps_order`, the keys of each rank precede those of the next.
    """
    communicator = store.context.communicator
    if communicator.size == 1:
        return
    local_sizes = store.get_sizes()
    sizes = communicator.reduce(Counter(local_sizes), operator.add)
    if keeps_order:
        owners = assign_key_ranges(sizes, communicator.size)
    else:
        owners = assign_key_owners(sizes, costs, communicator.size)
    outgoing_keys: dict[int, list[int]] = {}
    for key in local_sizes:
        if owners[key] != communicator.rank:
            outgoing_keys.setdefault(owners[key], []).append(key)
    queues = {
        rank: chain.from_iterable(map(store.pop_entries, keys))
        for rank, keys in outgoing_keys.items()
    }
    max_bytes = store.context.max_message_bytes // (communicator.size - 1)
    while True:
        outgoing = {
            rank: items
            for rank, queue in queues.items()
            if (items := _take_items(queue, max_bytes))
        }
        message_count = np.array([len(outgoing)])
        communicator.allreduce(message_count, "max")
        if not message_count[0]:
            return
        for item in chain.from_iterable(communicator.exchange(outgoing).values()):
            store.add(*item)


def _take_items[T](queue: Iterator[Entry[T]], max_bytes: int) -> list[Item[T]]:
    """Load entries from `queue` until they reach `max_bytes`."""
    items = []
    for entry in queue:
        items.append(entry.load_item())
        max_bytes -= entry.block.nbytes
        if max_bytes <= 0:
            break
    return items
