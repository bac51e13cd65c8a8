"""Reads a dataclass's fields as options, and fills them from keywords."""

from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from numbers import Integral, Real
from types import NoneType
from typing import (
    Any,
    Final,
    Literal,
    NewType,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from freeride.errors import PluginError, UsageError, suggestion

_ACCEPTED_TYPES: dict[Any, tuple[Any, str]] = {
    int: (Integral, "an integer"),
    float: (Real | Decimal, "a number"),
    bool: (Integral | np.bool_, "True or False"),
}
_BUILTIN_TYPES = {kind.__name__: kind for kind in _ACCEPTED_TYPES}


@dataclass(frozen=True)
class Option:
    field: Field
    #: bool, int, float or str; of a repeatable option, that of each value.
    kind: type
    choices: tuple[Any, ...]
    repeatable: bool
    #: Whether the annotation allows nothing else but None, so that values can be checked.
    strict: bool
    nullable: bool

    @property
    def flag(self) -> str:
        return "--" + self.field.name.replace("_", "-")

    @property
    def required(self) -> bool:
        return self.field.default is MISSING and self.field.default_factory is MISSING

    def validate(self, value: Any) -> Any:
        """Return `value` as the field should hold it. One value may stand for a list of one."""
        if not self.strict or (value is None and self.nullable):
            return value
        if self.repeatable:
            is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
            return tuple(value) if is_collection else (value,)
        if self.choices and value not in self.choices:
            names = [str(choice) for choice in self.choices]
            raise UsageError(
                f"{self.flag} must be one of {', '.join(names)}, not {value!r}."
                + suggestion(str(value), names)
            )
        accepted_type, description = _ACCEPTED_TYPES.get(self.kind, (object, ""))
        if not isinstance(value, accepted_type):
            raise UsageError(f"{self.flag} must be {description}, not {value!r}.")
        return int(value) if self.kind is int else value


@lru_cache(maxsize=256)
def get_options(cls: type) -> dict[str, Option]:
    try:
        # A name imported only for type checking stays a forward reference.
        hints = get_type_hints(cls, format=Format.FORWARDREF)
    except (SyntaxError, TypeError) as error:
        raise PluginError(f"An annotation of {cls.__name__} is not a type: {error}") from error
    return {
        field.name: _create_option(field, hints[field.name]) for field in fields(cls) if field.init
    }


def take_keywords(cls: type, keywords: dict[str, Any]) -> dict[str, Any]:
    """Remove the `keywords` that are fields of `cls`, and return them validated."""
    options = get_options(cls)
    names = [name for name in keywords if name in options]
    return {name: options[name].validate(keywords.pop(name)) for name in names}


def require_keywords(cls: type, keywords: Mapping[str, Any]) -> None:
    for name, option in get_options(cls).items():
        if option.required and name not in keywords:
            raise UsageError(f"{cls.__name__} needs {option.flag} (in Python, {name}=).")


def _create_option(field: Field, annotation: Any) -> Option:
    allowed = _expand_annotation(annotation)
    members = [member for member in allowed if member is not NoneType] or [str]
    repeatable = get_origin(members[0]) in (Sequence, list, tuple)
    values = _expand_annotation(next(iter(get_args(members[0])), str)) if repeatable else members
    literals = list(takewhile(lambda value: get_origin(value) is Literal, values))
    choices = tuple(choice for literal in literals for choice in get_args(literal))
    kind = values[0] if values[0] in (bool, int, float) else str
    strict = len(members) == 1 or members == literals
    nullable = NoneType in allowed or repeatable or field.default is None
    return Option(field, kind, choices, repeatable, strict, nullable)


def _expand_annotation(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, with aliases resolved."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _expand_annotation(
            call_evaluate_function(annotation.evaluate_value, Format.FORWARDREF)
        )
    if isinstance(origin, TypeAliasType):
        value: Any = call_evaluate_function(origin.evaluate_value, Format.FORWARDREF)
        return _expand_annotation(value[parts] if getattr(value, "__parameters__", ()) else value)
    if isinstance(annotation, NewType):
        return _expand_annotation(annotation.__supertype__)
    if isinstance(annotation, ForwardRef):
        # One unknown name leaves a whole union as text, but its first member may be built in.
        first, *others = annotation.evaluate(format=Format.STRING).split(" | ")
        return [_BUILTIN_TYPES[first], *others] if first in _BUILTIN_TYPES else [annotation]
    if origin in (Union, Final):
        return [member for part in parts for member in _expand_annotation(part)]
    return [annotation]
