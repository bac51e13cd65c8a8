"""However a plugin's author writes a field's type, it gives the same option."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Literal, NewType

import numpy as np
import pytest

import freeride
from freeride import Pass, PluginError, Sum, UsageError, hookimpl
from freeride.driver.keywords import get_options

if TYPE_CHECKING:
    from pandas import DataFrame

    from freeride import Data, Into, Matrix, Steps

type Mode = Literal["fast", "slow"]
type Count = int | None
type Frame = DataFrame
type Many[T] = Sequence[T]
User = NewType("User", int)

ROWS = np.ones((4, 1))


@dataclass
class AnnotatedOptions:
    aliased: Mode = "fast"
    optional: Mode | None = None
    quoted: "Literal['fast', 'slow']" = "fast"  # noqa: UP037
    later: Later = "fast"
    joined: Literal["fast"] | Literal["slow"] = "fast"
    count: Count = 1
    final: Final[int] = 1
    user: User = 1
    several: Sequence[Mode] = ()
    generic: Many[Mode] = ()
    partly_known: float | DataFrame = 0.5
    unknown: DataFrame | None = None
    unknown_alias: Frame = None

    @hookimpl
    def iterate(self, data: Data) -> Steps[AnnotatedOptions]:
        yield Pass(self, {"rows": Sum(1)})
        return self

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        into.rows.add(0, len(chunk))


Later = Literal["fast", "slow"]


@pytest.mark.parametrize("name", ["aliased", "optional", "quoted", "later", "joined"])
def test_choices_are_checked(name):
    assert getattr(freeride.run(AnnotatedOptions, ROWS, **{name: "slow"}), name) == "slow"
    with pytest.raises(UsageError, match=f"--{name} must be one of fast, slow"):
        freeride.run(AnnotatedOptions, ROWS, **{name: "quick"})


def test_an_alias_may_allow_none():
    assert freeride.run(AnnotatedOptions, ROWS, count=None).count is None


@pytest.mark.parametrize("name", ["count", "final", "user"])
def test_numbers_are_checked(name):
    with pytest.raises(UsageError, match=f"--{name} must be an integer"):
        freeride.run(AnnotatedOptions, ROWS, **{name: "2"})


@pytest.mark.parametrize("name", ["several", "generic"])
def test_one_value_stands_for_a_sequence(name):
    assert getattr(freeride.run(AnnotatedOptions, ROWS, **{name: "slow"}), name) == ("slow",)


def test_a_union_with_an_unknown_name_is_typed_as_its_first_member():
    assert get_options(AnnotatedOptions)["partly_known"].kind is float
    assert freeride.run(AnnotatedOptions, ROWS, partly_known=[1]).partly_known == [1]


def test_prose_is_no_annotation():
    @dataclass
    class ProseAnnotation(AnnotatedOptions):
        bins: "the number of bins" = 1  # noqa: F722

    with pytest.raises(PluginError, match="annotation of ProseAnnotation is not a type"):
        freeride.run(ProseAnnotation, ROWS)


@pytest.mark.parametrize("name", ["unknown", "unknown_alias"])
def test_a_name_imported_for_type_checking_takes_any_value(name):
    assert getattr(freeride.run(AnnotatedOptions, ROWS, **{name: [1]}), name) == [1]
