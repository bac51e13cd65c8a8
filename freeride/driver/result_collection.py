"""Gathers the parts of a result that are on other ranks or in a checkpoint."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass

from freeride.passes import Totals
from freeride.results import Result
from freeride.storage.keyed_store import KeyedStore


def collect_stores(result: object, to_all_ranks: bool) -> None:
    """Make `result` complete on every rank, or only on rank 0."""
    for store in find_instances(result, KeyedStore):
        store.collect(to_all_ranks)


def detach_stores(result: object) -> None:
    """Let `result` outlive the checkpoint that parts of it were replayed from."""
    for store in find_instances(result, KeyedStore):
        store.copy_external_values()


def find_instances[T](result: object, cls: type[T]) -> Iterator[T]:
    """Yield the instances of `cls` at any depth of `result`, in the same order on all ranks."""
    pending, visited_ids = [result], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float) or id(value) in visited_ids:
            continue
        visited_ids.add(id(value))
        if isinstance(value, cls):
            yield value
        elif isinstance(value, Mapping):
            pending += value.values()
        elif isinstance(value, tuple | list):
            pending += value
        elif value is result or is_dataclass(type(value)) or isinstance(value, Result | Totals):
            pending += _get_attribute_values(value)


def _get_attribute_values(value: object) -> list[object]:
    if hasattr(value, "__dict__"):
        return list(vars(value).values())
    return [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
