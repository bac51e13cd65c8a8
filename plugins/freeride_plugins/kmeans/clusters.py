"""The result of `kmeans`."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from freeride import Column, InputError, TableResult, decode_schema, encode_schema
from freeride.buffers import to_arrow, to_numpy
from freeride_plugins._distances.scaling import Scaler
from freeride_plugins.kmeans.lloyd import Solution
from freeride_plugins.kmeans.prediction import NearestCenter
lazy from freeride_plugins.kmeans.reports import build_report

SUMMARY_COLUMNS = ("cluster", "size", "inertia")
# Version 2 adds "standard_deviations", "means", "scores" and "weights".
# Version 1 has no "version".
METADATA_VERSION = 2


class Clusters(TableResult):
    """A row for each cluster: its index, size and inertia, and then its center."""

    formats: ClassVar = (".parquet", ".arrow", ".jsonl", ".csv", ".xlsx")

    @classmethod
    def from_solution(
        cls, columns: Sequence[Column], solution: Solution, statistics: Mapping[str, Any]
    ) -> Self:
        """Build the result. `statistics` is added to its metadata."""
        centers, sizes, inertias = solution.centers, solution.row_counts, solution.totals.inertias
        names = [column.name for column in columns]
        arrays = [np.arange(len(centers)), sizes, inertias, *centers.T]
        summary_names = [_make_unique(name, names) for name in SUMMARY_COLUMNS]
        table = pa.Table.from_arrays([to_arrow(array) for array in arrays], summary_names + names)
        metadata: dict[str, Any] = {
            "version": METADATA_VERSION,
            "passes": solution.pass_count,
            "converged": solution.is_converged,
            **statistics,
        }
        if any(column.has_read_settings for column in columns):
            metadata["schema"] = encode_schema(columns)
        clusters = cls(table, metadata)
        clusters.centers, clusters.sizes, clusters.inertias = centers, sizes, inertias
        return clusters

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        if (version := metadata.get("version", 1)) not in (1, METADATA_VERSION):
            raise InputError(
                f"The clusters have format version {version!r}; this freeride reads up to "
                f"{METADATA_VERSION}."
            )
        clusters, types = cls(records, metadata), records.schema.types
        center_width = max(len(types) - len(SUMMARY_COLUMNS), 1)
        if not len(clusters) or types != [pa.int64()] * 2 + [pa.float64()] * (1 + center_width):
            raise ValueError("expected at least one row of cluster, size, inertia and center")
        if type(clusters.passes) is not int or type(clusters.converged) is not bool:
            raise ValueError("passes must be an integer and converged a boolean")
        features = [(column.name, column.kind) for column in clusters._decode_schema()]
        if features != [(name, "number") for name in clusters.columns]:
            raise ValueError("the schema does not list the columns of the centers")
        for key in {"means", "standard_deviations"} & metadata.keys():
            values = np.array(metadata[key], float)
            if values.shape != (center_width,) or not np.isfinite(values).all():
                raise ValueError(f"{key} must hold a finite number for each column")
        weights = clusters.weights
        if weights.shape != (len(clusters),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("weights must hold a finite number of at least 0 for each cluster")
        if (version > 1 or "means" in metadata) and min(metadata["standard_deviations"]) < 0:
            raise ValueError("standard_deviations must not be negative")
        return clusters

    @cached_property
    def centers(self) -> np.ndarray:
        """The centers in the input's units: float64, of shape (k, column count)."""
        return np.column_stack(self._arrays[len(SUMMARY_COLUMNS) :])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster."""
        return self._arrays[1]

    @property
    def weights(self) -> np.ndarray:
        """The total row weight of each cluster. Without `weight`, each row counts 1."""
        return np.array(self.metadata.get("weights", self.sizes), float)

    @cached_property
    def inertias(self) -> np.ndarray:
        """By cluster: the sum of its rows' squared distances to its center."""
        return self._arrays[2]

    @property
    def inertia(self) -> float:
        return math.fsum(self.inertias)

    @property
    def columns(self) -> list[str]:
        return next(self.batches()).schema.names[len(SUMMARY_COLUMNS) :]

    @property
    def passes(self) -> int:
        """The number of center updates."""
        return self.metadata["passes"]

    @property
    def converged(self) -> bool:
        return self.metadata["converged"]

    @property
    def standard_deviations(self) -> np.ndarray | None:
        """Those of the input's columns; None for a file of format version 1."""
        values = self.metadata.get("standard_deviations")
        return None if values is None else np.array(values, float)

    @property
    def means(self) -> np.ndarray | None:
        """The means of the input's columns with `standardize`, and otherwise None."""
        return np.array(self.metadata["means"], float) if "means" in self.metadata else None

    @property
    def scores(self) -> list[dict[str, Any]]:
        """With `max_k`: the `k`, `inertia` and `silhouette` of each clustering."""
        return self.metadata.get("scores", [])

    def headline(self) -> str:
        return (
            f"{len(self):,} clusters of {self.sizes.sum():,} rows; "
            f"inertia {self.inertia:.6g} after {self.passes} passes"
        )

    def report_contents(self) -> Any:
        return build_report(self)

    def predictor(self) -> NearestCenter:
        if "means" not in self.metadata:
            return NearestCenter(self.centers, self._decode_schema())
        scaler = Scaler.from_metadata(self.metadata)
        centers = scaler.transform(np.ascontiguousarray(self.centers))
        return NearestCenter(centers, self._decode_schema(), scaler)

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """Return the index of each row's nearest center. `options` are those of `freeride.run`."""
        return self.predictor().predict_column("prediction", data, **options)

    def _decode_schema(self) -> tuple[Column, ...]:
        if "schema" not in self.metadata:
            return tuple(Column(name, "number", "float64") for name in self.columns)
        return decode_schema(self.metadata["schema"])

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [to_numpy(column.combine_chunks()) for column in self.to_arrow().columns]


def _make_unique(name: str, used_names: Sequence[str]) -> str:
    return _make_unique(name + "_", used_names) if name in used_names else name
