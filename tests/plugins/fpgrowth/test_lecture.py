"""The worked example of Han, Pei and Yin, as lectures on association rules present it."""

from collections import Counter

import numpy as np
from support.miner_inputs import mine_rows

from freeride import Baskets
from freeride_plugins.fpgrowth.search.bitmaps import BitmapRepresentation
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.paths import PathRepresentation

BASKETS = ["facdgimp", "abcflmo", "bfhjo", "bcksp", "afcelpmn"]
FREQUENT_ITEMS = "fcabmp"


def build_block(representation_class):
    letters, codes = "".join(BASKETS), np.arange(6, dtype=np.int32)
    code_of = np.array([FREQUENT_ITEMS.find(chr(byte)) for byte in range(128)], np.int32)
    counts = np.array([letters.count(letter) for letter in FREQUENT_ITEMS])
    database = ConditionalDatabase(
        code_of, counts, codes, 6, basket_count=5, min_count=3, min_length=1, max_length=6
    )
    offsets = np.cumsum([0, *map(len, BASKETS)])
    chunk = Baskets(0, 0, offsets, np.array(list(map(ord, letters)), np.int32))
    representation = representation_class(database)
    [block] = representation.build_blocks([representation.encode_chunk(chunk)], codes)
    return block


def test_equal_paths_are_merged():
    *bitmaps, shifts = build_block(BitmapRepresentation).tolist()
    columns = Counter()
    for word, shift in enumerate(shifts):
        for bit in range(64):
            pairs = zip(FREQUENT_ITEMS, bitmaps, strict=True)
            if path := "".join(item for item, bitmap in pairs if bitmap[word] >> bit & 1):
                columns[path, shift] += 1
    # The two baskets fcamp are one column of weight 2**1.
    assert columns == {("fcamp", 1): 1, ("fcabm", 0): 1, ("fb", 0): 1, ("cbp", 0): 1}


def test_conditional_pattern_bases():
    block = build_block(PathRepresentation)
    text = "".join(f".{FREQUENT_ITEMS}"[code] for code in block.paths)
    bases = {
        FREQUENT_ITEMS[code]: Counter(
            text[entry : text.index(".", entry)][::-1] for entry in block.entries[start:stop]
        )
        for code, start, stop in zip(block.codes, block.starts, block.starts[1:], strict=False)
    }
    assert bases == {
        "p": {"fcam": 2, "cb": 1},
        "m": {"fca": 2, "fcab": 1},
        "b": {"fca": 1, "f": 1, "c": 1},
        "a": {"fc": 3},
        "c": {"f": 3},
    }


def test_frequent_patterns():
    rows = mine_rows(list(map(list, BASKETS)), min_count=3)
    with_m = ["m", "fm", "cm", "am", "cfm", "afm", "acm", "acfm"]
    without_m = ["a", "b", "p", "cp", "cf", "af", "ac", "acf"]
    expected = {"f": 4, "c": 4, **dict.fromkeys(with_m + without_m, 3)}
    assert {"".join(sorted(items)): count for items, count in rows} == expected
