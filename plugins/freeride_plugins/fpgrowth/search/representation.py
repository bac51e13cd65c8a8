"""The interface of the forms in which baskets are mined."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from freeride import Baskets
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase


@dataclass(eq=False)
class Representation(ABC):
    """Converts the baskets of `database` to blocks, and mines those.

    Baskets that fit in memory are encoded whole. Otherwise they are split into shards: arrays with
    what the search for one group of codes needs of one chunk. A group is a range of codes.
    """

    database: ConditionalDatabase
    #: The peak memory of encoding and building, as a multiple of `estimate_replica_bytes`.
    build_memory_factor: ClassVar[float]

    @abstractmethod
    def encode_chunk(self, chunk: Baskets) -> np.ndarray:
        """Return what the search for any code needs of `chunk`."""

    @abstractmethod
    def build_blocks(self, encoded_chunks: Sequence[np.ndarray], codes: np.ndarray) -> list[Any]:
        """Return the blocks in which to mine the ascending `codes`."""

    @abstractmethod
    def split_chunk(
        self, chunk: Baskets, boundaries: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the index and a shard of each group between consecutive `boundaries`."""

    @abstractmethod
    def join_shards(self, shards: Sequence[np.ndarray], codes: range) -> Any:
        """Return one block from the `shards` of the group `codes`."""

    @abstractmethod
    def mine_blocks(self, blocks: Sequence[Any], codes: range, workspace: dict[str, Any]) -> None:
        """Report the itemsets whose highest code is in `codes`, through `workspace["state"]`."""

    @abstractmethod
    def count_codes(self, shard: np.ndarray, required_codes: Sequence[int]) -> np.ndarray:
        """Return each code's count in the baskets of `shard` that contain `required_codes`."""

    @abstractmethod
    def project_shard(
        self, shard: np.ndarray, required_codes: Sequence[int], child: Representation, codes: range
    ) -> Iterator[np.ndarray]:
        """Yield the baskets of `shard` that contain `required_codes`, as shards of `child`.

        They are for its group `codes`. The items of `child` are the codes of this database.
        """

    @abstractmethod
    def compute_max_block_bytes(self, shard_bytes: int, codes: range) -> float:
        """Return an upper bound on the result of `join_shards` for shards of `shard_bytes`."""

    @abstractmethod
    def estimate_shard_bytes(self, start: Any, stop: Any) -> Any:
        """Estimate all shards of the group `start` to `stop`. Both may be arrays."""

    @abstractmethod
    def estimate_block_bytes(self, start: Any, stop: Any) -> Any:
        """Estimate the joined block of the group `start` to `stop`. Both may be arrays."""

    @abstractmethod
    def estimate_replica_bytes(self, rank_count: int) -> float:
        """Estimate the blocks that each of `rank_count` ranks builds from all chunks."""

    @abstractmethod
    def estimate_costs(self) -> np.ndarray:
        """Estimate the relative time to mine each allowed code."""

    def with_encoded_items(self) -> Representation:
        """Return the representation for baskets read from shards, whose items are already codes."""
        codes = np.arange(self.database.code_count, dtype=np.int32)
        return type(self)(replace(self.database, code_of=codes))

    def plan_groups(self, max_bytes: float, start: int = 0) -> list[int]:
        """Return the boundaries of groups whose blocks take at most `max_bytes`, if possible."""
        stop, boundaries = self.database.allowed_count, [start]
        while start < stop:
            estimate_bytes = partial(self.estimate_block_bytes, start)
            first_bytes = estimate_bytes(start + 1)
            # If one code exceeds the limit, the codes that add little to it join its group.
            limit = max_bytes if first_bytes <= max_bytes else 1.25 * first_bytes
            start += bisect_right(range(start + 1, stop + 1), limit, key=estimate_bytes)
            boundaries.append(start)
        return boundaries
