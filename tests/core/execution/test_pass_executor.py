"""The executor as the readers use it: without a driver or a plugin."""

import pytest
from support.passes import create_pass

from freeride import Resources, Sum, Tasks
from freeride.comm import Communicator
from freeride.execution.listeners import RunListener
from freeride.execution.pass_executor import PassExecutor
from freeride.execution.pass_reduction import ExecutionContext
from freeride.execution.tasks import TaskWork
from freeride.storage.block_cache import StorageContext
from freeride.storage.memory_pool import MemoryPool

WORK = TaskWork(Tasks("abc"), Communicator())


@pytest.fixture
def executor(tmp_path):
    storage = StorageContext(Communicator(), MemoryPool(), tmp_path, 1000)
    return PassExecutor(
        ExecutionContext(storage, Resources(1, 2, 1000, 1000), "auto"), RunListener()
    )


def test_every_piece_is_visited(executor):
    values = {}
    executor.for_each(WORK, lambda key, task: values.update({key: task.value}), "read")
    assert values == {0: "a", 1: "b", 2: "c"}
    step = create_pass(lambda task, into: into.sum.add(..., task.index), {"sum": Sum()}, WORK)
    assert executor.run_internal_pass(step).sum == 3


def test_an_exception_is_not_attributed_to_a_plugin(executor):
    with pytest.raises(ValueError, match=r"^invalid literal"):
        executor.for_each(WORK, lambda key, task: int(task.value), "read")
    with pytest.raises(ValueError, match=r"^invalid literal"):
        executor.run_internal_pass(create_pass(lambda task, into: int(task.value), {}, WORK))
