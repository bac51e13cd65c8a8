"""Finds and merges the different spellings among distinct labels."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_ragged, from_strings, to_ragged
from freeride.data.arrow_types import Ragged
from freeride.data.kernels import _codes, _vocabulary
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.data.messages import format_list
from freeride.data.parsing import cells

_DECODE_BATCH_SIZE = 1 << 14
_HASH_COUNT = (1 << 31) - 1
_INTEGER = f"^({cells.CANONICAL_INTEGER.pattern})$"
_FLOAT_INTEGER = rf"^({cells.CANONICAL_INTEGER.pattern})\.0$"


def decode_labels(labels: Ragged, indexes: np.ndarray) -> Iterator[str]:
    """Yield the `labels` at `indexes` as strings. Raise `UnicodeDecodeError` unless UTF-8."""
    for start in range(0, len(indexes), _DECODE_BATCH_SIZE):
        selected = _codes.gather_rows(*labels, indexes[start : start + _DECODE_BATCH_SIZE])
        yield from from_ragged(*selected).to_pylist()


def replace_labels(labels: Ragged, replacements: Mapping[int, str]) -> tuple[Ragged, np.ndarray]:
    """Return the distinct labels after `replacements` by index, and the new code of each label."""
    count = len(labels[0]) - 1
    vocabulary, is_kept, codes = Vocabulary(), np.ones(count, bool), np.empty(count, np.int32)
    is_kept[list(replacements)] = False
    codes[is_kept] = vocabulary.add(*_codes.gather_rows(*labels, np.flatnonzero(is_kept)))
    codes[list(replacements)] = vocabulary.add(*to_ragged(from_strings([*replacements.values()])))
    return vocabulary.get_labels(), codes


def has_integers_as_floats(labels: Ragged) -> bool:
    """Return whether `labels` mix `11` and `12.0`, as pandas writes padded columns of integers.

    Beside other decimals, such as the codes `250.0` and `250.01`, the zero is significant.
    Beside words it is too, unless one integer occurs in both spellings.
    """
    if b".0" not in labels[1].tobytes():
        return False
    texts = from_ragged(*labels)

    def select_matches(pattern: str) -> pa.Array:
        return texts.filter(pc.match_substring_regex(texts, pattern))

    integers, floats = select_matches(_INTEGER), select_matches(_FLOAT_INTEGER)
    if not len(integers) or not 0 < len(floats) == len(select_matches(r"^-?[0-9]+\.[0-9]+$")):
        return False
    if len(integers) + len(floats) == len(texts):
        return True
    return pc.is_in(pc.utf8_slice_codeunits(floats, 0, -2), integers).true_count > 0


def strip_zero_fractions(labels: Ragged) -> tuple[Ragged, np.ndarray]:
    """Return the distinct labels after `12.0` becomes `12`, and the new code of each label."""
    stripped = pc.replace_substring_regex(from_ragged(*labels), _FLOAT_INTEGER, r"\1")
    vocabulary = Vocabulary()
    codes = vocabulary.add(*to_ragged(stripped))
    return vocabulary.get_labels(), codes


def parse_integer_labels(labels: Ragged) -> np.ndarray | None:
    """Return `labels` as numbers if all are canonical integers, or all such with `.0`."""
    texts = from_ragged(*labels).to_pylist()
    if all(text.endswith(".0") for text in texts):  # As pandas saves floats.
        texts = [text.removesuffix(".0") for text in texts]
    are_integers = texts and all(map(cells.CANONICAL_INTEGER.fullmatch, texts))
    return np.array(list(map(int, texts))) if are_integers else None


def describe_near_duplicates(labels: Ragged) -> str | None:
    """Return a remark on labels that differ only in case, width or a final period, or None."""
    offsets, text = labels
    raw = text.tobytes()
    with_period = np.flatnonzero(text[offsets[1:] - 1] == ord("."))
    if raw.isascii() and raw in (raw.lower(), raw.upper()) and not len(with_period):
        return None
    hashes = _vocabulary.hash_to_buckets(offsets, np.frombuffer(raw.lower(), np.uint8), _HASH_COUNT)
    unfolded = np.concatenate([_vocabulary.find_unnormalized_labels(*labels), with_period])
    for indexes in np.array_split(unfolded, len(unfolded) // _DECODE_BATCH_SIZE + 1):
        offsets, text = to_ragged(from_strings(list(map(_fold, decode_labels(labels, indexes)))))
        hashes[indexes] = _vocabulary.hash_to_buckets(offsets.astype(np.int64), text, _HASH_COUNT)
    sorted_hashes = np.sort(hashes)
    is_repeated: np.ndarray = sorted_hashes[1:] == sorted_hashes[:-1]
    duplicates = sorted_hashes[1:][is_repeated]
    if not len(duplicates):
        return None
    candidates = decode_labels(labels, np.flatnonzero(np.isin(hashes, duplicates)))
    pairs = sorted((_fold(label), label) for label in candidates)
    counts = Counter(folded for folded, _ in pairs)
    if not (similar := [label for folded, label in pairs if counts[folded] > 1]):
        return None
    is_case_only = len(set(map(str.casefold, similar))) == len(set(map(_fold, similar)))
    difference = "case" if is_case_only else "case, width or a final period"
    return f"did not merge labels that differ only in {difference}: {format_list(similar, 4)}"


def _fold(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
