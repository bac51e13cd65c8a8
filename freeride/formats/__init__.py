"""Result files: atomic writing, the file formats, and detection of the plugin that wrote one."""

from freeride.formats.atomic import whole_file
from freeride.formats.detection import get_saved_plugin_name
from freeride.formats.saved import format_of

__all__ = ["format_of", "get_saved_plugin_name", "whole_file"]
