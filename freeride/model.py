"""`Model`: a result that is a dataclass of arrays, and the plugin that applies one to new rows."""

import json
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
import pyarrow as pa

import freeride
from freeride.buffers import to_column, to_numpy
from freeride.chunks import Column
from freeride.dataset import Data
from freeride.errors import FreerideError, InputError, PluginError, UsageError
from freeride.formats import format_of, whole_file
from freeride.formats.saved import Description, encode_option
from freeride.hookspecs import hookimpl
from freeride.options import option
from freeride.passes import Into, Pass, Records, Steps
from freeride.results import Result, TableResult
from freeride.wording import visible
lazy from freeride.formats import npz

FORMAT_VERSION = 1
#: By option of `ModelPredictor`: the prefix of the columns that it adds.
_OPTIONAL_PREFIXES = {"probabilities": "probability_", "contributions": "contribution_"}
_MAX_SUMMARY_ELEMENTS, _MAX_SUMMARY_LENGTH = 100, 2000


class Model(Result):
    """The base of a dataclass of arrays and plain values that saves, loads, prints and predicts.

    A subclass predicts if it implements `predict_chunk`. When `iterate` returns a model, the
    runtime records the input's schema in it, so that new rows are read as the training rows were.
    """

    formats: ClassVar[tuple[str, ...]] = (".npz",)

    #: The `input` of the plugin that fitted the model.
    input_kind: str = "matrix"
    #: The feature columns in training. If empty, new rows are read as they are.
    input_columns: tuple[Column, ...] = ()
    #: The label column in training.
    label_column: Column | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in get_annotations(cls, format=Format.STRING):
            if name != "formats" and hasattr(Model, name):
                raise PluginError(f"{cls.__name__}.{name} has the name of a member of Model.")

    def __str__(self) -> str:
        return self.summary()

    def predict_chunk(self, chunk: Any) -> Mapping[str, Any]:
        """Return named columns with a value for each row of `chunk`. Called on any thread.

        Columns named `probability_*` and `contribution_*` are output only on request.
        """
        raise NotImplementedError

    def predictor(self) -> ModelPredictor:
        name = type(self).__name__
        if type(self).predict_chunk is Model.predict_chunk:
            raise UsageError(f"{name} cannot predict, since it has no predict_chunk method.")
        if self.input_kind in ("baskets", "sequences"):
            raise UsageError(f"{name} cannot predict: it stores no schema of {self.input_kind}.")
        label_name = self.label_column.name if self.label_column else None
        return ModelPredictor(self, self.input_kind, self.input_columns or None, label_name)

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """Return the column `prediction` for `data`, or without one all columns as a matrix.

        `options` are those of `freeride.run`.
        """
        table = freeride.run(self.predictor(), data, **options).to_arrow()
        if "prediction" in table.column_names:
            return _convert_column(table["prediction"])
        return _stack_columns(table, "")

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """Return the columns `probability_*` for `data` as a matrix."""
        table = freeride.run(self.predictor(), data, probabilities=True, **options).to_arrow()
        return _stack_columns(table, _OPTIONAL_PREFIXES["probabilities"])

    def summary(self) -> str:
        lines = [type(self).__name__]
        with np.printoptions(precision=6, threshold=_MAX_SUMMARY_ELEMENTS, linewidth=100):
            for name, value in self._get_fields().items():
                text = visible(value) if isinstance(value, str) else str(value)
                text = text[:_MAX_SUMMARY_LENGTH] + "..." * (len(text) > _MAX_SUMMARY_LENGTH)
                lines.append(f"{name}:" + ("\n" if "\n" in text else " ") + text)
        return "\n".join(lines)

    def write(self, stream: BinaryIO) -> None:
        """Write the fields as one JSON object, with arrays as nested lists."""
        stream.write(json.dumps(_convert_to_json(self._get_fields())).encode() + b"\n")

    def save(self, path: str | Path) -> None:
        format_of(path, Model.formats)
        arrays: dict[str, np.ndarray] = {}
        metadata = {
            "version": FORMAT_VERSION,
            "fields": {
                name: npz.encode_value(name, value, arrays)
                for name, value in self._get_fields().items()
            },
            "input": self.input_kind,
            "columns": freeride.encode_schema(self.input_columns),
            "label": freeride.encode_schema([self.label_column] if self.label_column else []),
        }
        description = Description(self.plugin, self.options, metadata, self._get_costs())
        with whole_file(path) as stream:
            npz.write_npz(stream, description, arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a file that `save` wrote. `__post_init__` may raise `ValueError` to reject it."""
        description = npz.read_description(Path(path))
        metadata = description.metadata
        if (version := metadata.get("version")) != FORMAT_VERSION:
            raise InputError(
                f"{path} has model format version {version!r}; "
                f"this freeride reads {FORMAT_VERSION}."
            )
        arrays = npz.read_arrays(Path(path))
        try:
            encoded_fields = metadata["fields"].items()
            model = cls(**{name: npz.decode_value(each, arrays) for name, each in encoded_fields})
            label = next(iter(freeride.decode_schema(metadata["label"])), None)
            model._set_schema(metadata["input"], freeride.decode_schema(metadata["columns"]), label)
        except FreerideError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged, or does not hold a {cls.__name__} "
                f"({type(error).__name__}: {error})."
            ) from error
        model.plugin, model.options, _, model.saved_costs = description
        return model

    def _set_schema(self, kind: str, columns: tuple[Column, ...], label: Column | None) -> None:
        self.input_kind, self.input_columns, self.label_column = kind, columns, label

    def _get_fields(self) -> dict[str, Any]:
        if not is_dataclass(self):
            raise PluginError(f"{type(self).__name__} must be a dataclass: its fields are saved.")
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}


def record_schema(model: Model, input_kind: str, data: Data) -> None:
    """Store the schema of `data` in `model`, unless it has one."""
    if not model.input_columns:
        model._set_schema(input_kind, data.columns, data.label)


@dataclass
class ModelPredictor:
    """Apply a model to each row."""

    result: ClassVar = TableResult

    model: Model
    input: str = "matrix"
    expects: tuple[Column, ...] | None = None
    training_label: str | None = None
    probabilities: bool = option(False, "Add the model's probability_* columns.")
    contributions: bool = option(False, "Add the model's contribution_* columns.")

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        data.stop_caching()
        totals = yield Pass(self, {"rows": Records()}, title="predict")
        if totals.rows.rows:
            return TableResult(totals.rows)
        empty_chunk = yield from data.take()
        return TableResult(totals.rows, schema=self._predict_batch(empty_chunk).schema)

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        if len(chunk):
            into.rows.add(self._predict_batch(chunk))

    def _predict_batch(self, chunk: Any) -> pa.RecordBatch:
        method_name = f"{type(self.model).__name__}.predict_chunk"
        columns = self.model.predict_chunk(chunk)
        if not isinstance(columns, Mapping) or not columns:
            raise PluginError(f"{method_name} must return columns: {{'prediction': values}}.")
        for flag, prefix in _OPTIONAL_PREFIXES.items():
            if not getattr(self, flag):
                columns = {
                    name: each for name, each in columns.items() if not name.startswith(prefix)
                }
            elif not any(name.startswith(prefix) for name in columns):
                raise UsageError(f"{type(self.model).__name__} predicts no {flag}.")
        for name, values in columns.items():
            shape = (len(values),) if isinstance(values, list | pa.Array) else np.shape(values)
            if shape != (len(chunk),):
                raise PluginError(
                    f"{method_name} returned the shape {shape} in {name!r}, for {len(chunk)} rows. "
                    "Each column must have one value for each row."
                )
        return pa.RecordBatch.from_arrays([*map(to_column, columns.values())], [*columns])


def _convert_column(column: pa.ChunkedArray) -> np.ndarray:
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if is_number and not column.null_count:
        return np.concatenate([to_numpy(array) for array in column.chunks])
    return column.to_numpy()


def _stack_columns(table: pa.Table, prefix: str) -> np.ndarray:
    names = (name for name in table.column_names if name.startswith(prefix))
    return np.column_stack([_convert_column(table[name]) for name in names])


def _convert_to_json(value: Any) -> Any:
    """Return `value` in JSON types. JSON has no NaN or infinity, so those become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(element) for element in value]
    return encode_option(value)
