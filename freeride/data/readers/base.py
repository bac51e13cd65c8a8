"""The interface between a source with columns and the builders of chunks."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from freeride.data.inference.table_sample import TableSample
from freeride.passes import Work

#: The columns to read by index, each with the type to parse its text as. Typed sources ignore it.
type ColumnTypes = Mapping[int, pa.DataType]


@dataclass
class Batch:
    """The selected columns of one block, by index."""

    columns: dict[int, pa.Array]
    row_count: int
    #: Returns the file and line of a row index, for an error message.
    locate_row: Callable[[int], str]


class BatchReader(TableSample):
    """Reads a source in batches. Its attributes are the same on every rank."""

    #: Whether a block that does not fit in the cache is read again instead of spilled.
    can_reread = True
    #: Whether the source is already in memory.
    is_in_memory = False
    #: The item label of each column in the layout `onehot`, if that is not its name.
    item_labels: pa.Array | None = None
    #: Callers may set these two before `open_batches`. A mark of None is inferred for each block.
    decimal_mark: str | None = "."
    max_block_rows = 1 << 40

    @abstractmethod
    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        """Return this rank's blocks, with the columns in `column_types`. Collective."""
