"""The synthetic data of Agrawal, Imielinski and Swami (1993), with its ten label functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
lazy from pyarrow import csv, parquet

from freeride.buffers import from_strings, to_arrow
from freeride.errors import UsageError
from freeride.formats import format_of, whole_file

#: Each block has a seed of its own, so a longer file starts with a shorter one.
BLOCK_ROWS = 1 << 16
FORMATS = (".parquet", ".arrow", ".csv", ".npy")
#: The start and the exclusive stop of the values of each categorical column.
CATEGORICAL = {"elevel": (0, 5), "car": (1, 21), "zipcode": (0, 9)}

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Agrawal:
    function: int = 1
    seed: int = 0
    #: The maximum noise that is added to a number after labelling, as a fraction of its range.
    perturbation: float = 0.05

    def __post_init__(self) -> None:
        if not 1 <= self.function <= 10:
            raise UsageError(f"--function must be 1 to 10, not {self.function}.")
        if not 0 <= self.perturbation <= 1:
            raise UsageError(f"--perturbation must be 0 to 1, not {self.perturbation}.")
        if self.seed < 0:
            raise UsageError(f"--seed must be at least 0, not {self.seed}.")

    def blocks(self, rows: int) -> Iterator[Columns]:
        """Yield the nine attributes and `class`, in at least one block."""
        if rows < 0:
            raise UsageError(f"--rows must be at least 0, not {rows}.")
        return (
            {
                name: values[: rows - first]
                for name, values in self._generate_block(block_index).items()
            }
            for block_index, first in enumerate(range(0, max(rows, 1), BLOCK_ROWS))
        )

    def save(self, path: str | Path, rows: int) -> None:
        suffix = format_of(path, FORMATS)
        with whole_file(path) as stream:
            self.write(stream, rows, suffix)

    def write(self, stream: BinaryIO, rows: int, suffix: str = ".csv") -> None:
        blocks = self.blocks(rows)
        if suffix == ".npy":
            header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (rows, 10)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(np.column_stack(list(block.values())).data for block in blocks)
            return
        batches = (_convert_to_batch(block, uses_dictionaries=suffix != ".csv") for block in blocks)
        first = next(batches)
        with _open_writer(stream, suffix, first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)

    def _generate_block(self, block_index: int) -> Columns:
        rng = np.random.default_rng([self.seed, block_index])
        salary = rng.uniform(20_000, 150_000, BLOCK_ROWS)
        commission = np.where(salary < 75_000, rng.uniform(10_000, 75_000, BLOCK_ROWS), 0)
        columns = {
            "salary": salary,
            "commission": commission,
            "age": rng.integers(20, 81, BLOCK_ROWS),
        }
        columns |= {name: rng.integers(*bounds, BLOCK_ROWS) for name, bounds in CATEGORICAL.items()}
        base_value = (9 - columns["zipcode"]) * 100_000
        columns["hvalue"] = base_value * rng.uniform(0.5, 1.5, BLOCK_ROWS)
        columns["hyears"] = rng.integers(1, 31, BLOCK_ROWS)
        columns["loan"] = rng.uniform(0, 500_000, BLOCK_ROWS)
        columns["class"] = (~is_in_group_a(self.function, columns)).astype(np.int64)
        for name, (minimum, maximum) in {
            "salary": (20_000, 150_000),
            "commission": (10_000, 75_000),
            "age": (20, 80),
            "hvalue": (0, 1_350_000),
            "hyears": (1, 30),
            "loan": (0, 500_000),
        }.items():
            width = base_value if name == "hvalue" else maximum - minimum
            noise = self.perturbation * width * rng.uniform(-1, 1, BLOCK_ROWS)
            perturbed = np.clip(columns[name] + noise, minimum, maximum)
            columns[name] = (
                np.rint(perturbed).astype(np.int64) if name in ("age", "hyears") else perturbed
            )
        columns["commission"] *= commission > 0
        return columns


def is_in_group_a(function: int, columns: Columns) -> np.ndarray:
    salary, elevel, loan = columns["salary"], columns["elevel"], columns["loan"]
    income = salary + columns["commission"]
    age_group = np.digitize(columns["age"], [40, 60])

    def is_in_range(values: np.ndarray, width: int, *starts: int) -> np.ndarray:
        """Return whether `values` are in their age group's range, given in thousands."""
        start = 1000 * np.array(starts)[age_group]
        return (start <= values) & (values <= start + 1000 * width)

    has_salary = is_in_range(salary, 50, 50, 75, 25)
    has_education = (age_group <= elevel) & (elevel <= np.array([1, 3, 4])[age_group])
    disposable = 2 * income / 3
    match function:
        case 1:
            return age_group != 1
        case 2:
            return has_salary
        case 3:
            return has_education
        case 4:
            return np.where(has_education, is_in_range(salary, 50, 25, 50, 50), has_salary)
        case 5:
            return np.where(
                has_salary,
                is_in_range(loan, 200, 100, 200, 300),
                is_in_range(loan, 200, 200, 300, 100),
            )
        case 6:
            return is_in_range(income, 50, 50, 75, 25)
        case 7:
            return disposable - loan / 5 > 20_000
        case 8:
            return disposable - 5000 * elevel > 20_000
        case 9:
            return disposable - 5000 * elevel - loan / 5 > 10_000
    equity = columns["hvalue"] * np.maximum(columns["hyears"] - 20, 0) / 10
    return disposable - 5000 * elevel + equity / 5 > 10_000


def _convert_to_batch(block: Columns, uses_dictionaries: bool) -> pa.RecordBatch:
    arrays = {name: to_arrow(values) for name, values in block.items()}
    # Parquet records that a column is categorical only if its values are text.
    for name, (minimum, end) in CATEGORICAL.items() if uses_dictionaries else ():
        names = from_strings([str(value) for value in range(minimum, end)])
        codes = to_arrow((block[name] - minimum).astype(np.int8))
        arrays[name] = pa.DictionaryArray.from_arrays(codes, names)
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _open_writer(stream: BinaryIO, suffix: str, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
    if suffix == ".parquet":
        dictionary_names = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return parquet.ParquetWriter(stream, schema, use_dictionary=dictionary_names)
    if suffix == ".arrow":
        return pa.ipc.new_file(stream, schema)
    stream.write(f"{','.join(schema.names)}\n".encode())
    return csv.CSVWriter(stream, schema, write_options=csv.WriteOptions(include_header=False))
