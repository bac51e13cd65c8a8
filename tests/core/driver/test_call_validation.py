"""Ranks that were given different things are refused, not merged into a wrong result."""

import numpy as np
import pyarrow as pa
import pytest

import freeride

pytestmark = pytest.mark.mpi
ROWS = np.random.default_rng(0).random((500, 2))
FORMS = {
    "array": lambda rows: rows,
    "lists": np.ndarray.tolist,
    "arrow": lambda rows: pa.table({"x": rows[:, 0]}),
    "pandas": lambda rows: pytest.importorskip("pandas").DataFrame(rows, index=rows[:, 0]),
    "polars": lambda rows: pytest.importorskip("polars").DataFrame(rows),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_parts_need_local(comm, form):
    assert freeride.run("kmeans", form(ROWS), comm=comm).sizes.sum() == 500
    for part in (ROWS + comm.rank, ROWS[comm.rank :]):
        with pytest.raises(freeride.UsageError, match=r"Rank 1 has other data.*freeride\.local"):
            freeride.run("kmeans", form(part), comm=comm)


def test_baskets_need_local(comm):
    sparse = pytest.importorskip("scipy.sparse")
    same = [{"tea", "jam", "bread"}]
    assert len(freeride.run("fpgrowth", same, min_count=1, comm=comm)) == 7
    for part in ([{"tea", str(comm.rank)}], sparse.coo_array(np.eye(1, comm.size, comm.rank))):
        with pytest.raises(freeride.UsageError, match="other data"):
            freeride.run("fpgrowth", part, min_count=1, comm=comm)


def test_local_on_some_ranks_only(comm):
    with pytest.raises(freeride.UsageError, match="other data"):
        freeride.run("kmeans", freeride.local(ROWS) if comm.rank else ROWS, comm=comm)


@pytest.mark.parametrize("name", ["k", "seed", "chunk_rows", "init"])
def test_options_must_be_equal(comm, name):
    value = ROWS[:3] + comm.rank if name == "init" else 3 + comm.rank
    with pytest.raises(freeride.UsageError, match=f"Rank 1 has another {name}="):
        freeride.run("kmeans", ROWS, comm=comm, **{name: value})


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars"])
def test_equal_frames_of_any_types_pass(comm, library):
    table = pa.table(
        {
            "time": pa.array([1, None, 3] * 50, pa.timestamp("ns", "UTC")),
            "day": pa.array([1, 2, None] * 50, pa.date32()),
            "kind": pa.array(["a", None, "b"] * 50).dictionary_encode(),
            "price": pa.array([1, None, 3] * 50, pa.decimal128(5, 2)),
            "extra": [{"a": [1]}, None, {"a": []}] * 50,
            "class": [0, 1, 2] * 50,
        }
    )
    module = pytest.importorskip(library)
    frame = {"pyarrow": lambda: table, "pandas": table.to_pandas}.get(
        library, lambda: module.DataFrame(table)
    )()
    assert len(freeride.run("spies", frame, label="class", ignore="extra", comm=comm)) == 5
