"""Help, suggestions and completion. Most tests run in-process, which is much faster."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

import freeride
from freeride.cli.commands import COMMAND_NAMES, root_command
from freeride.driver import plugins

BUNDLED_PLUGINS = [
    name
    for name, entry in plugins.get_plugin_entry_points().items()
    if "freeride_plugins" in entry.value
]
PLUGIN_SOURCE = """
from dataclasses import dataclass
from freeride import hookimpl, option

@dataclass
class Custom:
    radius: float
    example: int = option(1, "An option named like the class variable.")

    @hookimpl
    def iterate(self):
        yield
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_output(line):
    result = CliRunner().invoke(root_command, line, prog_name="freeride", terminal_width=78)
    assert result.exit_code == 0, result.output
    return result.stdout


def find_flags(text):
    return set(re.findall(r"--[a-z-]+", text)) - {"--help-all"}


def get_completions(line):
    *words, incomplete = line.split(" ")
    items = ShellComplete(root_command, {}, "freeride", "").get_completions(words, incomplete)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


@pytest.mark.parametrize("name", BUNDLED_PLUGINS)
def test_help_is_short_and_grouped_and_its_example_runs(name, cli):
    text, full_text = get_output(f"run {name} --help"), get_output(f"run {name} --help-all")
    groups = re.findall(r"^(\w[\w ]+):$", text, re.M)
    assert groups[:2] + groups[-2:] == ["Example", "Plugin options", "Input options", "Run options"]
    assert text[text.index("Input options") :].count("\n") <= 22
    assert find_flags(text) == find_flags(full_text)
    assert "--checkpoint DIR" in full_text
    assert "--checkpoint DIR" not in text

    Path("baskets.csv").write_text("tea,jam\ntea,jam,scone\ntea\n")
    Path("sales.csv").write_text("customer,date,product\nA,2024-01-01,tea\nA,2024-01-02,jam\n")
    for table in "table.csv", "new.csv", "points.csv":
        Path(table).write_text("x,class\n" + "".join(f"{x},{x // 5}\n" for x in range(10)))
    example = shlex.split(re.search(r"Example:\n(.*)", text)[1])
    assert example[:3] == ["freeride", "run", name]
    assert cli(*example[1:]).stdout or Path(example[-1]).stat().st_size


def test_input_options_depend_on_the_input_kind():
    baskets, table, matrix = (
        find_flags(get_output(f"run {name} --help-all").partition("Input options")[2])
        for name in ("fpgrowth", "spies", "kmeans")
    )
    basket_flags = {"--layout", "--basket", "--item", "--item-separator", "--quantity", "--bins"}
    assert baskets - table == basket_flags
    assert {"--columns", "--header", "--date-format"} <= matrix
    assert table - matrix == {"--categorical"}


def test_a_plugin_without_an_example_gets_a_generated_one():
    Path("custom.py").write_text(PLUGIN_SOURCE)
    text = get_output("run custom.py --help")
    assert "Example:\n  freeride run custom.py points.csv --radius X\n" in text
    assert "Custom(" not in text


def test_no_command_summary_is_truncated():
    assert not re.search(
        r"[a-z,]\.\.\.$", get_output("-h") + get_output("run -h") + get_output("generate -h"), re.M
    )


def test_a_broken_plugin_hides_no_other(monkeypatch):
    monkeypatch.setitem(
        plugins.get_plugin_entry_points(), "faulty", EntryPoint("faulty", "absent:Plugin", "")
    )
    assert {"faulty", "fpgrowth"} <= set(get_output("run --help").split())
    assert get_completions("run f") == ["faulty", "fpgrowth"]
    assert get_completions("run faulty --thr") == ["--threads"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fpgrowth a.csv", "run fpgrowth"),
        ("run kmaens a.csv", "kmeans"),
        ("run fpgrowth a.csv --min-suport 0.1", "--min-support"),
        ("run spies a.csv --treads=2", "--threads"),
        ("run fpgrowth a.csv --target rule", "rules"),
        ("run kmeans a.csv --strategy atomik", "atomic"),
        ("run fpgrowth a.csv --sort suport", "support"),
        ("run fpgrowth a.csv --target rules --measures levrage", "leverage"),
    ],
)
def test_a_misspelling_suggests_the_nearest(line, expected):
    with pytest.raises((click.UsageError, freeride.UsageError), match=f"Did you mean '{expected}'"):
        root_command.main(line.split(), standalone_mode=False)


@pytest.mark.parametrize("option", ["label", "ignore", "categorical"])
def test_a_misspelt_column_suggests_the_nearest(option):
    table = {"salary": [1, 2], "class": [0, 1]}
    with pytest.raises(freeride.FreerideError, match="Did you mean 'salary'"):
        freeride.run("spies", table, **{"label": "class", option: "salry"})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", list(COMMAND_NAMES)),
        ("run apr", ["apriori", "apriori-tid"]),
        ("run ./", ["<file>"]),
        ("run fpgrowth ", ["<file>"]),
        ("run fpgrowth a.csv b", ["<file>"]),
        ("run fpgrowth a.csv --min-s", ["--min-support"]),
        ("run fpgrowth a.csv --target ", ["frequent", "closed", "maximal", "rules"]),
        ("run fpgrowth a.csv --strategy at", ["atomic"]),
        ("run fpgrowth a.csv --scratch ", ["<dir>"]),
        ("run fpgrowth a.csv --threads ", []),
        ("run kmeans a.csv --bas", []),
        ("run knn a.csv --queries ", ["<file>"]),
        ("predict ", ["<file>"]),
        ("predict tree.json a.csv -o ", ["<file>"]),
        ("report rules.parquet --stats ", ["<file>"]),
        ("generate q", ["quest"]),
    ],
)
def test_completion(line, expected):
    assert get_completions(line) == expected


def test_completion_runs_no_file():
    Path("custom.py").write_text("open('ran', 'w').close()" + PLUGIN_SOURCE)
    assert get_completions("run custom.py a.csv --thr") == ["--threads"]
    assert not Path("ran").exists()


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_through_the_documented_line(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = """
        eval "$(_FREERIDE_COMPLETE=bash_source freeride)"
        COMP_WORDS=(freeride run spies --criterion e) COMP_CWORD=4
        _freeride_completion freeride
        echo "${COMPREPLY[@]}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True) == "entropy\n"


@pytest.mark.parametrize("flag", ["--keep", "--where"])
def test_an_unrelated_option_is_not_suggested(flag):
    with pytest.raises(click.UsageError) as error:
        root_command.main(["run", "fpgrowth", "a.csv", flag, "x"], standalone_mode=False)
    assert error.value.message == f"There is no option '{flag}'."


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("run fpgrowth a.csv --item a --item b", "--item"),
        ("run fpgrowth a.csv --min-count=1 --min-count 2", "--min-count"),
        ("run kmeans a.csv -o a.json --output b.json", "--output"),
        ("predict tree.json a.csv --threads 1 --threads 2", "--threads"),
        ("export tree.json -o a.sql -o b.sql", "--output"),
        ("report tree.json --stats a.json --stats b.json", "--stats"),
        ("generate quest -D 1 --rows 2", "--rows"),
    ],
)
def test_a_repeated_single_valued_option_is_rejected(line, flag):
    with pytest.raises(click.UsageError, match=f"^{flag} takes one value, but is given 2 times"):
        root_command.main(line.split(), standalone_mode=False)


def test_repeatable_options_and_flags_may_be_repeated():
    command = root_command.get_command(click.Context(root_command), "predict")
    arguments = ["tree.json", "a.csv", "--ignore", "a", "--ignore", "b", "--quiet", "--quiet"]
    assert command.make_context("predict", arguments).params["ignore"] == ("a", "b")
