"""Reads the rows of a saved result in the coded form of a fresh one."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from freeride import InputError, UsageError
from freeride.buffers import offsets_of
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.io.saved import SavedRows, validate_metadata
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.kernels.tokens import encode_events
from freeride_plugins.prefixspan.time_limits import TimeOptions


def open_rows(records: Any, table_type: type[CodedTable], metadata: Mapping[str, Any]) -> SavedRows:
    validate_metadata(metadata, table_type)
    try:
        TimeOptions(**metadata["time_limits"]).normalize_time_options()
    except UsageError as error:
        raise InputError(f"The saved result is damaged: {error}") from None
    return _SavedPatterns(records, table_type, metadata)


class _SavedPatterns(SavedRows):
    list_depths: ClassVar = (2, 1)

    def encode_side(self, lists: pa.Array, indices: np.ndarray, code_of: np.ndarray) -> pa.Array:
        is_nested = pa.types.is_list(lists.type.value_type)
        offsets = offsets_of(lists) if is_nested else np.arange(len(lists) + 1)
        event_offsets = offsets_of(lists.flatten() if is_nested else lists)
        offsets, tokens, _ = encode_events(
            np.subtract(offsets, offsets[0], dtype=np.int64),
            np.subtract(event_offsets, event_offsets[0], dtype=np.int64),
            indices.astype(np.int32, copy=False),
            code_of,
        )
        return PatternArray(offsets.astype(np.int32), tokens).to_lists(len(self.labels))
