"""The run options, which never change the result."""

import os
from dataclasses import dataclass
from pathlib import Path

from freeride.driver.budget import parse_size
from freeride.errors import UsageError, suggestion
from freeride.options import option
from freeride.reduction.arrays import STRATEGIES

MAX_THREADS = 4096


@dataclass(frozen=True)
class Settings:
    threads: int | None = option(None, "Threads on each rank. [default: its cores]", metavar="N")
    memory: str | int | float | None = option(
        None, "Budget of each rank, such as 2GB. [default: 60 % of what is free]", metavar="SIZE"
    )
    scratch: str | Path | None = option(
        None, "Where data beyond the budget goes. [default: $TMPDIR or /var/tmp]", metavar="DIR"
    )
    strategy: str = option(
        "auto", f"How threads share arrays: {', '.join(STRATEGIES)}.", metavar="NAME"
    )
    checkpoint: str | Path | None = option(
        None, "Save after each pass; the same command again resumes.", metavar="DIR"
    )
    timeout: float = option(
        600, "End the job when a rank sends no heartbeat for so long.", metavar="SECONDS"
    )
    working_memory: str | int | float | None = option(
        None,
        "What the plugin plans with. [default: half of --memory, at least 64MiB]",
        metavar="SIZE",
    )

    @property
    def memory_bytes(self) -> int:
        """`memory` in bytes, or 0 for the default."""
        return 0 if self.memory is None else parse_size(self.memory)

    @property
    def working_memory_bytes(self) -> int:
        """`working_memory` in bytes, or 0 for the default."""
        size = self.working_memory
        return 0 if size is None else parse_size(size, "--working-memory", 1)

    def __post_init__(self) -> None:
        if not self.timeout >= 2:
            raise UsageError(f"--timeout must be at least 2 seconds, not {self.timeout}.")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise UsageError(f"--threads must be from 1 to {MAX_THREADS}, not {self.threads}.")
        _ = self.memory_bytes, self.working_memory_bytes  # They raise for an invalid size.
        for flag, path in (("--scratch", self.scratch), ("--checkpoint", self.checkpoint)):
            if not isinstance(path, str | os.PathLike | None) or path == "":
                raise UsageError(f"{flag} must be the path of a directory, not {path!r}.")
        if self.scratch is not None and not Path(self.scratch).is_dir():
            raise UsageError(f"--scratch is {self.scratch}, which is not a directory.")
        if self.strategy not in STRATEGIES:
            raise UsageError(
                f"--strategy must be one of {', '.join(STRATEGIES)}, not {self.strategy!r}."
                + suggestion(str(self.strategy), STRATEGIES)
            )
