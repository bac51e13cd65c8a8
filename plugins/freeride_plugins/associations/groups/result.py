"""The itemsets or rules of all groups."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import pyarrow as pa
lazy import pandas as pd

from freeride import Kept, TableResult, UsageError
from freeride.errors import suggestion
from freeride.formats.batches import BatchSource
from freeride.wording import counted, visible
from freeride_plugins.associations.inputs.keys import prepend_keys
from freeride_plugins.associations.inputs.stored import get_input_metadata
from freeride_plugins.associations.itemsets import Itemsets
from freeride_plugins.associations.mined_table import MinedTable
from freeride_plugins.associations.rules.result import Rules
lazy from freeride_plugins.associations.io import frames, saved


class GroupedResult(TableResult):
    """The column of `group_by`, then those of `Itemsets` or `Rules`, one group after another.

    `result[value]` is the `Itemsets` or `Rules` of one group.
    """

    # A .dat file has no column for the group.
    formats = tuple(suffix for suffix in TableResult.formats if suffix != ".dat")
    minor_columns = Rules.minor_columns

    def __init__(
        self,
        records: Any,
        metadata: Mapping[str, Any],
        schema: pa.Schema | None = None,
        kept_records: Sequence[Kept] = (),
    ) -> None:
        super().__init__(records, metadata, schema)
        # The driver finds the records here and collects them from all ranks.
        self._kept_records = list(kept_records)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept_records": []}

    @classmethod
    def from_groups(
        cls,
        values: pa.Array,
        labels: pa.Array,
        metadata: Mapping[str, Any],
        read_batches: Callable[[], Iterable[tuple[int, pa.RecordBatch]]],
        kept_records: Sequence[Kept],
    ) -> Self:
        """`read_batches` yields the index of a group with each batch of its codes of `labels`."""
        table_type, entries = _get_table_type(metadata["target"]), metadata["groups"]
        metadatas = [entry["metadata"] for entry in entries] or [{"baskets": 0, "measures": []}]
        tables = [table_type(BatchSource(tuple, 0), labels, each) for each in metadatas]
        schema = next(tables[0].batches()).schema
        schema = prepend_keys([pa.field(metadata["group_by"], values.type)], schema, "group")

        def decode(group: int, batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [
                pa.repeat(values[group], len(batch)),
                *tables[group].decode_batch(batch).columns,
            ]
            return pa.RecordBatch.from_arrays(columns, schema.names)

        row_count = sum(entry["rows"] for entry in entries)
        rows = BatchSource(lambda: (decode(*pair) for pair in read_batches()), row_count)
        return cls(rows, metadata, schema, kept_records)

    @staticmethod
    def from_counts(column: str, values: pa.Array, counts: pa.Array) -> TableResult:
        """Return the result of `count_only`: the number of results of each group."""
        schema = pa.schema([("count", counts.type)])
        schema = prepend_keys([pa.field(column, values.type)], schema, "group")
        return TableResult(pa.table([values, counts], schema=schema), {"group_by": column})

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Any:
        if "groups" not in metadata:
            return TableResult(records, metadata)
        saved.validate_groups(metadata, _get_table_type(metadata["target"]), records.rows)
        return cls(records, metadata)

    @property
    def groups(self) -> list[str]:
        """The text of each group's value, in the order of the rows. A group may have no rows."""
        return [entry["value"] for entry in self.metadata["groups"]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __getitem__(self, value: Any) -> MinedTable:
        """Load the rows of the group `value` into memory, as the result of mining it alone."""
        groups, entries = self.groups, self.metadata["groups"]
        if str(value) not in groups:
            hint = suggestion(str(value), groups)
            raise UsageError(visible(f"There is no group {value!r}.{hint}"))
        index = groups.index(str(value))
        start = sum(entry["rows"] for entry in entries[:index])
        stop, parts = start + entries[index]["rows"], []
        for batch in self.batches():
            parts.append(batch.slice(max(start, 0), stop - max(start, 0)))
            start, stop = start - len(batch), stop - len(batch)
            if stop <= 0:
                break
            parts = [part for part in parts if len(part)]
        metadata = entries[index]["metadata"] | get_input_metadata(self.metadata)
        rows = saved.TableRows(pa.Table.from_batches(parts))
        result = _get_table_type(self.metadata["target"]).restore(rows, metadata)
        result.plugin, result.options = self.plugin, self.options
        return result

    def to_pandas(self) -> pd.DataFrame:
        return frames.to_frame_with_frozen_lists(self.to_arrow())

    def headline(self) -> str:
        target = self.metadata["target"]
        noun = "rule" if target == "rules" else f"{target} itemset"
        return f"{counted(len(self), noun)} in {counted(len(self.groups), 'group')}"

    def predictor(self) -> NoReturn:
        raise UsageError(
            "A result of --group-by applies one group at a time: in Python, select it as "
            "result[value], and use or save that."
        )

    evaluator = predictor


def _get_table_type(target: str) -> type[MinedTable]:
    return Rules if target == "rules" else Itemsets
