"""The result classes: what a run returns, and how it is displayed, saved and loaded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa
lazy import xxhash

from freeride.errors import FreerideError, InputError, PluginError, UsageError
from freeride.formats import format_of, get_saved_plugin_name, whole_file
from freeride.formats.batches import BatchSource
from freeride.formats.costs import read_stats_file, summarize_stats
from freeride.formats.saved import Description, encode_description
from freeride.formats.terminal import format_table, get_terminal_width
from freeride.passes import Kept
from freeride.wording import counted
lazy from freeride.formats.columnar import SavedTable, write_arrow, write_parquet
lazy from freeride.formats.conversion import convert_to_table
lazy from freeride.formats.text import write_text
lazy from freeride.formats.xlsx import write_xlsx
lazy from freeride.report.cells import format_html_table, format_html_text
lazy from freeride.report.contents import Listing, Report
lazy from freeride.report.page import check_report_path, write_page
lazy from freeride.report.plots import plot_panel
lazy from freeride.report.tables import create_table_report

_SUMMARY_ROWS = 15


class Result(ABC):
    """The base of result classes.

    When `iterate` returns, the runtime sets `plugin`, `options`, `stats` and `notes`. It also
    gathers, from all ranks, the attributes that are `Kept` values or lists of them.
    """

    #: The extensions that `save` writes. `-o` is checked against them before the run.
    formats: ClassVar[tuple[str, ...]]

    plugin: str = ""
    options: Mapping[str, Any] = {}
    stats: Any = None
    notes: Sequence[str] = ()
    #: For a loaded result, which has no `stats`: the summary of them that its file stores.
    saved_costs: Mapping[str, Any] | None = None
    #: For a loaded result: the name of its file, without the directory.
    file_name: str = ""

    @abstractmethod
    def save(self, path: str | Path) -> None:
        """Write the result atomically, in the format that the extension of `path` selects."""

    @classmethod
    @abstractmethod
    def load(cls, path: Path) -> Self:
        """Open a file that `save` wrote."""

    @abstractmethod
    def write(self, stream: BinaryIO) -> None:
        """Write the complete result to `stream` as text. Used when standard output is a pipe."""

    @abstractmethod
    def summary(self) -> str:
        """Return a description that fits on one terminal screen."""

    def predictor(self) -> Any:
        """Return a plugin instance that applies this result to new rows, for `freeride predict`."""
        raise UsageError(f"A result of {self.plugin or 'this kind'} cannot predict.")

    def evaluator(self) -> Any:
        """Return a plugin instance that measures this result on data, for `freeride evaluate`."""
        raise UsageError(f"A result of {self.plugin or 'this kind'} cannot be evaluated.")

    def report_contents(self) -> Report:
        """Return what `report` and `plot` show. Override it for a custom report."""
        lines = [{"summary": line} for line in self.summary().splitlines()]
        return Report(f"Result of {self.plugin or 'a run'}", {}, [Listing("Summary", lines)])

    def report(self, path: str | Path, stats: str | Path | None = None) -> None:
        """Write an offline HTML report. `stats` is the `--stats` file of this result's run."""
        check_report_path(path)
        costs = self._get_costs() if stats is None else self._read_costs(stats)
        contents = self.report_contents()
        write_page(path, contents, costs, self.plugin, self.options, self.notes, self.file_name)

    def plot(self, title: str | None = None) -> Any:
        """Return the report's chart named `title`, or else its first, as a Plotly figure."""
        return plot_panel(self.report_contents(), self._get_costs(), title)

    def _repr_html_(self) -> str:
        return format_html_text(self.summary())

    def _get_costs(self) -> Mapping[str, Any] | None:
        return self.saved_costs if self.stats is None else summarize_stats(self.stats)

    def _read_costs(self, stats_path: str | Path) -> Mapping[str, Any]:
        costs, fingerprint = read_stats_file(stats_path)
        if own_costs := self._get_costs():
            # Costs that an earlier version saved lack some keys.
            is_same_run = all(costs.get(key) == value for key, value in own_costs.items())
            remedy = "This result has its own: omit --stats."
        else:
            is_same_run = fingerprint in (None, compute_fingerprint(self))
            remedy = "Omit --stats, or use the file from the run that saved this result."
        if not is_same_run:
            raise UsageError(f"{stats_path} has the statistics of another run. {remedy}")
        return costs


class TableResult(Result):
    """A result of rows. `records` is an Arrow table, or a `Records` total that may exceed memory.

    `metadata` is saved with the rows, as JSON. `load` calls `restore` with that metadata and the
    rows that `batches` yielded. `schema` gives the columns when there are no records.
    """

    formats: ClassVar[tuple[str, ...]] = (".parquet", ".arrow", ".jsonl", ".csv", ".dat", ".xlsx")
    #: The columns that the summary drops first on a narrow terminal.
    minor_columns: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        records: Kept | BatchSource | pa.Table,
        metadata: Mapping[str, Any] | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        self.records: Any = records
        self.metadata = dict(metadata or {})
        self._stored_schema = getattr(records, "schema", None) if schema is None else schema

    def __len__(self) -> int:
        return self.records.rows if hasattr(self.records, "rows") else len(self.records)

    def __repr__(self) -> str:
        return self.summary()

    def __getstate__(self) -> dict[str, Any]:
        """Load the rows into memory, because spill files and open files cannot be pickled."""
        state = {name: _load_kept_values(value) for name, value in vars(self).items()}
        if not isinstance(self.records, pa.Table | Kept):
            state["records"] = BatchSource.from_batches(self.records)
        return state

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(*self._open_batches())
        return reader.__arrow_c_stream__(requested_schema)

    @cached_property
    def threads(self) -> int:
        """The number of threads for processing this result: the run's, or all for a loaded one."""
        return pa.cpu_count() if self.stats is None else self.stats.threads

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows in at least one batch. A subclass may decode stored codes here."""
        if len(self):
            records = self.records
            return iter(records.to_batches() if isinstance(records, pa.Table) else records)
        schema = pa.schema([]) if self._stored_schema is None else self._stored_schema
        columns = [pa.nulls(0, data_type) for data_type in schema.types]
        return iter([pa.RecordBatch.from_arrays(columns, schema=schema)])

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self._open_batches()[1])

    # These annotations are quoted so that inspecting a signature imports no optional package.
    def to_pandas(self) -> "pd.DataFrame":  # noqa: UP037
        return self.to_arrow().to_pandas()

    def to_polars(self) -> "pl.DataFrame":  # noqa: UP037
        return pl.DataFrame(self.to_arrow())

    def save(self, path: str | Path) -> None:
        suffix = format_of(path, self.formats)
        with whole_file(path) as stream, _wrap_conversion_errors(suffix):
            if suffix in (".parquet", ".arrow"):
                description = Description(
                    self.plugin, self.options, self.metadata, self._get_costs()
                )
                write_table = write_parquet if suffix == ".parquet" else write_arrow
                write_table(stream, *self._open_batches(), encode_description(description))
            elif suffix == ".xlsx":
                write_xlsx(stream, *self._open_batches(), len(self))
            else:
                write_text(stream, suffix, *self._open_batches(), self.threads)

    @classmethod
    def load(cls, path: Path) -> Self:
        if Path(path).suffix.lower() == ".json":
            raise InputError(
                f"{path} was saved by the plugin {get_saved_plugin_name(path)!r}. To open it, "
                "install that plugin and name the result's class in its `result`."
            )
        table = SavedTable(Path(path))
        try:
            result = cls.restore(table, table.description.metadata)
        except FreerideError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged: its columns or metadata are not those of a "
                f"{table.description.plugin} result ({type(error).__name__}: {error})."
            ) from error
        result.plugin, result.options, _, result.saved_costs = table.description
        return result

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        """Build the result that `load` returns. `records` is a `formats.columnar.SavedTable`."""
        return cls(records, metadata)

    def write(self, stream: BinaryIO) -> None:
        with _wrap_conversion_errors(".csv"):
            write_text(stream, ".csv", *self._open_batches(), self.threads)

    def summary(self) -> str:
        rows = self.top_rows(_SUMMARY_ROWS)
        footer = [f"... and {len(self) - len(rows):,} more"] if len(self) > len(rows) else []
        lines = format_table(rows, get_terminal_width(), self.minor_columns)
        return "\n".join([self.headline(), *lines, *footer])

    def headline(self) -> str:
        """Return the first line of the summary."""
        return counted(len(self), "row")

    def top_rows(self, count: int) -> list[dict[str, Any]]:
        """Return at most `count` rows for the summary."""
        rows: list[dict[str, Any]] = []
        for batch in self.batches():
            with _wrap_conversion_errors("a summary"):
                rows += batch.slice(0, count - len(rows)).to_pylist()
            if len(rows) == count:
                break
        return rows

    def report_contents(self) -> Report:
        with _wrap_conversion_errors("a report"):
            return create_table_report(f"Result of {self.plugin or 'a run'}", self.batches)

    def _repr_html_(self) -> str:
        return format_html_table(self.headline(), self.top_rows(_SUMMARY_ROWS), len(self))

    def _open_batches(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Return the schema, and at least one batch. All batches have that schema."""
        batches = self.batches()
        first = next(batches)
        # An empty list of values has no type, so the first non-empty batch defines the schema.
        non_empty = (batch for batch in chain([first], batches) if batch.num_rows)
        first = next(non_empty, first)
        schema = first.schema
        return schema, chain([first], (_match_schema(batch, schema) for batch in non_empty))


def as_result(value: Any) -> Result:
    """Convert `value`, the return value of `iterate`, to a `Result`."""
    if isinstance(value, Result):
        return value
    if isinstance(value, Kept):
        return TableResult(value)
    try:
        return TableResult(convert_to_table(value))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise PluginError(
            f"The plugin returned a {type(value).__name__}, which is not a table: {error}. "
            "Return a Result, an array, a mapping of columns, records or a number."
        ) from error


def compute_fingerprint(result: Result) -> str:
    """Return a digest that matches a `--stats` file to a `result` whose file stores no costs."""
    # A table's file stores its costs, and its summary depends on the terminal.
    text = result.plugin if isinstance(result, TableResult) else result.summary()
    return xxhash.xxh3_64_hexdigest(text.encode(errors="backslashreplace"))


@contextmanager
def _wrap_conversion_errors(target: str) -> Iterator[None]:
    """Raise `InputError` for an Arrow type or value that the format `target` cannot represent."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OverflowError) as error:
        raise InputError(f"Cannot convert the result's rows to {target}: {error}") from error


def _load_kept_values(value: Any) -> Any:
    if isinstance(value, Kept):
        return BatchSource.from_batches(value, value.rows)
    return list(map(_load_kept_values, value)) if type(value) is list else value


def _match_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Reorder the columns of `batch` to match `schema`. Any other difference is an error."""
    if batch.schema != schema and sorted(batch.schema.names) == sorted(schema.names):
        batch = batch.select(schema.names)
    if batch.schema != schema:
        expected, actual = (
            ", ".join(f"{field.name} ({field.type})" for field in each)
            for each in (schema, batch.schema)
        )
        raise PluginError(f"Some records have the columns {expected}, but others {actual}.")
    return batch
