"""For plugin authors: `check_plugin` runs a plugin in many ways and explains any difference."""

from freeride.testing.audits import CheckError
from freeride.testing.check import check_plugin

__all__ = ["CheckError", "check_plugin"]
