"""Reads a source into the chunks of a `Data`.

1. `opening` classifies the source. One of the `readers` divides it into blocks by size alone, and
   `partitioning` assigns the blocks to ranks.
2. `inference` derives the delimiter, header, layout and column types from the first rows.
3. `baskets`, `sequences`, `sparse` or `tables` parses each block. If types, row counts or a
   `dictionary` are unknown, one scan parses all blocks to determine them.
4. `blocks` caches or spills the parsed blocks, and finalizes them into chunks on first use.

All ranks must call a function whose name begins with `allgather` or `allreduce`, or whose
docstring says "Collective". No constructor, property or predicate communicates.
"""

from freeride.data.opening import open_input

__all__ = ["open_input"]
