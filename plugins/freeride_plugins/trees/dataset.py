"""The training input with its bins, which any number of trees can be grown from.

Nothing here is written to disk: cached values that do not fit are computed again.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from freeride import (
    Collect,
    Data,
    Group,
    Groups,
    Into,
    Kept,
    Pass,
    Steps,
    Sum,
    Table,
    Work,
    Zip,
    hookimpl,
)
from freeride_plugins.trees.binning import BinMapper, BinningStrategy
from freeride_plugins.trees.kernels.binning import BinEncoder
from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.kernels.row_buffer import RowBuffer, extract_rows, wrap_block
from freeride_plugins.trees.targets import TargetEncoder

_SAMPLE_ROWS_PER_BIN = 12
_MAX_SAMPLE_VALUES = 2_000_000


@dataclass(frozen=True)
class InputRows:
    """The training rows in the input's chunks, zipped with cached bins and row partitions."""

    work: Work
    holdout: float
    targets: TargetEncoder
    #: Set if `work` includes cached bins.
    encoder: BinEncoder | None = None
    has_partitions: bool = False

    def open_chunk(self, chunk: tuple[Any, ...]) -> RowPartition:
        columns = ColumnSet(chunk[0], self.targets.encode(chunk[0]))
        if self.encoder is not None and chunk[1] is not None:
            self.encoder.attach_bins(columns, chunk[1])
        compressed = chunk[-1] if self.has_partitions else None
        return RowPartition(columns, self.holdout, compressed=compressed)


@dataclass(frozen=True)
class BufferedRows:
    """Rows that a pass has copied out of the chunks: the first part of each group of `work`."""

    work: Kept

    def open_chunk(self, chunk: Group) -> RowPartition:
        return RowPartition(wrap_block(chunk.parts[0]))


@dataclass(eq=False)
class BinnedDataset:
    data: Data
    holdout: float
    targets: TargetEncoder
    #: The statistics of all training rows.
    total: np.ndarray
    strategy: BinningStrategy
    bin_count: int
    #: Row blocks of the number and date columns, from which `bin_mapper` is built.
    value_sample: list[Any]
    #: The bin indexes of each chunk, once a pass over all training rows has computed them.
    cached_bins: Kept | None = None

    @cached_property
    def bin_mapper(self) -> BinMapper:
        """Built on first use, since a small input is grown in memory without bins."""
        sample, self.value_sample = RowBuffer(self.value_sample), []
        edges, sample_column = list[np.ndarray | None](), 0
        for column in self.data.columns:
            if column.kind != "category":
                keys, sample_column = np.sort(sample.get_keys(sample_column)), sample_column + 1
            elif column.ordered:
                keys = np.arange(len(column.categories or ()), dtype=np.uint64)
            else:
                edges.append(None)
                continue
            edges.append(self.strategy(keys, column.dtype, self.bin_count))
        return BinMapper(self.data.columns, edges)

    @cached_property
    def encoder(self) -> BinEncoder:
        return BinEncoder(self.bin_mapper)

    def get_rows(self, partitions: Kept | None = None) -> InputRows:
        """Return the training rows, starting at the nodes that `partitions` has for them."""
        cached = [kept for kept in (self.cached_bins, partitions) if kept is not None]
        encoder = None if self.cached_bins is None else self.encoder
        return InputRows(
            Zip(self.data, *cached), self.holdout, self.targets, encoder, partitions is not None
        )

    def sample_rows(self, fraction: float) -> InputRows:
        return InputRows(Zip(self.data.sample(fraction)), self.holdout, self.targets)

    def resample(self, bootstrap_seed: int | None) -> Self:
        """Return a bootstrap sample with the same bins. The caller must set its `total`."""
        sample = copy(self)
        sample.bin_mapper, sample.encoder = self.bin_mapper, self.encoder
        sample.targets = replace(self.targets, bootstrap_seed=bootstrap_seed)
        return sample


def scan_dataset(
    data: Data,
    holdout: float,
    targets: TargetEncoder,
    strategy: BinningStrategy,
    bin_count: int,
    row_sample_step: int | None = None,
) -> Steps[tuple[BinnedDataset, BufferedRows | None]]:
    """Run the first pass. With `row_sample_step`, also return one whole row in every so many."""
    columns = [index for index, column in enumerate(data.columns) if column.kind != "category"]
    sample_size = min(
        _SAMPLE_ROWS_PER_BIN * max(bin_count, 100), _MAX_SAMPLE_VALUES / (len(columns) or 1)
    )
    value_step = max(data.rows / sample_size, 1)
    reducer = ScanDataset(holdout, targets, columns, value_step, row_sample_step)
    into: dict[str, object] = {"classes": Sum(targets.cell_width), "values": Collect()}
    if row_sample_step:
        into["row_sample"] = Groups(in_memory=True)
    total = yield Pass(reducer, into, title="count classes", brief=True)
    dataset = BinnedDataset(
        data, holdout, targets, total.classes, strategy, bin_count, total.values
    )
    return dataset, BufferedRows(total.row_sample) if row_sample_step else None


@dataclass
class ScanDataset:
    """Sums the statistics of the training rows, and takes the samples of `scan_dataset`."""

    holdout: float
    targets: TargetEncoder
    value_columns: list[int]
    value_step: float
    row_step: int | None

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        labels = self.targets.encode(chunk)
        rows = RowPartition(ColumnSet(chunk, labels, self.value_columns), self.holdout)
        into.classes.add(..., rows.sum_statistics(self.targets.kind, self.targets.cell_width))
        into.values.add(extract_rows(rows.sample_evenly(self.value_step, chunk.index)))
        if self.row_step:
            rows = RowPartition(ColumnSet(chunk, labels), self.holdout)
            sample = rows.sample_evenly(self.row_step, chunk.index)
            into.row_sample.add(chunk.index, extract_rows(sample))
