"""The base class of `Itemsets` and `Rules`, which connects them to the formats in `io`."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar, Self

lazy import pandas as pd

import freeride
from freeride import TableResult, UsageError
from freeride.formats import whole_file
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.options import to_item_tuple
lazy from freeride.report import Report
lazy from freeride_plugins.associations.evaluation import Evaluator
lazy from freeride_plugins.associations.io import frames, pmml, reports, saved


class MinedTable(CodedTable):
    formats: ClassVar = (*TableResult.formats, ".pmml")

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        saved.validate_metadata(metadata, cls)
        rows = saved.SavedRows(records, cls, metadata)
        return cls(rows, rows.labels, metadata)

    def to_pandas(self) -> pd.DataFrame:
        return frames.to_data_frame(self)

    def select(self, frame: Any) -> Self:
        """Return the rows of `frame`, a filtered or reordered copy of this result, as a result.

        `frame` is a pandas or polars frame or an Arrow table. Only its items and counts are read.
        """
        rows = saved.read_frame(frame, self)
        filters = [*self.metadata.get("filters", ()), "selected rows"]
        result = self._with_rows(rows, complete=False, filters=filters)
        result.labels = rows.labels
        result.metadata.pop("sorted_by", None)
        return result

    def evaluator(self) -> Evaluator:
        return Evaluator(self)

    def evaluate(self, data: Any, **options: Any) -> Self:
        """Return the same rows with their counts and measures in the baskets `data`.

        `options` are `weight`, input and run options, and for rules `n` and `by`.
        """
        return freeride.run(self.evaluator(), data, **options)

    def find_baskets(self, items: Any, data: Any, /, **options: Any) -> TableResult:
        """List the baskets of `data` that contain all `items`: their keys, if any, and `row`."""
        items = to_item_tuple(items)
        if not items:
            raise UsageError("find_baskets needs at least one item.")
        return freeride.run(Evaluator(self, baskets_with=items), data, **options)

    def to_pmml(self) -> str:
        """Return a PMML 4.4 `AssociationModel`."""
        return "".join(pmml.generate_lines(self._drop_zero_counts()))

    def save(self, path: str | Path) -> None:
        if Path(path).suffix.lower() == ".pmml":
            with whole_file(path) as stream:
                stream.writelines(map(str.encode, pmml.generate_lines(self._drop_zero_counts())))
        else:
            super().save(path)

    def report_contents(self) -> Report:
        return reports.build_report(self._drop_zero_counts())

    def _drop_zero_counts(self) -> Self:
        """Omit the evaluated rows that no basket contains, whose measures may be undefined."""
        if not self.metadata.get("evaluated"):
            return self
        one_basket: Any = Fraction(1, max(self.input_size, 1))
        result = self.filter(min_support=one_basket)
        return self if len(result) == len(self) else result
