"""Collects what reading trimmed, merged, skipped or dropped, for the note and the warnings.

A template is a remark with `{}` for a count, before a noun in the notation of `wording.counted`.
"""

from collections import Counter
from collections.abc import Callable
from itertools import chain

from freeride.chunks import Column
from freeride.data.messages import format_list
from freeride.data.partitioning import RankPartitioner
from freeride.dataset import Data, InputKind
from freeride.wording import counted

DUPLICATE_ITEMS = "merged {} repeated item"
BLANK_ROWS = "skipped {} empty row"


class Diagnostics:
    """All ranks must add the same remarks, warnings and global counts."""

    def __init__(self) -> None:
        #: Clauses of the note that describes the input.
        self.remarks: list[str] = []
        #: Sentences about dropped or unseen data.
        self.warnings: list[str] = []
        #: False after the scan, so that a block that is read again does not count twice.
        self.is_counting = True
        self._global_counts: Counter[str] = Counter()
        self._local_counts: list[tuple[str, int]] = []

    def add_remark(self, text: str) -> None:
        self.remarks.append(text)

    def add_counted_remark(self, template: str, count: int) -> None:
        """Add `template` as a remark, unless `count` is 0."""
        if count:
            verb, _, noun = template.partition("{} ")
            self.add_remark(verb + counted(count, noun))

    def add_warning(self, text: str) -> None:
        self.warnings.append(text)

    def add_global_count(self, template: str, count: int) -> None:
        """Add a `count` that already covers all ranks."""
        self._global_counts[template] += count

    def add_local_count(self, template: str, count: int) -> None:
        """Add the `count` of one block. Thread-safe."""
        if count and self.is_counting:
            self._local_counts.append((template, count))

    def get_global_count(self, template: str) -> int:
        """After `allreduce_counts`, the result includes the local counts of all ranks."""
        return self._global_counts[template]

    def get_local_count(self, template: str) -> int:
        return sum(count for key, count in self._local_counts if key == template)

    def create_rollback(self) -> Callable[[], None]:
        """Return a function that discards all later additions, and all local counts."""
        state = self.remarks.copy(), self.warnings.copy(), self._global_counts.copy()

        def restore() -> None:
            self.remarks, self.warnings, self._global_counts = state
            self._local_counts = []

        return restore

    def allreduce_counts(self, partitioner: RankPartitioner) -> None:
        """Stop counting, and add a remark for the total of each template."""
        self.is_counting = False
        parts = partitioner.allgather(self._local_counts, "diagnostic counts")
        for template, count in sorted(chain.from_iterable(parts)):
            self._global_counts[template] += count
        for template, count in self._global_counts.items():
            self.add_counted_remark(template, count)

    def describe_input(self, data: Data, kind: InputKind) -> str:
        """Return the note that says what `data` holds, followed by the remarks."""
        return "; ".join([_describe_content(data, kind), *self.remarks]) + "."


def _describe_content(data: Data, kind: InputKind) -> str:
    if data.items is not None:
        noun = kind.removesuffix("s")
        return f"Read {counted(data.rows, noun)} of {counted(len(data.items), 'item')}"
    if kind == "sparse":
        columns = counted(len(data.columns), "sparse column")
    else:
        columns = _describe_columns(data.columns)
    text = f"Read {counted(data.rows, 'row')} with {columns}"
    if data.label is not None and data.label.kind == "number":
        text += f" and the numeric label {data.label.name!r}"
    elif data.label is not None:
        classes = counted(len(data.label.categories or ()), "value")
        text += f" and the label {data.label.name!r} ({classes})"
    return text


def _describe_columns(columns: tuple[Column, ...]) -> str:
    groups = []
    for column_kind, adjective in (
        ("number", "numeric"),
        ("date", "date"),
        ("category", "categorical"),
    ):
        if names := [column.name for column in columns if column.kind == column_kind]:
            groups.append(f"{counted(len(names), f'{adjective} column')} ({format_list(names)})")
    return ", ".join(groups) or "no other columns"
