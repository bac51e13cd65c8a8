"""Decides whether today's code can use a logged pass.

Class and module names are only hints: a class that was renamed or moved is recognized by what it
holds. Nothing is imported.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Self

import freeride
from freeride.execution.pass_reduction import describe_spec
from freeride.execution.tasks import TaskWork
from freeride.passes import Pass, Shared, Work
from freeride.serialization import DataclassSchema, can_decode, find_dataclass, register_dataclass


@dataclass(frozen=True)
class PassSignature:
    """What identifies a pass, apart from its index."""

    #: What `describe_spec` returns for each reduction object.
    objects: dict[str, str]
    task_count: int | None
    reducer_name: str
    title: str = ""
    version: int = 0
    #: None in format version 1.
    freeride_version: str | None = None

    @classmethod
    def from_pass(cls, step: Pass, work: Work) -> Self:
        specs = {name: spec for name, spec in step.into.items() if not isinstance(spec, Shared)}
        return cls(
            {name: describe_spec(spec) for name, spec in specs.items()},
            work.task_count if isinstance(work, TaskWork) else None,
            type(step.reducer).__name__,
            step.title,
            step.version,
            freeride.__version__,
        )

    def __str__(self) -> str:
        objects = ", ".join(f"{name}={kind}" for name, kind in self.objects.items())
        title = f" ({self.title})" if self.title else ""
        tasks = "" if self.task_count is None else f" over {self.task_count} tasks"
        return f"{self.reducer_name}{title} into {objects}{tasks}"

    def is_same_code(self, logged: Self) -> bool:
        """Return whether no declared version separates this pass from the `logged` one."""
        return (self.freeride_version, self.version) == (logged.freeride_version, logged.version)

    def is_same_pass(self, logged: Self, packages: Container[str]) -> bool:
        """Return whether the `logged` pass computed the totals that this one would."""
        comparable = replace(
            logged, reducer_name=self.reducer_name, freeride_version=self.freeride_version
        )
        if comparable != self:
            return False
        # Another reducer name is a rename, unless a reducer of the logged name still exists.
        return logged.reducer_name == self.reducer_name or not any(
            cls.__name__ == logged.reducer_name and hasattr(cls, "local_reduce")
            for cls in _iter_loaded_classes(packages)
        )


def resolve_dataclass(schema: DataclassSchema, packages: Container[str]) -> bool:
    """Return whether values of `schema` can be unpacked.

    If no class has its name, the only class in `packages` that has its fields is registered.
    """
    if find_dataclass(schema) is not None:
        return True
    candidates = {cls for cls in _iter_loaded_classes(packages) if can_decode(schema, cls)}
    if len(candidates) != 1:
        return False
    register_dataclass(schema, candidates.pop())
    return True


def _iter_loaded_classes(packages: Container[str], base: type = object) -> Iterator[type]:
    """Yield the subclasses of `base` that the top-level `packages` define."""
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        if str(getattr(cls, "__module__", "")).partition(".")[0] in packages:
            yield cls
        yield from _iter_loaded_classes(packages, cls)
