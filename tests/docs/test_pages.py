"""Runs the code blocks of each page in order, in a directory that holds only examples/.

| Block | What happens |
|---|---|
| one whose first line is a file name in a comment | it is saved under that name |
| `sh`, `python` | it must run without an error |
| `console`, `pycon` | it must also print what it shows; `...` stands for any text |
| `cython` | it must be part of a kernel that the page has generated |
| `text`, `json`, `sql`, `csv`, `toml` | nothing: it is output or data |
| one below the line `<!-- not run: REASON -->` | only its syntax is checked |
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DATA_LANGUAGES = ("text", "json", "sql", "csv", "toml")
FENCE = re.compile(r"^(?:<!-- not run: (.+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.M)


class Block(NamedTuple):
    skip_reason: str
    language: str
    text: str


def parse_blocks(page):
    text = page.read_text()
    assert "```" not in FENCE.sub("", text), f"{page.name} has a fence that would not be run"
    return [Block(*groups) for groups in FENCE.findall(text)]


def run_shell(script, *flags):
    if re.search(r"^cc ", script, re.M) and not shutil.which("cc"):
        pytest.skip("cc is not installed")
    completed = subprocess.run(
        ["bash", "-e", *flags, "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert completed.returncode == 0, f"{script}\n{completed.stdout}"
    return completed.stdout


def run_console(text):
    assert text.startswith("$ ")
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        output = run_shell(command, "-o", "pipefail")
        matches = doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS)
        assert matches, f"{command}\n{output}"


def run_pycon(text, names):
    test = doctest.DocTestParser().get_doctest(text, names, "the page", None, 0)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    names.update(test.globs)


def run_blocks(blocks):
    names = {"__name__": "__main__"}
    for skip_reason, language, text in blocks:
        if skip_reason:
            assert language == "sh", f"Only shell commands can be skipped:\n{text}"
            run_shell(text, "-n")
        elif file := re.match(r"(?:#|//) (\w+\.\w+)\n", text):
            Path(file[1]).write_text(text)
        elif language == "sh":
            assert not re.search("-m benchmarks|^make ", text, re.M), f"Mark as not run:\n{text}"
            run_shell(text, "-o", "pipefail")
        elif language == "console":
            run_console(text)
        elif language == "python":
            exec(text, names)
        elif language == "pycon":
            run_pycon(text, names)
        elif language == "cython":
            # tests/core/testing/test_new_plugin.py builds and runs the generated kernel.
            assert text in next(Path().rglob("kernel.pyx")).read_text()
        else:
            assert language in DATA_LANGUAGES, (
                f"Give this block a language that can be run:\n{text}"
            )
            assert not re.match(r"\$ |>>> |freeride \w|make |pip ", text), f"Not run:\n{text}"


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```" in page.read_text()],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_give_the_documented_output(page, need_libpython):
    if "--ldflags" in page.read_text():
        need_libpython()
    run_blocks(parse_blocks(page))


def test_few_blocks_are_skipped():
    blocks = [block for page in PAGES for block in parse_blocks(page)]
    assert sum(bool(block.skip_reason) for block in blocks) < len(blocks) / 4


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize(
    "block",
    [
        ("", "sh", "false | cat\ntrue\n"),
        ("", "console", "$ echo one\ntwo\n"),
        ("", "python", "assert 1 == 2\n"),
        ("", "pycon", ">>> 1\n2\n"),
        ("", "", "true\n"),
        ("", "text", "freeride info\n"),
        ("a reason", "python", "pass\n"),
    ],
)
def test_a_wrong_block_is_caught(block):
    with pytest.raises(AssertionError):
        run_blocks([block])
