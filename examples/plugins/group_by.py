from dataclasses import dataclass

from freeride import Pass, Shared, SumByKey, TableResult, UsageError, hookimpl


@dataclass
class GroupBy:
    """Sums a numeric column, which --columns selects, for each value of the column --label."""

    label: str

    @hookimpl
    def iterate(self, data):
        if len(data.columns) != 1:
            raise UsageError("Select the one column to sum with --columns.")
        into = {"sums": SumByKey(dtype=float), "keys": Shared(data.label.categories)}
        return TableResult((yield Pass(self, into)).sums)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.sums.add(into.keys.take(chunk.labels), chunk.values[:, 0])
