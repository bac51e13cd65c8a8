import numpy as np
import pytest

from freeride.comm import Communicator
from freeride.storage.block_cache import BlockCache, StorageContext, StorageLevel
from freeride.storage.memory_pool import MemoryPool


@pytest.fixture
def context(tmp_path):
    return StorageContext(Communicator(), MemoryPool(1000), tmp_path, 1000)


@pytest.mark.parametrize(
    ("level", "expected", "available_bytes"),
    [
        (StorageLevel.PINNED, [True, True], 1000),
        (StorageLevel.MEMORY_ONLY, [True, None], 400),
        (StorageLevel.MEMORY_AND_DISK, [True, False], 400),
    ],
)
def test_the_level_decides_what_happens_beyond_the_pool(context, level, expected, available_bytes):
    cache = BlockCache(context, level)
    blocks = [cache.put(value, 600) for value in "ab"]
    assert [block and block.is_in_memory for block in blocks] == expected
    assert all(block.load() == value for block, value in zip(blocks, "ab", strict=True) if block)
    assert context.memory_pool.available_bytes == available_bytes
    del cache
    assert context.memory_pool.available_bytes == 1000


def test_only_a_spilled_value_is_compacted(context):
    cache = BlockCache(context, StorageLevel.MEMORY_AND_DISK)
    blocks = [cache.put(np.arange(100), compact=np.uint8) for _ in range(2)]
    assert [block.load().dtype for block in blocks] == [np.int64, np.uint8]
    assert 100 < context.spilled_bytes.total < 800


def test_a_released_block_makes_space_and_a_view_needs_none(context):
    cache = BlockCache(context, StorageLevel.MEMORY_ONLY)
    block = cache.put("a", 1000)
    assert cache.put("b", 1) is None
    assert cache.put("view", 0).load() == "view"
    cache.release(block)
    assert cache.put("b", 1000).load() == "b"


def test_a_pool_is_limited_by_its_capacity_and_by_its_parent():
    parent = MemoryPool(100)
    first, second = MemoryPool(70, parent), MemoryPool(70, parent)
    assert [first.reserve(71), first.reserve(70), second.reserve(31)] == [False, True, False]
    assert (second.available_bytes, second.was_exhausted) == (30, True)
    del first
    assert second.reserve(70)
