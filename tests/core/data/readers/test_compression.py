import bz2
import gzip
import io
import lzma
import tarfile
from compression import zstd

import numpy as np
import pytest

from freeride import InputError

CODECS = [bz2, gzip, lzma, zstd]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tgz", "a.tar.xz"])
@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_archive_is_rejected(read, write_file, tmp_path, name, tar_format):
    mode = {"ar": "w", "gz": "w:gz", "xz": "w:xz"}[name[-2:]]
    with tarfile.open(tmp_path / name, mode, format=tar_format) as archive:
        archive.add(write_file("a,b\nc\n" * 5000), "baskets.csv")
    with pytest.raises(InputError, match="tar archive: unpack it"):
        read(tmp_path / name)


def test_npz_archive_is_rejected_by_name(read, tmp_path):
    np.savez(tmp_path / "a.npz", np.eye(2))
    with pytest.raises(InputError, match=r"npz archive.*numpy\.save"):
        read(tmp_path / "a.npz", "matrix")


@pytest.mark.parametrize("padding_bytes", [0, 4, 300_000])
def test_xz_streams_with_padding(read, write_file, padding_bytes):
    texts = b"1 2\n" * 100_000, b"", b"3\n"
    data = b"".join(lzma.compress(text, preset=0) + bytes(padding_bytes) for text in texts)
    assert read(write_file(data, "a.dat.xz")).baskets == [["1", "2"]] * 100_000 + [["3"]]


@pytest.mark.parametrize("codec", CODECS)
def test_concatenated_streams(read, write_file, codec):
    data = codec.compress(b"1 2\n3") + codec.compress(b" 4\n")
    assert read(write_file(data, "a.dat")).baskets == [["1", "2"], ["3", "4"]]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", ["signature", "header", "truncation"])
def test_damaged_later_stream_is_an_error(read, write_file, codec, damage):
    second = io.BytesIO(codec.compress(b"3 4\n" * 100))
    if damage == "truncation":
        second.truncate(12)
    else:
        second.seek(0 if damage == "signature" else 2)
        second.write(b"\xff" * 8)
    with pytest.raises(InputError, match="truncated, corrupt"):
        read(write_file(codec.compress(b"1 2\n") + second.getvalue(), "a.dat"))
