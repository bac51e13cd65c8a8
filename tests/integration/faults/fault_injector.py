"""A plugin that fails or stalls on request, on its last rank."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeride import Pass, Records, TableResult, hookimpl


@dataclass
class FaultInjector:
    fault: str = ""

    @hookimpl
    def iterate(self, data):
        tasks = range(data.resources.ranks)
        yield Pass(self, {"rows": Records()}, tasks)
        return TableResult((yield Pass(Copy(), {"rows": Records()})).rows)

    @hookimpl
    def local_reduce(self, chunk, into):
        Path("pids", f"{chunk.index}-{os.getpid()}").touch()
        if (
            chunk.index
            == int(os.environ.get("PMI_SIZE", os.environ.get("OMPI_COMM_WORLD_SIZE", 1))) - 1
        ):
            match self.fault:
                case "raise":
                    raise KeyError("tea")
                case "exit":
                    sys.exit(0)
                case "allocate":
                    np.ones(1 << 60, np.uint8)
                case "rewrite":
                    np.save("rows.npy", np.load("rows.npy")[::-1] + 1)
        if self.fault in ("raise", "exit", "allocate", "stall"):
            # Like a kernel that never looks at the cancel flag.
            time.sleep(600)


class Copy:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.rows.add({"value": chunk.values.ravel()})
