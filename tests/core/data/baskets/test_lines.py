import bz2
import gzip
import lzma
import os
import threading
from compression import zstd
from functools import partial

import pyarrow as pa
import pytest

from freeride import InputError, UsageError

EXPECTED_BASKETS = [["jam"], ["jam", "tea"], ["bun", "tea", "é"]]
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize(
    "text",
    [
        "jam\njam,tea\ntea,bun,é\n",
        "jam,,\njam,tea,\ntea,bun,é",
        "\ufeffjam\r\njam;tea\r\ntea;bun;é\r\n",
        "jam\rjam\ttea\r\rtea\tbun\té\r",
        '"jam"\n jam , "tea" \n,,\n  \n"tea",bun,e\u0301\xa0\0\n\n',
        "sep=;\njam;jam\njam;tea\ntea;bun;é\n",
    ],
)
def test_text_variants(read, write_file, text):
    assert read(write_file(text)).baskets == EXPECTED_BASKETS


def test_note_lists_the_normalizations(read, write_file):
    note = read(write_file("a; a ;B\n;\nb\n")).note
    assert note == (
        "Read 2 baskets of 3 items; split at semicolons; did not merge labels that differ only "
        "in case: 'B', 'b'; merged 1 repeated item; skipped 1 empty row; trimmed 1 item."
    )


def test_labels_that_are_nearly_equal(read, write_file):
    result = read(write_file("green tea,jam,jam.\ngreen\xa0tea\n"))
    assert result.items.to_pylist() == ["green tea", "jam", "jam."]
    assert "a final period: 'jam', 'jam.'" in result.note


def test_items_stay_text(read, write_file):
    result = read(write_file('007,7,NA,None\n"tea, green",=1+1,<b>,12" pie,"a ""b""\nc"\n'))
    assert result.baskets == [
        ["007", "7", "NA", "None"],
        ['12" pie', "<b>", "=1+1", 'a "b"\nc', "tea, green"],
    ]


def test_two_padded_lines(read, write_file):
    assert read(write_file("a,b,\na,,\n")).baskets == [["a", "b"], ["a"]]


def test_fimi(read, write_file):
    assert read(write_file('1  2\t"3 \n\n#4 a,b\n', "x.DAT")).baskets == [
        ['"3', "1", "2"],
        ["#4", "a,b"],
    ]


def test_spmf_names(read, write_file):
    text = "@CONVERTED_FROM_TEXT\n@ITEM=1=green tea\n1 2\n% note\n@ITEM=2=a=b\n2 3\n"
    assert read(write_file(text, "x.txt")).baskets == [["a=b", "green tea"], ["3", "a=b"]]


@pytest.mark.parametrize(
    ("text", "format_name"), [("1 2 -1 3 -1 -2\n", "sequences"), ("3 5 1:30:1 3 5\n", "utilities")]
)
def test_other_spmf_files(read, write_file, text, format_name):
    with pytest.raises(InputError, match=format_name):
        read(write_file(text * 2, "x.txt"))


def test_options(read, write_file):
    path = write_file('A "title\n1:a:?\n2:b:c:d\n')
    result = read(path, skip_rows=1, delimiter=":", ignore=1, missing="?")
    assert result.baskets == [["a"], ["b", "c", "d"]]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("a,b\na,c\n", "layout='baskets'"),
        ("Item 1,Item 2\na,b\nc,\nd,\n", "skip_rows=1"),
        ("Sales in May\n\n" + "a,b\nc\n" * 10, "skip_rows=1"),
        ("Sales\n" + "1,2\n3\n" * 10, "skip_rows=1"),
        ("# Made: today\n# By: me\n" + "a,b\nc\n" * 2, "skip_rows=2"),
        ("TID,Items\n1,a,b\n2,a\n3,c,d,e\n", "skip_rows=1"),
        ("2024-01-01,a,b\n2024-01-02,a\n" * 5, r"ignore=\['1'\]"),
        ('"green tea,b"\n"b"\n"c,b"\n', "item='1', item_separator=','"),
        ("id,things\n1,a|b\n2,b|c\n", r"item='things', item_separator='\|'"),
        ("whole milk\ngreen tea\n", "delimiter=' '"),
        ("Sales\norder,item\n1,a\n1,b\n2,a\n", r"basket=\['order'\], item='item'"),
        ("order,item,note\n1,a,\n1,b,late\n2,a,\n", r"basket=\['order'\], item='item'"),
    ],
)
def test_ambiguous_file_stops_the_run(read, write_file, text, hint):
    with pytest.raises(InputError, match=hint):
        read(write_file(text))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed(read, write_file, suffix):
    compress = COMPRESSORS[suffix]
    compressed = compress(b"1 2\n" * 1000) + compress(b"3\n")
    assert read(write_file(compressed, f"x.dat.{suffix}")).baskets == [["1", "2"]] * 1000 + [["3"]]
    with pytest.raises(InputError, match="truncated"):
        read(write_file(compress(os.urandom(5000).hex().encode())[:-30], f"y.dat.{suffix}"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encodings(read, write_file, encoding):
    path = write_file("jam\njam,tea\ntea,bun,é\n".encode(encoding))
    assert read(path, encoding=encoding).baskets == EXPECTED_BASKETS
    with pytest.raises(InputError, match=r"input.csv, line \d: this is not utf-8.*encoding="):
        read(path)


@pytest.mark.parametrize(
    ("invalid_bytes", "message"),
    [(b"a,\xff\n", "not utf-8"), (b'a,"b\n', "a quote opens"), (b'"a" b,c\n', "text follows")],
)
@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz"])
def test_errors_name_the_line(read, write_file, invalid_bytes, message, name):
    data = b"a,b\r\nc\r\n" * 100_000 + invalid_bytes + b"d\n" * 10
    with pytest.raises(InputError, match=f"line 200001: .*{message}"):
        read(write_file(gzip.compress(data, 1) if name.endswith("gz") else data, name))


def test_unknown_encoding(read, write_file):
    with pytest.raises(UsageError, match="no text encoding"):
        read(write_file("a\n"), encoding="rot13")


@pytest.mark.parametrize("preceding_rows", [0, 100_000])
def test_line_limit(read, write_file, monkeypatch, preceding_rows):
    for module in "text", "text_blocks":
        monkeypatch.setattr(f"freeride.data.readers.{module}.MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(
        InputError, match=f"line {preceding_rows + 1}: a line is longer than the limit"
    ):
        read(write_file("1 2\n" * preceding_rows + "1 " * (2 << 20), "x.dat"))


def test_item_limit(read, write_file, monkeypatch):
    monkeypatch.setattr("freeride.data.dictionary.encoder.MAX_LABELS", 2)
    with pytest.raises(InputError, match="more than 2 labels"):
        read(write_file("1 2 3", "x.dat"))


def test_several_files(read, write_file, tmp_path):
    paths = [
        write_file("a,b\na", "d [1]/1.csv"),
        write_file(gzip.compress(b"a;b\nc\n"), "d [1]/2.csv.gz"),
    ]
    write_file("", "d [1]/3.csv"), write_file("junk", "d [1]/_SUCCESS")
    for source in paths, tmp_path / "d [1]", f"{tmp_path}/*/*.csv*":
        assert read(source).baskets == [["a", "b"], ["a"], ["a", "b"], ["c"]]
    write_file("About these files", "d [1]/notes.md")
    with pytest.raises(InputError, match="several kinds"):
        read(tmp_path / "d [1]")


@pytest.mark.parametrize("text", ["", "\n\n", ",,\n"])
def test_empty_input(read, write_file, text):
    with pytest.raises(InputError, match=r"input.csv (is empty|has no)"):
        read(write_file(text))


@pytest.mark.parametrize("name", ["absent.csv", "absent*.csv", "x" * 5000])
def test_no_such_file(read, tmp_path, name):
    with pytest.raises(InputError, match=r"[Nn]o file"):
        read(tmp_path / name)


def test_pipe(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(gzip.compress(b"a b\nc\n"),)).start()
    assert read(pipe).baskets == [["a", "b"], ["c"]]


def test_beyond_the_budget(read, write_file, monkeypatch):
    monkeypatch.setattr("freeride.data.dictionary.thread_cache.MIN_CACHE_SIZE", 10)
    path = write_file("".join(f"{row % 5000} x{row % 7}\n" for row in range(200_000)), "x.dat")
    with_small_budget, with_default_budget = read(path, memory="1MB"), read(path)
    assert with_small_budget.baskets == with_default_budget.baskets
    assert with_small_budget.stats.bytes_read == path.stat().st_size


def test_zstd_with_a_long_window(read, write_file):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    compressed = compressor.compress(b"a b\nb c\n") + compressor.flush()
    assert read(write_file(compressed, "x.dat.zst")).baskets == [["a", "b"], ["b", "c"]]


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, partial(pa.compress, codec="zstd", asbytes=True)]
)
@pytest.mark.parametrize(
    ("encoding", "line", "invalid_bytes"),
    [("cp1252", "é,b\r", b"\x81"), ("utf-16", "Ċ,b\n", b"\0\xd8a\0")],
)
def test_transcoded_text(
    read, write_file, limit_block_size, compress, encoding, line, invalid_bytes
):
    limit_block_size(1001)
    text = ("c\n" + line * 9000).encode(encoding)
    result = read(write_file(compress(text)), encoding=encoding, layout="baskets")
    assert result.baskets[1:] == [["b", line[0]]] * 9000
    with pytest.raises(InputError, match=f"line 9002: this is not {encoding} text"):
        read(write_file(compress(text + invalid_bytes)), encoding=encoding, layout="baskets")


@pytest.mark.parametrize(
    ("start", "name", "advice"),
    [(b"PK\3\4", "a.zip", "unpack it"), (b"\xd0\xcf\x11\xe0", "a.xls", "save it as xlsx")],
)
def test_unsupported_formats(read, write_file, start, name, advice):
    with pytest.raises(InputError, match=advice):
        read(write_file(start, name))
