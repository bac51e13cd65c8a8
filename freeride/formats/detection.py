"""Detection of the plugin that wrote a result file."""

from pathlib import Path

from freeride.formats.saved import create_format_error, read_json_object
lazy from freeride.formats.columnar import SavedTable
lazy from freeride.formats.npz import read_description


def get_saved_plugin_name(path: str | Path) -> str:
    """Return the name of the plugin whose result is saved at `path`."""
    path = Path(path)
    if path.suffix.lower() == ".npz":
        return read_description(path).plugin
    if path.suffix.lower() != ".json":
        return SavedTable(path).description.plugin
    name = read_json_object(path).get("plugin")
    if not isinstance(name, str):
        raise create_format_error(path)
    return name
