"""The key columns of an input, in a result."""

from collections.abc import Iterable

import pyarrow as pa


def prepend_keys(keys: Iterable[pa.Field], schema: pa.Schema, prefix: str = "basket") -> pa.Schema:
    """Put the key columns of the input before `schema`, renaming those that clash with it."""
    fields = list(keys)
    used_names = {*schema.names, *(key.name for key in fields)}
    for index, key in enumerate(fields):
        if (name := key.name) in schema.names:
            while name in used_names:
                name = f"{prefix}_{name}"
            fields[index] = key.with_name(name)
    return pa.schema([*fields, *schema])
