"""The result classes of the tree learners."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

import freeride
from freeride import Result, UsageError
from freeride.buffers import to_numpy
from freeride.formats import format_of, whole_file
from freeride_plugins.trees.criteria import select_classes
from freeride_plugins.trees.io import json_format, text
from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.model import BaseModel, ForestModel, TreeModel
from freeride_plugins.trees.prediction import Evaluator, Predictor
lazy from freeride.report import Report
lazy from freeride_plugins.trees.io import forest_file
lazy from freeride_plugins.trees.io.dot import generate_dot
lazy from freeride_plugins.trees.io.onnx import build_onnx
lazy from freeride_plugins.trees.io.pmml import generate_pmml
lazy from freeride_plugins.trees.io.report import build_forest_report, build_report
lazy from freeride_plugins.trees.io.sql import generate_sql

# `dtype.name` takes microseconds, which shows in the prediction of one row.
_FLOAT_NAMES = {np.dtype(name): name for name in ("float32", "float64")}
# Rows times levels that are routed without starting a run: about a millisecond.
_MAX_DIRECT_STEPS = 1_500_000


class ModelResult(BaseModel, Result):
    """In all methods, `options` are the input and run options of `freeride.run`."""

    def __repr__(self) -> str:
        return self.summary()

    def predictor(self) -> Predictor:
        return Predictor(self)

    def evaluator(self) -> Evaluator:
        return Evaluator(self)

    def evaluate(self, data: Any, **options: Any) -> dict[str, float]:
        """Return the metrics on `data`. The options `label` and `weight` are as in training."""
        return dict(freeride.run(self.evaluator(), data, **options))

    def predict_contributions(self, data: Any, **options: Any) -> np.ndarray:
        """Return the SHAP values of each column, and then their base; shape (rows, columns + 1).

        They add up to the predicted number, to the probability of the second of two classes, or to
        that of the predicted class among more.
        """
        return self._run_predictor(data, contributions=True, **options)[:, 1:]

    def to_onnx(self) -> bytes:
        """Return the serialized ONNX model."""
        return build_onnx(self)

    def _run_predictor(self, data: Any, **options: Any) -> np.ndarray:
        """Return the predictor's columns as floats. A predicted class is left as 0."""
        table = freeride.run(self.predictor(), data, **options).to_arrow()
        values = np.zeros((len(table), table.num_columns))
        for index in range(not self.is_regression, table.num_columns):
            values[:, index] = to_numpy(table.column(index).combine_chunks())
        return values

    def _open_plain_rows(
        self, data: Any, row_steps: int
    ) -> tuple[ColumnSet, tuple[str, ...]] | None:
        """Return the columns and dtypes of a small array of floats, which needs no run."""
        if names := self._plain_column_names:
            values = freeride.plain_rows(data, names, _MAX_DIRECT_STEPS // row_steps)
            if values is not None:
                return ColumnSet.from_matrix(values), (_FLOAT_NAMES[values.dtype],) * len(names)
        return None

    @cached_property
    def _plain_column_names(self) -> list[str] | None:
        """The column names, if an array of floats needs no conversion to match the columns."""
        is_plain = all(column.kind == "number" and not column.missing for column in self.columns)
        return [column.name for column in self.columns] if is_plain else None


class Forest(ForestModel, ModelResult):
    """An ensemble of trees for classes or numbers."""

    formats: ClassVar[tuple[str, ...]] = (".parquet", ".onnx")

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """Return each row's class or number."""
        values = self._predict_values(data, options)
        return values[:, 0] if self.is_regression else self.classes[select_classes(values)]

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """Return the mean of the trees' class probabilities; shape (rows, `classes`)."""
        _require_classes(self)
        return self._predict_values(data, options)

    def report_contents(self) -> Report:
        return build_forest_report(self)

    def save(self, path: str | Path) -> None:
        if format_of(path, self.formats) == ".parquet":
            forest_file.write_forest(self, path)
            return
        with whole_file(path) as stream:
            stream.write(self.to_onnx())

    @classmethod
    def load(cls, path: Path) -> Self:
        forest = forest_file.read_forest(cls, Path(path))
        forest.plugin, forest.options = forest_file.PLUGIN, forest.settings
        return forest

    def write(self, stream: BinaryIO) -> None:
        _write_lines([self.summary()], stream)

    def summary(self) -> str:
        return text.format_forest_summary(self)

    def _predict_values(self, data: Any, options: Mapping[str, Any]) -> np.ndarray:
        row_steps = len(self) * (self.ensemble.depth + 1)
        if not options and (plain := self._open_plain_rows(data, row_steps)):
            return self.get_predict_function(plain[1])(plain[0])
        if self.is_regression:
            return self._run_predictor(data, **options)
        return self._run_predictor(data, probabilities=True, **options)[:, 1:]


class Tree(TreeModel, ModelResult):
    """A classification or regression tree."""

    formats: ClassVar[tuple[str, ...]] = (".json", ".txt", ".dot", ".sql", ".pmml", ".onnx")

    def __str__(self) -> str:
        return "\n".join(text.generate_outline(self))

    def apply(self, data: Any, **options: Any) -> np.ndarray:
        """Return each row's leaf. `options` are the input and run options of `freeride.run`."""
        if not options and (plain := self._open_plain_rows(data, self.depth + 1)):
            return self.router(plain[1]).find_leaves(RowPartition(plain[0]))
        return freeride.run(self.predictor(), data, **options).get_leaves()

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """Return each row's class or number."""
        return self._node_predictions.take(self.apply(data, **options))

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """Return the class probabilities; shape (rows, `classes`)."""
        _require_classes(self)
        return self.node_probabilities.take(self.apply(data, **options), 0)

    def to_dict(self) -> dict[str, Any]:
        return json_format.encode_tree(self)

    def to_dot(self) -> str:
        """Return the tree in Graphviz's DOT language."""
        return _join_lines(generate_dot(self))

    def to_sql(self, probability_of: Any = None) -> str:
        """Return a `CASE` expression for the prediction, or for the probability of one class."""
        return _join_lines(generate_sql(self, probability_of))

    def to_pmml(self) -> str:
        return _join_lines(generate_pmml(self))

    def report_contents(self) -> Report:
        return build_report(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        return json_format.decode_tree(cls, saved, "The tree")

    def save(self, path: str | Path) -> None:
        suffix = format_of(path, self.formats)
        with whole_file(path) as stream:
            match suffix:
                case ".json":
                    json_format.write_tree(self, stream)
                case ".dot":
                    _write_lines(generate_dot(self), stream)
                case ".sql":
                    _write_lines(generate_sql(self), stream)
                case ".pmml":
                    _write_lines(generate_pmml(self), stream)
                case ".onnx":
                    stream.write(self.to_onnx())
                case _:
                    self.write(stream)

    @classmethod
    def load(cls, path: Path) -> Self:
        tree = json_format.decode_tree(cls, json_format.read_json(Path(path)), str(path))
        tree.plugin, tree.options = json_format.PLUGIN, tree.settings
        return tree

    def write(self, stream: BinaryIO) -> None:
        _write_lines(text.generate_outline(self), stream)

    def summary(self) -> str:
        return text.format_summary(self)

    @cached_property
    def _node_predictions(self) -> np.ndarray:
        return self.node_values[:, 0] if self.is_regression else self.classes[self.node_classes]


def _require_classes(model: BaseModel) -> None:
    if model.is_regression:
        raise UsageError("A regression model has no class probabilities. Call predict.")


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _write_lines(lines: Iterable[str], stream: BinaryIO) -> None:
    stream.writelines(f"{line}\n".encode() for line in lines)
