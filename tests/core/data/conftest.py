from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pytest

import freeride
from freeride import Keep, Pass, hookimpl


@dataclass
class ReceivedData:
    """The data that a plugin receives, as Python values."""

    chunks: list
    items: Any
    schema: tuple
    label: Any
    note: str = ""
    stats: Any = None

    @property
    def baskets(self):
        items = self.items.to_pylist()
        return [
            sorted(items[code] for code in chunk.items[start:stop])
            for chunk in self.chunks
            for start, stop in zip(chunk.offsets, chunk.offsets[1:], strict=False)
        ]

    @property
    def keys(self):
        return pa.Table.from_batches(chunk.keys for chunk in self.chunks).to_pydict()

    @property
    def values(self):
        return np.concatenate([chunk.values for chunk in self.chunks])

    @property
    def columns(self):
        return {
            column.name: [
                value
                for chunk in self.chunks
                for value in decode_values(column, chunk.columns[index], chunk.missing[index])
            ]
            for index, column in enumerate(self.schema)
        }

    @property
    def labels(self):
        return [value for chunk in self.chunks for value in decode_values(self.label, chunk.labels)]

    @property
    def weights(self):
        assert {chunk.weights.dtype.name for chunk in self.chunks} == {"float64"}
        return np.concatenate([chunk.weights for chunk in self.chunks]).tolist()

    @property
    def types(self):
        return [c.dtype if c.kind == "number" else c.unit or c.kind for c in self.schema]


def decode_values(column, values, missing=None):
    assert values.dtype == column.dtype
    if column.kind == "category":
        categories = [*column.categories.to_pylist(), None]
        return [categories[code] for code in values]
    missing_mask = values != values if missing is None else missing
    decoded = values.view(f"M8[{column.unit}]").astype(str) if column.unit else values
    return [
        None if is_missing else value
        for value, is_missing in zip(decoded.tolist(), missing_mask, strict=True)
    ]


@dataclass
class ChunkCollector:
    """Runs two passes, since the second may read the chunks from the cache."""

    input: ClassVar = "baskets"
    expects: ClassVar = None
    between_passes: ClassVar = staticmethod(lambda: None)
    label: Any = None
    weight: Any = None

    @hookimpl
    def iterate(self, data):
        if not self.caches:
            data.stop_caching()
        yield Pass(self, {"chunks": Keep(optional=True)})
        self.between_passes()
        chunks = list((yield Pass(self, {"chunks": Keep()})).chunks)
        assert [chunk.index for chunk in chunks] == list(range(data.chunk_count))
        assert [chunk.start for chunk in chunks] == data.starts[:-1].tolist()
        assert [len(chunk) for chunk in chunks] == np.diff(data.starts).tolist()
        if data.items is not None:
            assert all(data.keys == getattr(chunk.keys, "schema", None) for chunk in chunks)
            assert data.items.to_pylist() == sorted(data.items.to_pylist())
            assert {(c.offsets.dtype.name, c.items.dtype.name) for c in chunks} == {
                ("int64", "int32")
            }
        return ReadResult(ReceivedData(chunks, data.items, data.columns, data.label))

    @hookimpl
    def local_reduce(self, chunk, into):
        into.chunks.add(chunk)


@dataclass
class ReadResult(freeride.Result):
    data: ReceivedData
    save = load = write = summary = None


@pytest.fixture(scope="session")
def read():
    """Return a function that reads a source for a plugin with the input `kind`."""

    def run(
        source, kind="baskets", expects=None, between_passes=lambda: None, label=None, **options
    ):
        attributes = {
            "input": kind,
            "expects": expects,
            "between_passes": staticmethod(between_passes),
        }
        attributes["keyed"] = options.pop("keyed", False)
        attributes["caches"] = options.pop("caches", True)
        attributes["label_type"] = options.pop("label_type", "class")
        attributes["task"] = options.pop("task", None)
        plugin_class = dataclass(type("ChunkCollector", (ChunkCollector,), attributes))
        plugin = plugin_class(label, options.pop("weight", None))
        result = freeride.run(plugin, source, **options)
        result.data.note, result.data.stats = " ".join(result.notes), result.stats
        return result.data

    return run


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes unchanged and returns the path."""

    def write(content, name="input.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def limit_block_size(monkeypatch):
    """Return a function that limits the bytes in a block of text."""

    def set_limit(size=16):
        monkeypatch.setattr("freeride.data.readers.text_blocks.MAX_TEXT_BLOCK_BYTES", size)

    return set_limit
