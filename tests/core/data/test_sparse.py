"""`input = "sparse"`: scipy matrices, libsvm files and dense sources."""

import gzip
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytest
import scipy.sparse as sp

import freeride
from freeride import DataWarning, InputError, Pass, Sum, hookimpl
from freeride.testing import check_plugin

MATRIX = sp.random_array((60, 9), density=0.2, format="csr", rng=np.random.default_rng(1))
LABELS = np.arange(60) / 4


def to_dense(data):
    chunk = freeride.Sparse.join(data.chunks)
    assert {(c.offsets.dtype.name, c.indices.dtype.name) for c in data.chunks} == {
        ("int64", "int32")
    }
    matrix = sp.csr_array(
        (chunk.values, chunk.indices, chunk.offsets), (len(chunk), len(data.schema))
    )
    assert matrix.has_canonical_format
    return matrix.toarray().tolist()


def format_libsvm(matrix, labels):
    return "".join(
        f"{label} " + " ".join(f"{j + 1}:{value!r}" for j, value in enumerate(row) if value) + "\n"
        for label, row in zip(labels, matrix.toarray().tolist(), strict=True)
    )


@pytest.mark.parametrize(
    "convert", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.csr_array.toarray]
)
def test_matrix_arrives_with_labels_and_weights(read, convert):
    data = read(
        convert(MATRIX), "sparse", label=LABELS, label_type="auto", weight=LABELS, chunk_rows=7
    )
    assert to_dense(data) == MATRIX.toarray().tolist()
    assert data.labels == data.weights == LABELS.tolist()


def test_duplicates_are_summed_without_changing_the_source(read):
    matrix = sp.csr_array(([1, 2, 4], [2, 0, 2], [0, 3, 3]), (2, 3))
    assert to_dense(read(matrix, "sparse")) == [[2, 0, 5], [0, 0, 0]]
    assert matrix.indices.tolist() == [2, 0, 2]


def test_wide_input_is_never_dense(read, write_file):
    data = read(write_file("1 2000000000:3\n2 1:1\n"), "sparse", memory="1MB")
    assert (len(data.schema), data.schema[-1].name) == (2_000_000_000, "2000000000")
    assert data.chunks[0].indices.tolist() == [1_999_999_999, 0]
    assert len(read(sp.csr_array((100_000, 10**9)), "sparse").schema) == 10**9


def test_matrix_without_rows_has_an_empty_chunk(read):
    assert to_dense(read(MATRIX[:0], "sparse")) == []


def test_non_finite_value_names_its_cell(read):
    with pytest.raises(InputError, match="row 2: column 3 is nan"):
        read(sp.csr_array([[1, 0, 0], [0, 0, np.nan]]), "sparse")


def test_libsvm_syntax(read, write_file):
    text = "# title\r\n+1 qid:3 1:.5\t3:-2e1 # remark\r\n\r\n-1\r\n1 2:+4"
    data = read(write_file(gzip.compress(text.encode()), "input.svm.gz"), "sparse", label="label")
    assert to_dense(data) == [[0.5, 0, -20], [0, 0, 0], [0, 4, 0]]
    assert (data.label.kind, data.labels) == ("category", [1, -1, 1])


def test_libsvm_in_many_blocks(read, write_file, limit_block_size):
    limit_block_size(100)
    labels = [1] * 59 + [0.5]
    path = write_file("# a comment that fills a block\n" * 9 + format_libsvm(MATRIX, labels))
    data = read(path, "sparse", label="label", label_type="auto")
    assert (to_dense(data), data.labels) == (MATRIX.toarray().tolist(), labels)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 2:1", "must ascend"),
        ("1 2:nan", "'2:nan' is not index:value"),
        ("1,2 2:1", "label '1,2' is not one number"),
        ("1 2:1e999", "beyond the range"),
        ("1 99999999999:1", "must be below"),
    ],
)
def test_invalid_libsvm_line_is_named(read, write_file, line, message):
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        read(write_file(f"1 1:1\n\n{line}\n"), "sparse")


def test_new_libsvm_rows_follow_the_numbering_of_the_model(read, write_file):
    from_zero = read(write_file("1 0:1 2:1\n"), "sparse").schema
    from_one = read(write_file("1 1:1 3:1\n"), "sparse").schema
    assert to_dense(read(write_file("1 1:5\n"), "sparse", from_zero)) == [[0, 5, 0]]
    with pytest.warns(DataWarning, match="1 value beyond"):
        assert to_dense(read(write_file("1 1:5 4:1\n"), "sparse", from_one)) == [[5, 0, 0]]
    with pytest.raises(InputError, match="has the index 0"):
        read(write_file("1 0:5\n"), "sparse", from_one)
    with pytest.raises(InputError, match="9 columns, but it needs 3"):
        read(MATRIX, "sparse", from_one)


@dataclass
class Projection(freeride.Model):
    direction: np.ndarray

    def predict_chunk(self, chunk):
        shape = len(chunk), len(self.direction)
        rows = sp.csr_array((chunk.values, chunk.indices, chunk.offsets), shape)
        return {"prediction": rows @ self.direction}


@dataclass
class CorrelateColumns:
    input: ClassVar = "sparse"
    label_type: ClassVar = "number"
    result: ClassVar = Projection
    label: Any = None

    @hookimpl
    def iterate(self, data):
        return Projection((yield Pass(self, {"sums": Sum(len(data.columns), float)})).sums)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.sums.add(chunk.indices, chunk.values * chunk.labels.repeat(np.diff(chunk.offsets)))


def test_sparse_model_agrees_on_all_ranks_and_budgets(write_file, limit_block_size, tmp_path):
    limit_block_size(400)
    path, expected = write_file(format_libsvm(MATRIX, LABELS)), MATRIX.T @ LABELS
    for source, label in (path, "label"), (MATRIX, LABELS):
        model = check_plugin(CorrelateColumns, source, label=label)
        np.testing.assert_allclose(model.direction, expected)
    model.save(tmp_path / "model.npz")
    loaded = freeride.load(tmp_path / "model.npz", CorrelateColumns)
    np.testing.assert_allclose(loaded.predict(path), MATRIX @ expected)


def test_libsvm_beyond_the_budget_is_spilled(read, write_file):
    data = read(write_file("1 1:1 2:2 3:3 4:4\n" * 20_000), "sparse", memory="1MB", label="label")
    assert data.stats.bytes_spilled
    assert to_dense(data) == [[1, 2, 3, 4]] * 20_000
