"""The functions of freeride.h, called through ctypes."""

import ctypes
import gc
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import freeride
from freeride.embed import session

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="embedding needs Linux")

EMBED = Path(session.__file__).parent
CODES = {"float32": 1, "float64": 2, "int32": 3, "int64": 4}
POINTS = np.array([[0, 0], [0, 2], [10, 0], [10, 2]], np.float32)


class RefusedError(Exception):
    pass


class Host:
    def __init__(self, comm=-1):
        self.library = ctypes.CDLL(EMBED / f"libfreeride{sysconfig.get_config_var('EXT_SUFFIX')}")
        self.library.freeride_error.restype = ctypes.c_char_p
        self.session = ctypes.c_void_p()
        assert self.library.freeride_open(ctypes.byref(self.session), comm) == 0

    def call(self, function, *arguments):
        status = getattr(self.library, f"freeride_{function}")(
            self.session, *map(self.to_c_value, arguments)
        )
        text = self.library.freeride_error(self.session).decode()
        if status:
            raise RefusedError(f"{status}: {text}")
        assert text == ""

    @staticmethod
    def to_c_value(value):
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, int):
            return ctypes.c_int64(value)
        return value if value is None else str(value).encode()

    def run(self, plugin, rows, options=None):
        self.call("run", plugin, *describe_array(rows), options)

    def read(self, name, dtype="float64"):
        shape = np.zeros(2, np.int64)
        self.call("shape", name, shape, shape[1:])
        buffer = np.empty(shape, dtype)
        self.call("read", name, buffer, CODES[dtype], buffer.size)
        return buffer.tolist()


def describe_array(array):
    return array, CODES[array.dtype.name], *(*array.shape, 0)[:2]


@pytest.fixture
def host():
    host = Host()
    yield host
    host.library.freeride_close(host.session)


@pytest.fixture
def clustered(host):
    host.call("set_array", "init", *describe_array(POINTS[::2].copy()))
    host.run("kmeans", POINTS, "max-passes=5 tolerance=0 threads=2 memory=10MB")
    return host


def test_attributes_and_columns_are_arrays(clustered):
    assert clustered.read("centers", "float32") == [[0, 1], [10, 1]]
    assert clustered.read("size", "int32") == clustered.read("sizes") == [[2], [2]]
    assert clustered.read("inertia") == [[4]]


def test_predictions_join_the_result(clustered):
    clustered.call("predict", *describe_array(np.array([[9, 9], [1, 1]])))
    assert clustered.read("prediction", "int64") == [[1], [0]]
    assert clustered.read("centers") == [[0, 1], [10, 1]]
    clustered.call("predict", None, 2, 0, 2)
    assert clustered.read("prediction", "int32") == []


def test_save(clustered, tmp_path):
    clustered.call("save", tmp_path / "café.parquet")
    assert freeride.load(tmp_path / "café.parquet").centers.tolist() == [[0, 1], [10, 1]]


def test_an_array_option_serves_one_run(clustered):
    clustered.run("kmeans", POINTS, "k=1")
    assert clustered.read("centers") == [[5, 1]]


def test_labels_and_queries(host):
    host.call("set_array", "label", *describe_array(np.array([7, 7, 9, 9], np.int32)))
    host.call("set_array", "queries", *describe_array(np.array([[10.0, 3]])))
    host.run("knn", POINTS, "k=2")
    assert host.read("indices", "int64") == [[3, 2]]
    assert host.read("prediction", "int32") == [[9]]


def test_baskets(host):
    offsets, items = np.array([0, 2, 2, 5]), np.array([4, 1, 1, 4, 2], np.int32)
    host.call("run_baskets", "fpgrowth", offsets, items, 3, "min_count=2")
    members, ends, counts = (
        np.ravel(host.read(name, "int64")) for name in ("items", "items.offsets", "count")
    )
    result = [sorted(itemset) for itemset in np.split(members, ends[1:-1])]
    assert sorted(zip(result, counts, strict=True)) == [([1], 2), ([1, 4], 2), ([4], 2)]
    with pytest.raises(RefusedError, match=r"2: .*never decrease"):
        host.call("run_baskets", "fpgrowth", offsets[::-1].copy(), items, 3, None)
    with pytest.raises(RefusedError, match=r"2: .*one is -4"):
        host.call("run_baskets", "fpgrowth", offsets, -items, 3, None)


PLUGIN = """
from collections.abc import Sequence
from dataclasses import dataclass
import numpy as np
from freeride import hookimpl

@dataclass
class Echo:
    flag: bool = True
    terms: Sequence[float] = ()
    text: str = ""

    @hookimpl
    def iterate(self, data):
        yield from ()
        if self.text == "raise":
            raise KeyError("boom")
        if self.text:
            return {"length": len(self.text), "large": 2**40, "huge": 1e300, "text": self.text}
        return np.array([self.flag, *self.terms])
"""


def test_a_plugin_in_a_file_with_each_kind_of_option_and_result(host, tmp_path):
    (plugin := tmp_path / "echo.py").write_text(PLUGIN)
    host.run(plugin, POINTS, "flag=false terms=1.5 terms=2")
    assert host.read("value") == [[0], [1.5], [2]]
    host.run(plugin, POINTS, "text='a b=c'")
    assert host.read("length", "int32") == [[5]]
    for name, dtype in ("large", "int32"), ("huge", "float32"), ("text", "int32"):
        with pytest.raises(RefusedError, match=r"do not fit|does not hold numbers"):
            host.read(name, dtype)
    with pytest.raises(RefusedError, match=r"(?s)1: Echo.iterate failed.*echo.py\", line 17"):
        host.run(plugin, POINTS, "text=raise")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("kmeens", POINTS, 1, 4, 2, None), "Did you mean 'kmeans'"),
        ((None, POINTS, 1, 4, 2, None), "There is no plugin ''"),
        (("kmeans", POINTS, 1, 4, 2, "kk=2"), "no option 'kk'"),
        (("kmeans", POINTS, 1, 4, 2, "k=two"), "k cannot be 'two'"),
        (("kmeans", POINTS, 1, 4, 2, "--k 2"), "name=value"),
        (("kmeans", POINTS, 1, 4, 2, "k='2"), "No closing quotation"),
        (("kmeans", POINTS, 9, 4, 2, None), "The type 9"),
        (("kmeans", POINTS, 1, -4, 2, None), "cannot have the shape"),
        (("kmeans", None, 1, 4, 2, None), "null pointer"),
    ],
)
def test_a_bad_run_is_refused_and_leaves_no_stale_result(clustered, arguments, message):
    with pytest.raises(RefusedError, match=f"^2: .*{message}"):
        clustered.call("run", *arguments)
    with pytest.raises(RefusedError, match="There is no result"):
        clustered.read("centers")


@pytest.mark.parametrize(
    ("name", "code", "capacity", "message"),
    [
        ("centers", 2, 3, "has 4 values, but the buffer holds 3"),
        ("centers", 4, 4, "float64 values of 'centers' do not fit in int64"),
        ("centres", 2, 4, "Did you mean 'centers'"),
        ("size.offsets", 2, 4, "does not hold lists"),
    ],
)
def test_a_bad_read_writes_nothing(clustered, name, code, capacity, message):
    buffer = np.full(4, -1.0)
    with pytest.raises(RefusedError, match=message):
        clustered.call("read", name, buffer, code, capacity)
    assert (buffer == -1).all()


def test_no_session(host):
    assert host.library.freeride_save(None, b"x.csv") == 1
    assert host.library.freeride_error(None) == b"There is no session."
    host.library.freeride_close(None)


def test_calls_retain_no_objects(clustered):
    def count_blocks_after(calls):
        buffer = np.empty(4)
        for _ in range(calls):
            clustered.call("read", "centers", buffer, 2, 4)
        gc.collect()
        return sys.getallocatedblocks()

    before = count_blocks_after(100)
    assert count_blocks_after(5000) - before < 1000


@pytest.mark.mpi
def test_ranks_share_a_result_and_an_error(comm):
    host = Host(comm.py2f())
    last = comm.rank == comm.size - 1
    with pytest.raises(RefusedError, match="null pointer"):
        host.call("run", "kmeans", None if last else POINTS, 1, 4, 2, "k=1")
    host.call("run", "kmeans", *(describe_array(POINTS) if last else (None, 1, 0, 0)), "k=1")
    assert host.read("centers") == [[5, 1]]
    host.library.freeride_close(host.session)
