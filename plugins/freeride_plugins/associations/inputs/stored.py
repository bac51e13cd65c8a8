"""Reads new baskets as the input of a result was read."""

from collections.abc import Mapping
from typing import Any

from freeride import Column, Data
from freeride_plugins.associations.coded_table import CodedTable
lazy from freeride import decode_schema, encode_schema, recover_columns
lazy from freeride_plugins.associations.inputs.item_table import ItemLabels, relabel_items

_METADATA_KEYS = ("columns", "item_labels")


def describe_input(data: Data, item_labels: ItemLabels | None) -> dict[str, Any]:
    """Return the metadata with which `predict` and `evaluate` read new rows as `data` was read."""
    metadata: dict[str, Any] = {"columns": encode_schema(data.columns)} if data.columns else {}
    return metadata if item_labels is None else metadata | {"item_labels": item_labels}


def get_input_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a result's `metadata` that came from `describe_input`."""
    return {key: metadata[key] for key in _METADATA_KEYS if key in metadata}


def get_expected_columns(result: CodedTable) -> tuple[Column, ...] | None:
    """Return the columns of the training table. Files of version 0.1.0 have only item labels."""
    if "columns" in result.metadata:
        return decode_schema(result.metadata["columns"])
    return None if "item_labels" in result.metadata else recover_columns(result.labels)


def apply_item_labels(result: CodedTable, data: Data) -> Data:
    """Return `data` with the labels of the item table that `result` was mined with."""
    labels = result.metadata.get("item_labels")
    return data if labels is None else relabel_items(data, labels)
