"""The reference pages name all that is public."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import freeride
import freeride.testing
import freeride_plugins
from freeride.hookspecs import Hooks

DOCS = Path(__file__).parents[2] / "docs"
PACKAGE = Path(freeride.__file__).parent
# Attributes that the runtime needs and a plugin does not.
INTERNAL = {"Data": {"chunks", "context"}, "Sum": {"operation"}}
INTERNAL["Min"] = INTERNAL["Max"] = INTERNAL["Sum"]


def find_code_names(page):
    prose = "".join((DOCS / page).read_text().split("```")[::2])
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose))))


def test_every_hook_has_a_section_with_its_arguments():
    specs = {name: spec for name, spec in vars(Hooks).items() if hasattr(spec, "freeride_spec")}
    signatures = [
        f"{name}({', '.join(list(inspect.signature(spec).parameters)[1:])})"
        for name, spec in specs.items()
    ]
    assert re.findall(r"^### `(.*)`", (DOCS / "hooks.md").read_text(), re.M) == signatures


@pytest.mark.parametrize("module", [freeride, freeride.testing])
def test_every_public_name_and_member_is_documented(module):
    expected = set(module.__all__)
    for name in module.__all__:
        cls = getattr(module, name)
        if inspect.isclass(cls) and not issubclass(cls, Exception):
            fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            members = {*vars(cls), *inspect.get_annotations(cls), *(each.name for each in fields)}
            expected |= {each for each in members if each[0] != "_"} - INTERNAL.get(name, set())
    assert expected - find_code_names("hooks.md") == set()


def test_the_bundled_plugins_import_only_what_is_documented():
    checked = re.compile(r"freeride\b(?!\.buffers)")  # The API pages hold all of that one.
    used = {
        alias.name
        for file in Path(freeride_plugins.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and checked.match(node.module)
        for alias in node.names
    }
    assert used - find_code_names("hooks.md") - find_code_names("reports.md") <= {"__version__"}


def test_every_function_and_constant_of_the_header_is_documented():
    header = (PACKAGE / "embed" / "include" / "freeride.h").read_text()
    expected = set(
        re.findall(r"(freeride_\w+)\(", header) + re.findall(r"(FREERIDE_\w+) =", header)
    )
    spans = re.findall(r"`(\w+)", (DOCS / "embedding.md").read_text())
    assert expected - set(spans) == set()


def test_the_api_pages_hold_every_public_name():
    pages = "".join(page.read_text() for page in (DOCS / "api").glob("*.md"))
    assert set(freeride.__all__) <= set(re.findall(r"^::: freeride\.(\w+)$", pages, re.M))


@pytest.mark.parametrize("name", freeride.__all__)
def test_signatures_can_be_inspected(name):
    """`help` evaluates annotations, so a name that only type checkers import would raise."""
    value = getattr(freeride, name)
    members = vars(value).values() if inspect.isclass(value) else [value]
    for function in filter(inspect.isfunction, members):
        assert str(inspect.signature(function)).startswith("(")


def test_signatures_name_types_of_optional_libraries():
    assert "DataFrame" in str(inspect.signature(freeride.TableResult.to_pandas))
