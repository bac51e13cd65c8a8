"""The same rows in the same order, however the work is divided."""

import json
import os
import subprocess
import sys

import pytest
from support.miner_inputs import get_dataset, mine_rows

import freeride
from freeride.simd import get_supported_levels
from freeride_plugins.fpgrowth import planner

# For each data set, a working memory in which it cannot be replicated.
SHARDING_MEMORY = {
    "nearly equal": 180_000,
    "wide and repeated": 1_000_000,
    "sparse with common items": 60_000,
}


@pytest.mark.parametrize("name", SHARDING_MEMORY)
def test_threads_chunks_and_shards(name, target, sharded_groups):
    baskets, min_count = get_dataset(name)
    options = {"min_count": min_count, "target": target}
    expected = mine_rows(baskets, threads=1, **options)
    assert mine_rows(baskets, threads=3, chunk_rows=700, **options) == expected
    assert not sharded_groups
    budget = {"memory": "1MB", "working_memory": SHARDING_MEMORY[name], "threads": 2}
    assert mine_rows(baskets, chunk_rows=2500, **budget, **options) == expected
    assert sharded_groups


@pytest.mark.parametrize("name", ["dense", "nearly equal", "few baskets"])
@pytest.mark.parametrize("constraints", [{}, {"max_length": 2}, {"min_length": 4, "exclude": [3]}])
@pytest.mark.parametrize(("subtask_count", "min_task_count"), [(150, 80), (2000, 1000)])
def test_subtasks_of_one_item(
    subtask_count, min_task_count, name, constraints, target, monkeypatch
):
    baskets, min_count = get_dataset(name)
    options = {"min_count": min_count, "target": target, "threads": 1, **constraints}
    expected = mine_rows(baskets, **options)
    # Real options would need 250 workers for this many subtasks.
    monkeypatch.setattr(planner, "_SUBTASKS_PER_WORKER", subtask_count)
    monkeypatch.setattr(planner, "_MIN_OCCURRENCES_PER_GROUP", 1)
    assert mine_rows(baskets, **options) == expected
    assert freeride.run("fpgrowth", baskets, **options).stats.by_pass[-1].pieces > min_task_count


DIGEST_SCRIPT = """
import hashlib, json, sys
import freeride
digest = hashlib.sha256()
for baskets, min_count in json.load(sys.stdin):
    for target in ("frequent", "closed", "maximal"):
        result = freeride.run("fpgrowth", baskets, min_count=min_count, target=target)
        table = result.to_arrow().combine_chunks()
        items = table["items"].chunk(0)
        for column in (items.offsets, items.values.indices, table["count"].chunk(0)):
            digest.update(column.buffers()[1][: len(column) * column.type.byte_width])
print(freeride.vector_level(), digest.hexdigest())
"""


def test_vector_levels():
    names = [*SHARDING_MEMORY, "dense", "wide", "sparse"]
    datasets, digests = json.dumps(list(map(get_dataset, names))), set()
    for level in get_supported_levels():
        environment = os.environ | {"FREERIDE_VECTOR": level}
        command = [sys.executable, "-c", DIGEST_SCRIPT]
        output = subprocess.check_output(command, input=datasets, env=environment, text=True)
        actual_level, digest = output.split()
        assert actual_level == level
        digests.add(digest)
    assert len(digests) == 1


@pytest.mark.mpi
@pytest.mark.parametrize("name", SHARDING_MEMORY)
def test_ranks(name, target, comm, sharded_groups):
    baskets, min_count = get_dataset(name)
    options = {"min_count": min_count, "target": target, "threads": 1}
    expected = mine_rows(baskets, **options)
    assert mine_rows(baskets, comm=comm, **options) == expected
    local_baskets = freeride.local(baskets[comm.rank :: comm.size])
    options["working_memory"] = SHARDING_MEMORY[name]
    assert mine_rows(local_baskets, comm=comm, **options) == expected
    assert comm.allreduce(len(sharded_groups))


@pytest.mark.mpi
def test_more_ranks_than_items(comm):
    assert mine_rows([["a"], ["a", "b"]], min_count=2, comm=comm) == [(["a"], 2)]
