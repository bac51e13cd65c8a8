"""The input options of the user and the requirements of the plugin, and how messages show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self
lazy import shlex

from freeride.chunks import Column
from freeride.dataset import Data, InputKind
from freeride.errors import InputError, PluginError, UsageError
from freeride.options import option
from freeride.plugin_metadata import LabelType, get_plugin_metadata

LAYOUTS = ("baskets", "long", "onehot", "table", "sequences")
#: The options that apply only to delimited text and worksheets, only to text, and only to columns.
DELIMITED_TEXT_OPTIONS = (
    "delimiter",
    "backslash_escapes",
    "decimal",
    "header",
    "no_header",
    "sheet",
)
TEXT_OPTIONS = (*DELIMITED_TEXT_OPTIONS, "skip_rows", "encoding")
COLUMN_OPTIONS = ("missing", "categorical", "columns", "ignore", "date_format")

#: One interpretation of an ambiguous input, and the options that select it. None is a bare flag.
type Choice = tuple[str, Mapping[str, object]]


@dataclass(frozen=True)
class InputOptions:
    layout: Literal["baskets", "long", "onehot", "table", "sequences"] | None = option(
        None, "How the rows hold baskets or sequences."
    )
    basket: Sequence[str] = option((), "A key column of a long table.", metavar="COLUMN")
    sequence: Sequence[str] = option((), "A key column of an event log.", metavar="COLUMN")
    time: str | None = option(None, "The time column of an event log.", metavar="COLUMN")
    item: str | None = option(
        None, "The item column of a long table or event log.", metavar="COLUMN"
    )
    quantity: str | None = option(None, "Keep rows where this is above zero.", metavar="COLUMN")
    item_separator: str | None = option(
        None, "The separator of the items in a cell of the item column.", metavar="TEXT"
    )
    delimiter: str | None = option(
        None, "The text between fields, such as ; or ::.", metavar="TEXT"
    )
    backslash_escapes: bool = option(
        False, "In quoted fields, a backslash escapes a quote, as Spark writes it."
    )
    decimal: Literal[".", ","] | None = option(
        None, "The decimal mark; the other separates thousands."
    )
    date_format: str | None = option(
        None, "The strptime format of dates, such as %d/%m/%Y.", metavar="FORMAT"
    )
    header: bool = option(False, "The first row is a header, even if it holds numbers.")
    no_header: bool = option(False, "The first row is data; columns are called 1, 2, ...")
    skip_rows: int | None = option(None, "Lines to skip at the top of each file.", metavar="N")
    encoding: str = option("utf-8", "The text encoding.", metavar="NAME")
    missing: Sequence[str] = option((), "Text that means a missing value.")
    categorical: Sequence[str] = option((), "Read this column as categories.", metavar="COLUMN")
    columns: Sequence[str] = option((), "Use only these feature columns.", metavar="NAME")
    ignore: Sequence[str] = option((), "Leave this column out.", metavar="COLUMN")
    bins: int = option(4, "Bins for each numeric column of the layout `table`.", metavar="N")
    sheet: str | None = option(None, "The worksheet of an xlsx file.", metavar="NAME")
    chunk_rows: int | None = option(
        None, "The maximum rows in a chunk; rarely needed.", metavar="N"
    )

    def __post_init__(self) -> None:
        for name in "basket", "sequence", "missing", "categorical", "columns", "ignore":
            value = getattr(self, name)
            values = [value] if isinstance(value, str | int | float) else value
            object.__setattr__(self, name, tuple(map(str, () if values is None else values)))
        for name in "item", "time", "quantity":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))
        for name, minimum in ("skip_rows", 0), ("bins", 2), ("chunk_rows", 1):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= minimum):
                flag = name.replace("_", "-")
                raise UsageError(
                    f"--{flag} must be an integer of at least {minimum}, not {value!r}."
                )
        if self.layout not in (None, *LAYOUTS):
            raise UsageError(f"--layout must be one of {', '.join(LAYOUTS)}, not {self.layout!r}.")
        if self.item_separator is not None and not (self.item_separator and self.item):
            raise UsageError("--item-separator needs some text, and the column in --item.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header and self.no_header:
            raise UsageError("--header and --no-header exclude each other.")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise UsageError(
                "--date-format must be a strptime format such as %d/%m/%Y, "
                f"not {self.date_format!r}."
            )


@dataclass(frozen=True)
class Request:
    kind: InputKind
    options: InputOptions
    #: The plugin's `label` option: the name of a column, or one value for each row.
    label: Any = None
    #: The plugin's `expects`: deliver exactly these columns, matched by name, with the same codes.
    expects: tuple[Column, ...] | None = None
    #: The plugin's `checks_finite`: it rejects NaN and infinity in an array in memory by itself.
    checks_finite: bool = False
    #: The plugin's `keyed`: the baskets of a long table come with their keys.
    keyed: bool = False
    #: The command as typed, for messages that show a corrected one; empty when called from Python.
    command: str = ""
    #: The plugin's `skips_ids`: omit identifier columns, unless `options.columns` names them.
    skips_ids: bool = False
    #: Whether `Data.open` reads this input, so that `options` were given for another one.
    is_secondary: bool = False
    #: The plugin's `training_label`: the name of the label column beside those of `expects`.
    training_label: str | None = None
    #: Whether the columns of delimited text are categories, which keep their spelling.
    keeps_spelling: bool = False
    #: For a secondary input: the row of numbers that `options.skip_rows` skipped in the first.
    skipped_row: tuple[str, ...] = ()
    #: Whether the plugin's `input` is "sparse". While reading, `kind` is then "matrix".
    is_sparse: bool = False
    #: The plugin's `label_type`.
    label_type: LabelType = "class"
    #: The plugin's `task` option, if it has one, which an ambiguous label's error suggests.
    task: str | None = None
    #: The plugin's `key_columns`: columns that join the keys of baskets, in any layout.
    key_columns: tuple[str, ...] = ()
    #: The plugin's `weight` option: the name of a column, or one value for each row.
    weight: Any = None

    @classmethod
    def from_plugin(cls, plugin: object, options: InputOptions, command: str) -> Self:
        metadata = get_plugin_metadata(plugin)
        if metadata.label_type not in ("class", "number", "auto"):
            raise PluginError(
                f"label_type must be 'class', 'number' or 'auto', not {metadata.label_type!r}."
            )
        if metadata.id_column is not None:
            options = replace(options, ignore=(*options.ignore, metadata.id_column))
        return cls(
            metadata.input,
            options,
            label=metadata.label,
            expects=metadata.expects,
            checks_finite=metadata.checks_finite,
            keyed=metadata.keyed,
            key_columns=metadata.key_columns,
            weight=metadata.weight,
            command=command,
            skips_ids=metadata.skips_ids,
            training_label=metadata.training_label,
            label_type=metadata.label_type,
            task=metadata.task,
        )

    @cached_property
    def missing_markers(self) -> tuple[str, ...]:
        """The missing-value markers of `options`, followed by those that a model stores."""
        stored = (marker for column in self.expects or () for marker in column.missing)
        return tuple(dict.fromkeys([*self.options.missing, *stored]))

    @property
    def reads_items(self) -> bool:
        return self.kind in ("baskets", "sequences")

    @property
    def label_name(self) -> str | None:
        """The name or number of the label column, unless the label is absent or an array."""
        return str(self.label) if isinstance(self.label, str | int) else None

    @property
    def weight_name(self) -> str | None:
        """The name or number of the weight column, unless the weight is absent or an array."""
        return str(self.weight) if isinstance(self.weight, str | int) else None

    @property
    def basket_columns(self) -> tuple[str, ...]:
        """The columns that describe a basket: `key_columns`, and then the weight."""
        names = (*self.key_columns, self.weight_name) if self.kind == "baskets" else ()
        return tuple(name for name in names if name is not None)

    @property
    def requested_names(self) -> list[str]:
        """The column names that the options, the label and the model refer to."""
        options = self.options
        names = [*options.basket, options.item, options.quantity, *options.categorical]
        names += [*options.sequence, options.time]
        names += [*options.ignore, self.label_name, self.weight_name, *options.columns]
        names += [column.name for column in self.expects or () if column.required]
        return [name for name in (*names, *self.key_columns) if name is not None]

    def replace_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))

    def format_option(self, name: str, value: object = None) -> str:
        """Return an option as a flag or a keyword argument, as this user would write it."""
        if not self.command:
            return f"{name}={True if value is None else value!r}"
        flag = "--" + name.replace("_", "-")
        values = value if isinstance(value, list) else [value]
        return flag if value is None else " ".join(f"{flag} {shlex.quote(str(v))}" for v in values)

    def reject_options(self, names: Iterable[str], subject: str) -> None:
        """Raise if an option in `names` is set, unless it was given for another input."""
        for name in () if self.is_secondary else names:
            value = getattr(self.options, name)
            if value and value != getattr(InputOptions, name):
                value = list(value) if isinstance(value, tuple) else value
                formatted = self.format_option(name, None if value is True else value)
                raise UsageError(f"{formatted} does not apply to {subject}.")

    def create_ambiguity_error(self, problem: str, choices: Iterable[Choice]) -> InputError:
        """Return an error that states `problem` and shows the command for each of `choices`."""
        lines = [f"{problem}. Choose an interpretation:"]
        for meaning, options in choices:
            added = [self.format_option(name, value) for name, value in options.items()]
            command = " ".join([self.command, *added]) if self.command else ", ".join(added)
            lines += [f"  {meaning}:", f"    {command}"]
        return InputError("\n".join(lines))

    def select_column(self, name: str) -> Self:
        """Return the request for a table of only the column `name`."""
        categorical = [each for each in self.options.categorical if each == name]
        options = replace(self.options, columns=[name], ignore=(), categorical=categorical)
        return replace(
            self,
            kind="table",
            options=options,
            label=None,
            weight=None,
            expects=None,
            skips_ids=False,
            keeps_spelling=True,
        )

    def match_to(self, data: Data) -> Self:
        """Return the request for a second input, whose columns are matched to those of `data`."""
        return replace(
            self,
            label=None,
            weight=None,
            expects=data.columns or None,
            is_secondary=True,
            training_label=data.label.name if data.label else None,
            skipped_row=data._skipped_row,
        )
