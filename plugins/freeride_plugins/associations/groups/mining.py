"""Runs a miner on each group.

Small groups are mined in one pass, each on a single thread. A group that is large, or that exceeds
that thread's share of the memory, is then mined by all threads and ranks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride import Data, Kept, Steps, TableResult
from freeride.buffers import from_objects, take, to_numpy
from freeride.wording import counted, visible
from freeride_plugins.associations.groups.partition import partition_baskets
from freeride_plugins.associations.groups.result import GroupedResult
from freeride_plugins.associations.groups.small_groups import (
    GroupSummary,
    Miner,
    check_total_results,
    mine_small_groups,
)
from freeride_plugins.associations.itemset_array import choose_code_type, recode_lists
from freeride_plugins.associations.options import MiningOptions

_MAX_NOTES = 3


def mine_groups(data: Data, mine: Miner, options: MiningOptions) -> Steps[TableResult]:
    assert data.keys is not None
    column = data.keys.names[-1]
    if options.target == "rules" and options.min_confidence is None:
        data.note(f"The rules have a confidence of at least {options.confidence}, the default.")
        options = replace(options, min_confidence=options.confidence)
    partition = yield from partition_baskets(data)
    total = yield from mine_small_groups(data, partition, mine, options)
    summaries = {summary.group: summary for summary in total.summaries}
    is_used, large_groups = total.is_used > 0, {}
    row_count = sum(summary.row_count for summary in total.summaries)
    for group in range(len(partition.values)):
        if group not in summaries:
            context: Any = _NoteCollector(data)
            group_data = replace(partition.select_group(data, group), context=context)
            result = yield from mine(options, group_data)
            summaries[group] = GroupSummary.from_result(group, result, context.notes)
            row_count += summaries[group].row_count
            if not options.count_only and len(result):
                item_of = to_numpy(pc.index_in(result.labels, data.items))
                is_used[item_of] = True
                large_groups[group] = data.keep(result.read_coded_batches()), item_of
        check_total_results(options, row_count)

    ordered = [summaries[group] for group in range(len(summaries))]
    _report_notes(data, column, partition.values, ordered)
    counts = [summary.row_count for summary in ordered]
    if options.count_only:
        is_huge = max(counts, default=0) >= 1 << 63
        count_column = from_objects(list(map(str, counts)) if is_huge else counts)
        return GroupedResult.from_counts(column, partition.values, count_column)
    if 0 in counts:
        data.note(
            f"There are no results in {counts.count(0):,} of {counted(len(counts), 'group')}."
        )
    labels = take(data.items, np.flatnonzero(is_used))
    code_of = (np.cumsum(is_used) - 1).astype(choose_code_type(len(labels)))
    entries = [
        {"value": str(value), "rows": summary.row_count, "metadata": summary.metadata}
        for value, summary in zip(partition.values.to_pylist(), ordered, strict=True)
    ]
    return GroupedResult.from_groups(
        partition.values,
        labels,
        {"target": options.target, "group_by": column, "groups": entries},
        lambda: _merge_batches(ordered, total.rows, large_groups, code_of),
        [total.rows, *(kept for kept, _ in large_groups.values())],
    )


def _merge_batches(
    summaries: Sequence[GroupSummary],
    small_rows: Kept,
    large_groups: dict[int, tuple[Kept, np.ndarray]],
    code_of: np.ndarray,
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each group with its batches, in which the data's item i has the code `code_of[i]`."""
    small_batches = iter(small_rows)
    for summary in summaries:
        if summary.group in large_groups:
            batches, item_of = large_groups[summary.group]
            codes = code_of[item_of]
            yield from ((summary.group, recode_lists(batch, codes)) for batch in batches)
        elif summary.row_count:
            yield summary.group, recode_lists(next(small_batches), code_of)


def _report_notes(data: Data, column: str, values: pa.Array, summaries: list[GroupSummary]) -> None:
    """Give a note of all groups once, and the first few others with their group."""
    first_notes = summaries[0].notes if summaries else []
    common = [note for note in first_notes if all(note in each.notes for each in summaries)]
    others = [(each.group, note) for each in summaries for note in each.notes if note not in common]
    specific = (
        f"{visible(f'{column} {values[group]}')}: {note}" for group, note in others[:_MAX_NOTES]
    )
    for note in chain(common, specific):
        data.note(note)
    if len(others) > _MAX_NOTES:
        data.note(f"... and {len(others) - _MAX_NOTES:,} more notes on single groups.")


class _NoteCollector:
    """The context of `data`, except that it holds back the notes."""

    def __init__(self, data: Data) -> None:
        self._context = data.context
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
