"""Each mistake in a plugin or a call is named."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pytest

import freeride
from freeride import Pass, PluginError, Sum, UsageError, hookimpl

ROWS = np.ones((4, 1))


@dataclass
class Count:
    bins: int = 1
    mode: Literal["fast", "slow"] = "fast"
    names: tuple[str, ...] = ()

    @hookimpl
    def iterate(self, data):
        yield Pass(self, {"rows": Sum(self.bins)})
        return self

    @hookimpl
    def local_reduce(self, chunk, into):
        into.rows.add(0, len(chunk))


class Misspelt(Count):
    @hookimpl
    def local_reduse(self, chunk, into): ...


class Undecorated(Count):
    def merge(self, left, right): ...


class WrongArgument(Count):
    @hookimpl
    def local_reduce(self, rows, into): ...


class DefaultArgument(Count):
    @hookimpl
    def local_reduce(self, chunk, into=None): ...


class Yielding(Count):
    @hookimpl
    def local_reduce(self, chunk, into):
        yield


class Wrapping(Count):
    @hookimpl(specname="local_reduce", wrapper=True)
    def log_calls(self):
        return (yield)


class Aliased(Count):
    @hookimpl(specname="local_reduce")
    def count_again(self, chunk, into): ...


class Assigning(Count):
    @hookimpl
    def local_reduce(self, chunk, into):
        into.rows = 5


class Returning(Count):
    @hookimpl
    def iterate(self, data):
        return Pass(self, {})


class UnknownInput(Count):
    input: ClassVar = "graph"


@dataclass
class Clashing(Count):
    threads: int = 1


@dataclass
class NoIterate:
    pass


class NoDataclass:
    pass


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Misspelt, "Misspelt.local_reduse is marked.*Did you mean 'local_reduce'"),
        (Undecorated, "Undecorated.merge lacks the @hookimpl"),
        (WrongArgument, "takes 'rows', but the hook's arguments are chunk, into"),
        (DefaultArgument, "gives 'into' a default"),
        (Yielding, "contains `yield`"),
        (Wrapping, "Wrapping.log_calls is a wrapper"),
        (Aliased, "Aliased.count_again is marked @hookimpl"),
        (Assigning, r"assigned to into.rows.*into.rows.add"),
        (Returning, "Returning.iterate must be a generator"),
        (UnknownInput, "input is 'graph', not one of baskets"),
        (Clashing, "Clashing.threads has the name of"),
        (NoIterate, "no iterate hook"),
        (NoDataclass, "must be a dataclass"),
    ],
)
def test_errors_in_a_class(plugin, message):
    with pytest.raises(PluginError, match=message):
        freeride.run(plugin, ROWS)


class ReturnsNothing:
    @hookimpl
    def local_reduce(self, chunk, into): ...

    @hookimpl
    def merge(self, left, right):
        left += right

    @hookimpl
    def global_reduce(self, local):
        local.sort()


@pytest.mark.parametrize(
    ("create_step", "message"),
    [
        (lambda data: data.draw(1), "yielded a generator.*yield from"),
        (lambda data: Pass(Count, {}), "Count is a class"),
        (lambda data: Pass(NoIterate(), {}), "NoIterate has no local_reduce hook"),
        (lambda data: Pass(Count(), Sum(1)), "must map names to objects"),
        (lambda data: Pass(Count(), {"rows": Sum}), r"write Sum\(...\)"),
        (lambda data: Pass(Count(), {"cancel": Sum()}), "belongs to the runtime"),
        (lambda data: Pass(Count(), {"seen": []}), "no merge hook.*'seen'"),
        (lambda data: Pass(Count(), {}, over=3), "not a int"),
        (lambda data: Pass(ReturnsNothing(), {"seen": []}), "global_reduce must return the total"),
    ],
)
def test_errors_in_a_pass(create_step, message):
    class Script(Count):
        @hookimpl
        def iterate(self, data):
            yield create_step(data)

    with pytest.raises(PluginError, match=message):
        freeride.run(Script, ROWS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin": 2}, "no option 'bin'. Did you mean 'bins'"),
        ({"bins": 2.5}, "--bins must be an integer"),
        ({"mode": "slo"}, "one of fast, slow.*Did you mean 'slow'"),
        ({"threads": 0}, "--threads must be from 1"),
        ({"memory": "lots"}, "such as 500MB"),
        ({"memory": 2}, "at least 1MB"),
        ({"working_memory": 0}, "--working-memory must be at least 1 byte"),
        ({"strategy": "atomics"}, "Did you mean 'atomic'"),
        ({"scratch": "no/such/directory"}, "--scratch.*not a directory"),
        ({"scratch": 3}, "--scratch must be the path of a directory"),
        ({"checkpoint": True}, "--checkpoint must be the path of a directory"),
        ({"checkpoint": ""}, "--checkpoint must be the path of a directory"),
        ({"timeout": None}, "--timeout must be a number"),
        ({"bins": None}, "--bins must be an integer"),
        ({"no_header": "false"}, "--no-header must be True or False"),
        ({"ranks": 2}, "comm="),
    ],
)
def test_errors_in_a_call(options, message):
    with pytest.raises(UsageError, match=message):
        freeride.run(Count, ROWS, **options)


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(0)])
def test_a_failure_while_a_plugin_is_made_is_its_own(error):
    @dataclass
    class Failing(Count):
        def __post_init__(self):
            raise error

    with pytest.raises(PluginError, match=f"Failing.__post_init__ failed: {type(error).__name__}"):
        freeride.run(Failing, ROWS)


def test_a_plugin_file_that_exits_is_a_failure(tmp_path):
    (path := tmp_path / "leaving.py").write_text("import sys; sys.exit()")
    with pytest.raises(PluginError, match="cannot be loaded: SystemExit"):
        freeride.run(path, ROWS)


def test_a_misspelt_plugin():
    with pytest.raises(UsageError, match="Did you mean 'fpgrowth'"):
        freeride.run("fpgrowht", [[1]])


def test_keywords_override_an_instance_and_one_value_is_a_list_of_one():
    assert freeride.run(Count(bins=3), ROWS, names="tea") == Count(bins=3, names=("tea",))
