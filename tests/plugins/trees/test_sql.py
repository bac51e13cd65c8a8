"""The SQL export gives the tree's classes in DuckDB, SQLite and PostgreSQL."""

import datetime
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import freeride

POSTGRES_TYPES = {
    "double": "double precision",
    "float": "real",
    "int64": "bigint",
    "uint64": "numeric",
    "bool": "boolean",
    "string": "text",
    "binary": "bytea",
    "date32[day]": "date",
    "timestamp[s]": "timestamp",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=Asia/Tokyo]": "timestamptz",
}


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def decode_dictionaries(table):
    types = [getattr(field.type, "value_type", field.type) for field in table.schema]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def evaluate_in_duckdb(expression, table):
    with duckdb.connect(config={"threads": 1}) as database:
        database.sql("SET TimeZone = 'America/Lima'")
        database.register("input", table)
        return [value for (value,) in database.sql(f"SELECT {expression} FROM input").fetchall()]


def evaluate_in_sqlite(expression, table):
    """SQLite stores dates as ISO 8601 text, here in UTC."""
    columns = []
    for column in table.columns:
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))
        is_date = pa.types.is_temporal(column.type)
        columns.append((column.cast(pa.string()) if is_date else column).to_pylist())
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE input ({', '.join(map(quote_name, table.column_names))})")
        insert = f"INSERT INTO input VALUES ({', '.join('?' * len(columns))})"
        database.executemany(insert, zip(*columns, strict=True))
        return [value for (value,) in database.execute(f"SELECT {expression} FROM input")]


def evaluate_in_postgres(psql_command, expression, table):
    def format_field(value):
        text = f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
        return "" if value is None else '"' + text.replace('"', '""') + '"'

    table = decode_dictionaries(table)
    fields = [f"{quote_name(f.name)} {POSTGRES_TYPES[str(f.type)]}" for f in table.schema]
    rows = [[index, *row.values()] for index, row in enumerate(table.to_pylist())]
    script = [
        "SET TimeZone = 'America/Lima';",
        f"CREATE TEMPORARY TABLE input (row_index integer, {', '.join(fields)});",
        "COPY input FROM STDIN (FORMAT csv);",
        *(",".join(map(format_field, row)) for row in rows),
        "\\.",
        f"SELECT json_agg({expression} ORDER BY row_index) FROM input;",
    ]
    completed = subprocess.run(psql_command, input="\n".join(script).encode(), capture_output=True)
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


@pytest.fixture(scope="module")
def psql_command():
    """Start a PostgreSQL server that listens only on a socket in a temporary directory."""
    # Debian keeps the server's programs out of PATH.
    debian_paths = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join([*debian_paths, os.environ["PATH"]]))
    if pg_ctl is None:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(pg_ctl).resolve().parent
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with tempfile.TemporaryDirectory() as directory:
        # The server refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(directory, user)
        run = partial(subprocess.run, check=True, user=user, cwd=directory, env=environment)
        run([programs / "initdb", "-NU", "test", "-Atrust", "-EUTF8", "--no-locale", "data"])
        options = f"-k {directory} -p 5432 -c listen_addresses='' -c fsync=off"
        run([pg_ctl, "start", "-D", "data", "-l", "log", "-o", options])
        try:
            server = f"host={directory} port=5432 user=test dbname=postgres client_encoding=UTF8"
            yield [programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", server]
        finally:
            run([pg_ctl, "stop", "-D", "data", "-m", "immediate"])


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture
def evaluate(database, request):
    if database == "postgres":
        return partial(evaluate_in_postgres, request.getfixturevalue("psql_command"))
    return evaluate_in_duckdb if database == "duckdb" else evaluate_in_sqlite


def test_mixed_rows_get_the_predicted_classes(evaluate, mixed_tree, mixed_rows, mixed_leaves):
    expected = mixed_tree.classes[mixed_tree.node_classes[mixed_leaves]]
    assert evaluate(mixed_tree.to_sql(), mixed_rows) == expected.tolist()


#: Each column, with the databases that have no type for its values.
DISTINCT_VALUES = {
    "int64": (pa.array([2**62, 2**62 + 1, 2**62 + 4, -(2**63)]), ()),
    "uint64": (pa.array([2**64 - 1, 2**64 - 2, 0], pa.uint64()), ("sqlite",)),
    "extremes": (
        pa.array([-np.inf, -1.7976931348623157e308, 5e-324, 1e-323, 1e22, np.inf, np.nan]),
        (),
    ),
    "adjacent floats": (pa.array([0.1, np.nextafter(0.1, 1), None]), ()),
    "zero": (pa.array([0.0, 1, np.nan]), ()),
    "ns": (pa.array([1, 2, 1001, None], pa.timestamp("ns")), ("postgres",)),
    "seconds": (pa.array([1, 2, 86_400, None], pa.timestamp("s")), ()),
    "time zone": (pa.array([1, 2, 86_400, None], pa.timestamp("us", "Asia/Tokyo")), ()),
    "escapes": (pa.array(["a\tb", "a", "\\'", "x\\\\", "\x1b[0m", "a\r\nb", None]), ()),
    "nul": (pa.array(["a\0b", "a", None]), ("postgres",)),
    "binary": (pa.array([b"p", b"a, b", b"q", None]), ()),
    "integer categories": (pa.array([3, -1, 20]).dictionary_encode(), ()),
    "infinite categories": (pa.array([np.inf, -np.inf, 0]).dictionary_encode(), ()),
}


@pytest.mark.parametrize(
    ("name", "database"),
    [
        (name, database)
        for name, (_, unsupported) in DISTINCT_VALUES.items()
        for database in ("duckdb", "sqlite", "postgres")
        if database not in unsupported
    ],
)
def test_every_value_is_separated_from_its_neighbours(name, evaluate):
    table = pa.table({"x": DISTINCT_VALUES[name][0]})
    classes = list(range(len(table)))
    assert evaluate(freeride.run("spies", table, label=classes).to_sql(), table) == classes


@pytest.mark.parametrize("database", ["duckdb", "sqlite"])
def test_arbitrary_binary_categories_and_classes(evaluate):
    values = [b"a\0b", b"\\", b"it's", "é".encode(), b"p"]
    table = pa.table({"x": values, "y": values})
    assert evaluate(freeride.run("spies", table, label="y").to_sql(), table) == values


def test_zero_is_not_missing_where_the_string_nan_converts_to_zero():
    """MySQL converts 'NaN' to 0 in a comparison with a number."""
    table = pa.table({"x": [0.0, 1, None]})
    expression = freeride.run("spies", table, label=[0, 0, 1]).to_sql()
    assert evaluate_in_duckdb(expression.replace("'NaN'", "0"), table) == [0, 0, 1]


@pytest.mark.parametrize("labels", ["aab", "aba", "abb"])
def test_date_markers_are_missing(evaluate, labels, tmp_path):
    days = ["2024-01-01", "2024-02-01", "1900-01-01"]
    (tmp_path / "days.csv").write_text("\n".join(["day", *days]))
    tree = freeride.run("spies", tmp_path / "days.csv", label=list(labels), missing=days[2])
    table = pa.table({"day": [*map(datetime.date.fromisoformat, days)]})
    assert evaluate(tree.to_sql(), table) == list(labels)


@pytest.mark.parametrize("classes", [[False, True], [-1, 2**40], [0.1, 2.0], ["same", "same"]])
def test_classes_keep_their_type(classes):
    table = pa.table({"x": [1, 2]})
    tree = freeride.run("spies", table, label=pa.array(classes).dictionary_encode())
    assert repr(evaluate_in_duckdb(tree.to_sql(), table)) == repr(classes)


def test_deep_tree(evaluate, deep_tree):
    assert evaluate(deep_tree.to_sql(), pa.table({"1": np.arange(1200.0)})) == [0, 1] * 600


def test_names_that_differ_only_in_case_are_refused():
    tree = freeride.run("spies", pa.table({"x": [1, 1], "X": [1, 2]}), label=[0, 1])
    with pytest.raises(freeride.UsageError, match="'x' and 'X' for one column"):
        tree.to_sql()
