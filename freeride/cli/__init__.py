"""The `freeride` command."""

import gc
import os
from typing import NoReturn

from freeride.execution.blas_threads import THREAD_COUNT_VARIABLES
lazy from freeride.cli.process import run_and_exit


def main() -> NoReturn:
    # Read when numpy is imported. BLAS would otherwise start threads in addition to --threads.
    for name in THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, "1")
    # Imports allocate many objects and no garbage, so collect rarely until a job starts.
    gc.set_threshold(200_000)
    run_and_exit()
