"""The collaborators of the functions that drive the reading of one input."""

from dataclasses import dataclass

from freeride.data.diagnostics import Diagnostics
from freeride.data.partitioning import RankPartitioner
from freeride.data.request import Request
from freeride.dataset import Context
from freeride.execution.pass_executor import PassExecutor
from freeride.resources import Resources
from freeride.storage.block_cache import StorageContext


@dataclass(frozen=True)
class ReadContext:
    request: Request
    partitioner: RankPartitioner
    diagnostics: Diagnostics
    executor: PassExecutor
    #: The context that the resulting `Data` gets.
    run: Context

    @property
    def resources(self) -> Resources:
        return self.run.resources

    @property
    def storage(self) -> StorageContext:
        return self.executor.context.storage
