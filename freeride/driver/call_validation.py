"""Checks that all ranks made the same call. Otherwise they would agree on a wrong result.

Of long data only evenly spaced rows are compared, so that the check is cheap.
"""

import json
import os
import zlib
from collections.abc import Mapping, Set
from dataclasses import fields
from typing import Any

import numpy as np

from freeride.checkpoint.digests import summarize_option
from freeride.comm import Communicator
from freeride.dataset import Local
from freeride.driver.job import Job
from freeride.errors import UsageError

_SAMPLE_ROW_COUNT = 64


def check_same_call(communicator: Communicator, job: Job) -> None:
    """Raise `UsageError` if the data or an option of `job` differs from rank 0's. Collective."""
    source, options = job.source, job.options
    local_names = {field.name for field in fields(job.plugin) if not field.compare}
    if isinstance(source, Local):
        local_names |= {n for n in ("label", "weight") if not isinstance(options.get(n), str)}
    samples = {name: _sample(value) for name, value in options.items() if name not in local_names}
    members = source if isinstance(source, list | tuple) else [source]
    # Hosts may hold the same files at different paths, and the readers compare those.
    is_files = len(members) > 0 and isinstance(members[0], str | os.PathLike)
    samples["data"] = "files" if is_files else _sample(source)
    checksums = {name: zlib.crc32(json.dumps(value).encode()) for name, value in samples.items()}
    expected = communicator.broadcast(checksums)
    name = next((name for name in checksums if checksums[name] != expected.get(name)), None)
    if name == "data":
        raise UsageError(
            f"Rank {communicator.rank} has other data than rank 0. Give every rank the same data, "
            "or give each its own part as freeride.local(part)."
        )
    if name is not None:
        raise UsageError(
            f"Rank {communicator.rank} has another {name}= than rank 0. Every rank must get the "
            "same plugin and options."
        )


def _sample(value: Any) -> object:
    """Return a JSON value that can be compared between processes. No stream is consumed."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return summarize_option(value)
    if isinstance(value, Set):
        return sorted(map(_sample, value), key=json.dumps)
    if isinstance(value, Mapping):
        return sorted(map(_sample, value.items()), key=json.dumps)
    if isinstance(value, list | tuple):
        return [len(value), *map(_sample, value[:: _compute_stride(len(value))])]
    if hasattr(value, "tocsr") and not isinstance(value, type):
        value = value.tocsr()
        return [value.shape, _sample(value.indptr), _sample(value.indices)]
    if hasattr(value, "__array__") and len(getattr(value, "shape", ())):
        rows = getattr(value, "iloc", value)
        return [value.shape, summarize_option(rows[:: _compute_stride(value.shape[0])])]
    return type(value).__name__


def _compute_stride(row_count: int) -> int:
    return row_count // _SAMPLE_ROW_COUNT + 1
