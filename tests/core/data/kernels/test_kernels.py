"""The basket parser, the block splitter and the vocabulary, against naive implementations."""

import csv
import io
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeride import InputError
from freeride.buffers import from_ragged, from_strings, to_ragged
from freeride.data.kernels import _checks, _codes, _lines, _runs, _vocabulary

PIECES = [b",", b",", b'"', b"\n", b"\r", b" ", b"\t", b"\0", b"\x0b", b"a", b"b", b"\xff", b"-"]
texts = st.lists(st.sampled_from([*PIECES, b"12345678", b"long label!"]), max_size=40).map(b"".join)
delimiters = st.sampled_from([b",", b" ", b"\t"])


def parse_naively(text, delimiter):
    """Return rows of trimmed fields with their end offsets, or None if a quote is malformed."""
    ends = rb"\r\n" + (rb" \t" if delimiter == b" " else delimiter)
    leading = b" \t\0" if delimiter == b" " else b" \t\0".replace(delimiter, b"")
    trailing = b"\0" if delimiter == b" " else leading
    field = re.compile(
        rb'[%b]*+(?:"((?:[^"]|"")*+)"[%b]*|(?!")([^%b]*))([%b])' % (leading, trailing, ends, ends)
    )
    rows, row, offset = [], [], 0
    while offset < len(text):
        if not (match := field.match(text, offset)):
            return None
        value = match[2] if match[1] is None else match[1].replace(b'""', b'"')
        row.append(value.strip(b" \t\0"))
        offset = match.end()
        if match[3] in b"\r\n":
            rows.append((row, offset))
            row = []
    return rows


def parse_with_kernel(text, delimiter, **options):
    vocabulary = _vocabulary.Vocabulary()
    lines = _lines.parse_lines(text, vocabulary, ord(delimiter), **options)
    offsets, label_bytes = vocabulary.get_labels()
    labels = [label_bytes[offsets[code] : offsets[code + 1]].tobytes() for code in lines.codes]
    return [
        labels[first:stop] for first, stop in zip(lines.offsets, lines.offsets[1:], strict=False)
    ]


@settings(max_examples=1500)
@given(texts, delimiters)
def test_parser(text, delimiter):
    text += b"\n"
    rows = parse_naively(text, delimiter)
    if rows is None:
        with pytest.raises(_lines.MalformedLineError):
            parse_with_kernel(text, delimiter)
        return
    nonblank_rows = [row for row, _ in rows if any(row)]
    assert parse_with_kernel(text, delimiter) == [
        list(dict.fromkeys(filter(None, row))) for row in nonblank_rows
    ]
    if delimiter != b" ":
        assert parse_with_kernel(text, delimiter, keep_cells=True) == nonblank_rows
    header = re.search(rb"(?<![^\r\n])a[\r\n]", text)
    assert _lines.count_lines(text, ord(delimiter), b"a")[3] == (header.start() if header else -1)
    assert _lines.count_lines(text, ord(delimiter))[0] == len(text.splitlines())
    if b'"' not in text and b"\v" not in text:
        assert (
            sum(_lines.count_lines(text, ord(delimiter))[1:3])
            == _lines.parse_lines(text, _vocabulary.Vocabulary(), ord(delimiter)).blank_row_count
        )


@settings(max_examples=500)
@given(texts)
def test_find_stray_quote(text):
    text += b"\n"
    fields = re.finditer(
        rb'[ \t\0]*+("(?:[^"]|"")*+(?:"|\Z))?[ \t\0]*+([^,\r\n]*)(?:.|\Z)', text, re.S
    )
    strays = (f.start(1) for f in fields if f[1] and f[2] and re.search(rb"[\r\n]", f[1]))
    assert _lines.find_stray_quote(text, ord(",")) == next(strays, -1)


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.text('0007x., "\n', max_size=4), max_size=4), max_size=20),
    st.sampled_from(",; "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_find_leading_zero_columns(rows, delimiter, quoting):
    csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    text, delimiter_byte = out.getvalue().encode(), ord(delimiter)
    code = re.compile(rf' *0(x|\d+($|[ "\n{delimiter}]))')
    expected = [
        any(code.match(cell) for row in rows for cell in row[at : at + 1]) for at in range(3)
    ]
    assert _lines.find_leading_zero_columns(text, delimiter_byte, 3).tolist() == expected
    begins = re.search(rf'(^|[ "\n{delimiter}])0[x\d]', out.getvalue())
    assert _checks.can_have_leading_zeros(text, delimiter_byte) == bool(begins)


@settings(max_examples=1000)
@given(texts, delimiters, st.data())
def test_scan_finds_the_ends_of_records(text, delimiter, data):
    text += b"\n"
    split_offset = data.draw(st.integers(0, len(text) - 1))
    _, state, _ = _lines.scan_records(text[:split_offset], ord(delimiter), _lines.FIELD_START)
    end, last, _ = _lines.scan_records(text[split_offset:], ord(delimiter), state)
    for start in range(4):
        expected = _lines.scan_records(text, ord(delimiter), start)
        assert (
            _lines.scan_records(text, ord(delimiter), start, window_size=split_offset // 2 + 1)
            == expected
        )
    assert (
        _lines.scan_records(text, ord(delimiter), 0, False)[0] == re.search(rb"[\r\n]", text).end()
    )
    if (rows := parse_naively(text, delimiter)) is not None:
        assert split_offset + end == next(stop for _, stop in rows if stop > split_offset)
        assert last == _lines.FIELD_START


@settings(max_examples=200)
@given(st.lists(st.text("ab\0é", max_size=70)), st.integers(0, 3))
def test_vocabulary(labels, padding_factor):
    labels = labels + [f"{'x' * 7 * (n % 4)}{n}" for n in range(700 * padding_factor)] + labels
    vocabulary = _vocabulary.Vocabulary()
    codes = vocabulary.add(*to_ragged(from_strings(labels)))
    distinct = list(dict.fromkeys(labels))
    found = from_ragged(*vocabulary.get_labels()).to_pylist()
    assert (len(found), [found[code] for code in codes]) == (len(distinct), labels)
    assert [found[at] for at in _vocabulary.argsort_labels(*vocabulary.get_labels())] == sorted(
        distinct
    )
    arrays = to_ragged(from_strings(labels))
    starts = np.zeros(len(labels), np.uint8)
    _vocabulary.mark_run_starts(*arrays, starts)
    assert starts[1:].tolist() == [a != b for a, b in pairwise(labels)]
    buckets = _vocabulary.hash_to_buckets(arrays[0].astype(np.int64), arrays[1], 7).tolist()
    assert len(set(zip(labels, buckets, strict=True))) == len(distinct)


def test_labels_that_differ_only_in_trailing_nuls():
    offsets, text = build_ragged([b"a" + bytes(count) for count in range(99, -1, -1)], "u1")
    assert _vocabulary.argsort_labels(offsets, text).tolist() == [*range(99, -1, -1)]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (70, 33)])
def test_convert_mask_to_csr(shape, order):
    mask = np.random.default_rng(0).integers(2, size=shape).astype(np.uint8, order)
    offsets, items = _codes.convert_mask_to_csr(mask)
    found = [items[first:stop].tolist() for first, stop in pairwise(offsets)]
    assert found == [np.flatnonzero(row).tolist() for row in mask]


def build_ragged(rows, dtype):
    return np.cumsum([0, *map(len, rows)]), np.array([x for row in rows for x in row], dtype)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2**62),
            st.binary(max_size=20) | st.just(b"k" * 200),
            st.lists(st.integers(0, 2**31 - 1), min_size=1, max_size=6) | st.just([7] * 130),
        )
    )
)
def test_packed_runs_round_trip(runs):
    positions, keys, items = zip(*runs, strict=True) if runs else ((), (), ())
    targets = np.arange(len(runs), dtype=np.int32) % 3
    parts = _runs.pack_runs(
        np.array(positions, "i8"), build_ragged(keys, "u1"), build_ragged(items, "i4"), targets, 3
    )
    positions, *arrays = _runs.unpack_runs(np.concatenate(parts))
    keys, items = ([values[a:b].tolist() for a, b in pairwise(ends)] for ends, values in arrays)
    found = zip(positions.tolist(), map(bytes, keys), items, strict=True)
    assert list(found) == runs[::3] + runs[1::3] + runs[2::3]


WORDS = [
    ",",
    ",",
    ";",
    '"',
    "\n",
    "\n",
    "\r\n",
    " ",
    "\t",
    "a",
    "b",
    "0",
    "1",
    "2.5",
    "NA",
    "é",
    "\0",
]
REQUESTS = [
    {},
    {"layout": "baskets"},
    {"layout": "onehot"},
    {"layout": "table"},
    {"basket": 1, "item": 2},
    {"kind": "table"},
    {"kind": "table", "label": 1},
    {"kind": "matrix"},
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(WORDS), max_size=30).map("".join), st.sampled_from(REQUESTS))
def test_any_text_is_read_or_rejected_whatever_the_blocks(read, tmp_path_factory, text, options):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())

    def try_read():
        try:
            result = read(path, threads=1, **options)
        except InputError:
            return None
        if result.items is not None:
            return result.baskets
        return result.values.tolist() if options["kind"] == "matrix" else result.columns

    expected = try_read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("freeride.data.readers.text_blocks.MAX_TEXT_BLOCK_BYTES", 3)
        assert try_read() == expected
