"""`--item-table`: replaces each item by its label in a table, such as a name or a category."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import xxhash

import freeride
from freeride import (
    Baskets,
    Collect,
    Data,
    InputError,
    Into,
    Pass,
    Steps,
    UsageError,
    hookimpl,
    match_categories,
)
from freeride.buffers import from_objects, from_strings, take
from freeride.wording import counted
from freeride_plugins.associations.items import are_integers, format_examples

#: The label of each item, by the item's text. Results store it as JSON.
type ItemLabels = Mapping[str, str | int]


def read_item_labels(source: Any, key_column: str | None, label_column: str | None) -> ItemLabels:
    """Read a table, or without column names a mapping. An item without a label is omitted."""
    if key_column is None or label_column is None:
        pairs = list(source.items())
    else:
        names = list(dict.fromkeys([str(key_column), str(label_column)]))
        reader = _PairReader(str(key_column), str(label_column))
        pairs = freeride.run(reader, source, columns=names, categorical=names, threads=1)
    labels: dict[str, str | int] = {}
    for key, value in pairs:
        label = _normalize_label(value)
        if key is None or label is None:
            continue
        if labels.setdefault(str(key), label) != label:
            raise InputError(
                f"The item table gives the item {key!r} two labels: {labels[str(key)]!r} and "
                f"{label!r}. Keep one row for each item."
            )
    return labels


def _normalize_label(value: Any) -> str | int | None:
    """Return an integer, trimmed text, or None for blank text and for missing values of pandas."""
    if type(value) is int:
        return value
    text = str(value).strip()
    is_missing = not isinstance(value, str) and text in ("None", "nan", "<NA>", "NaT")
    return None if is_missing or not text else text


@dataclass
class _PairReader:
    """Returns the distinct pairs of values of two columns."""

    input: ClassVar = "table"

    key_column: str
    label_column: str

    @hookimpl
    def iterate(self, data: Data) -> Steps[list[tuple[Any, Any]]]:
        table = yield from data.take()
        names = [column.name for column in data.columns]
        columns = []
        for column, codes in zip(data.columns, table.columns, strict=True):
            assert column.categories is not None
            values = [*column.categories.to_pylist(), None]
            columns.append([values[code] for code in codes.tolist()])
        # The columns come in the order of the file, in which an option may give one by its number.
        key_index = names.index(self.key_column) if self.key_column in names else None
        if key_index is None and self.label_column in names:
            key_index = len(names) - 1 - names.index(self.label_column)
        if key_index is None:
            raise UsageError(f"Give --item-key and --item-label as {' and '.join(names)}.")
        return list(zip(columns[key_index], columns[-1 - key_index], strict=True))


def check_unchanged(data: Data, labels: ItemLabels) -> Steps[None]:
    """Fail if another rank, or the attempt that a checkpoint replays, read other `labels`."""
    digest = xxhash.xxh3_64_hexdigest(repr(sorted(labels.items())).encode())
    into, tasks = {"digests": Collect()}, range(data.resources.ranks)
    total = yield Pass(_ReportDigest(digest), into, tasks, "check item table", brief=True)
    if set(total.digests) != {digest}:
        raise InputError(
            "The item table differs between the ranks, or has changed since the checkpoint."
        )


@dataclass
class _ReportDigest:
    digest: str

    @hookimpl
    def local_reduce(self, into: Into) -> None:
        into.digests.add(self.digest)


def relabel_items(data: Data, labels: ItemLabels) -> Data:
    """Return `data` with each item replaced by its label. Items that share a label are merged."""
    assert data.items is not None
    rows = match_categories(data.items, from_strings(list(labels)))
    values = list(labels.values())
    new_items: list[Any] = [
        values[row] if row >= 0 else item
        for item, row in zip(data.items.to_pylist(), rows.tolist(), strict=True)
    ]
    unknown = np.flatnonzero(rows < 0)
    if len(unknown):
        examples = format_examples(take(data.items, unknown).to_pylist())
        data.warn(
            f"The item table has no label for {counted(len(unknown), 'item')}, left as in the "
            f"input: {examples}."
        )
    if any(type(item) is not int for item in new_items):
        texts = list(map(str, new_items))
        new_items = list(map(int, texts)) if are_integers(texts) else texts
    codes = {item: code for code, item in enumerate(sorted(set(new_items)))}
    code_of = np.array([codes[item] for item in new_items], np.int32)

    def recode(chunk: Baskets) -> Baskets:
        if len(codes) == len(code_of):
            return replace(chunk, items=code_of[chunk.items])
        row_keys = np.arange(len(chunk) + 1) << 32
        keys = np.repeat(row_keys[:-1], np.diff(chunk.offsets)) | code_of[chunk.items]
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return replace(chunk, offsets=np.searchsorted(keys, row_keys), items=keys.astype(np.int32))

    items: pa.Array = from_objects(list(codes))
    return replace(data.map(recode), items=items)
