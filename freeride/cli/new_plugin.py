"""`freeride new-plugin`: creates a plugin package from `templates/`."""

import re
import shutil
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from freeride.comm.launcher import detect_launch
from freeride.driver.plugins import get_plugin_entry_points
from freeride.errors import ResourceError, UsageError

_NAME_PATTERN = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
# These would give the package the names of freeride's own distribution and plugins.
_RESERVED_NAMES = ("mining", "plugins")
_TEMPLATE_PATHS = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "plugin.py": "src/$package/__init__.py",
    "test_plugin.py": "tests/test_plugin.py",
}
_CYTHON_TEMPLATE_PATHS = {"setup.py": "setup.py", "kernel.pyx": "src/$package/kernel.pyx"}


@click.command("new-plugin")
@click.argument("name")
@click.option("--cython", is_flag=True, help="Add a kernel that runs without the GIL.")
def new_plugin_command(name: str, cython: bool) -> None:
    """Write a package with a working plugin and its tests.

    The package is created in a new directory called NAME.
    """
    if (launch := detect_launch()) and launch.rank:
        return  # Only one rank can create the directory.
    directory = Path(name)
    substitutions = _create_substitutions(_normalize_plugin_name(directory.name), cython)
    try:
        directory.mkdir()
    except FileExistsError:
        raise UsageError(f"{name} exists already.") from None
    except OSError as error:
        raise UsageError(f"Cannot create {name}: {error.strerror}.") from error
    template_paths = _TEMPLATE_PATHS | (_CYTHON_TEMPLATE_PATHS if cython else {})
    try:
        for template, path in template_paths.items():
            text = (files("freeride.cli") / "templates" / f"{template}.in").read_text()
            target = directory / Template(path).substitute(substitutions)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(Template(text).substitute(substitutions))
    except OSError as error:
        shutil.rmtree(directory)
        raise ResourceError(f"Cannot write in {name}: {error.strerror}.") from error
    click.echo(f"Created {name}. In that directory:\n\n{substitutions['install']}\npytest")


def _normalize_plugin_name(directory_name: str) -> str:
    name = directory_name.lower().replace("_", "-")
    if not _NAME_PATTERN.fullmatch(name):
        raise UsageError(
            f"{directory_name!r} cannot name a plugin. Start with a letter, and use "
            "letters, digits and single hyphens."
        )
    if name in _RESERVED_NAMES or name in get_plugin_entry_points():
        raise UsageError(f"The name {name!r} is taken.")
    return name


def _create_substitutions(name: str, cython: bool) -> dict[str, str]:
    package = f"freeride_{name.replace('-', '_')}"
    names = {
        "name": name,
        "package": package,
        "class_name": "".join(map(str.capitalize, name.split("-"))) + "Plugin",
    }
    if not cython:
        return names | {
            "build_requirements": '["setuptools>=84"]',
            "install": "pip install pytest -e .",
            "kernel_note": "",
            "kernel_import": "",
            "count_statement": "into.counts.add(np.digitize(chunk.values, self.edges[1:-1]))",
        }
    return names | {
        "build_requirements": '["setuptools>=84", "Cython>=3.3"]',
        "install": 'pip install pytest "setuptools>=84" "Cython>=3.3"\n'
        "pip install --no-build-isolation -e .",
        "kernel_note": " The kernel is `kernel.pyx`, in the same directory:\n"
        "reinstall after you change it or upgrade freeride.",
        "kernel_import": f"from {package}.kernel import count_values\n",
        "count_statement": "count_values(chunk.values, self.edges, into)",
    }
