"""Result files that were edited, or are modified after loading."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import freeride
from freeride import InputError, TableResult, UsageError

TABLE = pa.table({"n": range(50_000), "word": ["tea", "jam"] * 25_000})
DESCRIPTION = {"version": 1, "plugin": "mine", "options": {}, "metadata": {}}


def write_result(path, description, table=TABLE):
    pq.write_table(table.replace_schema_metadata({"freeride": description}), path)
    return path


@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
@pytest.mark.parametrize("replacement", [TABLE[:1], TABLE[::-1], pa.table({"other": [1]})])
def test_overwriting_a_loaded_file_is_an_error_and_spares_rows_in_memory(
    tmp_path, suffix, replacement
):
    path, other_path = tmp_path / f"result{suffix}", tmp_path / f"other{suffix}"
    TableResult(TABLE).save(path)
    TableResult(replacement).save(other_path)
    result = freeride.load(path)
    rows = result.to_arrow()
    shutil.copy2(other_path, path)
    assert rows == TABLE
    with pytest.raises(InputError, match="modified after it was loaded"):
        result.to_arrow()


@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
def test_a_loaded_file_may_be_replaced_by_a_rename(tmp_path, suffix):
    TableResult(TABLE).save(path := tmp_path / f"result{suffix}")
    result = freeride.load(path)
    TableResult(TABLE[:1]).save(path)
    assert result.to_arrow() == TABLE
    assert pa.Table.from_batches(result.records.read(["word", "n"])) == TABLE.select([1, 0])


@pytest.mark.parametrize("key", ["plugin", "options", "metadata", "costs"])
@pytest.mark.parametrize("value", [3, [[]]])
def test_a_description_field_of_the_wrong_type_is_named(tmp_path, key, value):
    path = write_result(tmp_path / "result.parquet", json.dumps(DESCRIPTION | {key: value}))
    with pytest.raises(InputError, match=f"damaged: its '{key}'"):
        freeride.load(path)


@pytest.mark.parametrize("depth", [2000, 1_000_000])
def test_deeply_nested_json_is_rejected(tmp_path, depth):
    nested = "[" * depth + "]" * depth
    description = json.dumps(DESCRIPTION | {"options": {"k": "NESTED"}}).replace('"NESTED"', nested)
    (json_path := tmp_path / "nested.json").write_text(f'{{"plugin": {nested}, "by_pass": []}}')
    for path in write_result(tmp_path / "result.parquet", description), json_path:
        with pytest.raises(InputError, match="not a result"):
            freeride.load(path)
    with pytest.raises(InputError, match="not a file that --stats wrote"):
        TableResult(TABLE).report(tmp_path / "report.html", stats=json_path)


def test_metadata_that_could_not_be_loaded_is_not_saved(tmp_path):
    metadata = {"nested": json.loads("[" * 101 + "]" * 101)}
    with pytest.raises(UsageError, match="over 100 levels"):
        TableResult(TABLE, metadata).save(tmp_path / "result.arrow")


def test_metadata_that_restore_cannot_use_is_an_input_error(tmp_path):
    class ScaledResult(TableResult):
        @classmethod
        def restore(cls, records, metadata):
            return cls(records, {"scale": float(metadata["scale"])})

    for metadata in {}, {"scale": None}, {"scale": "large"}:
        description = json.dumps(DESCRIPTION | {"metadata": metadata})
        with pytest.raises(InputError, match=r"result\.parquet is damaged"):
            ScaledResult.load(write_result(tmp_path / "result.parquet", description))


@pytest.mark.parametrize(
    ("column", "output_name"),
    [
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "result.csv"),
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), "result.parquet"),
        (pa.array([1], pa.timestamp("s", "No/Zone")), "result.jsonl"),
        (pa.array([2**62], pa.timestamp("s")), "result.html"),
    ],
)
def test_values_that_a_format_cannot_represent_are_an_input_error(tmp_path, column, output_name):
    result = TableResult(pa.table({"value": column}))
    write = result.report if output_name.endswith(".html") else result.save
    with pytest.raises(InputError, match="Cannot convert the result's rows"):
        write(tmp_path / output_name)
    assert not list(tmp_path.iterdir())
