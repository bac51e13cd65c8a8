"""Parses `--class-weight` into exact weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from freeride import UsageError
from freeride.errors import suggestion

MAX_WEIGHT_RATIO = 10**12
#: Weights lie between this and its inverse, so that weighted counts neither overflow nor underflow.
MAX_WEIGHT = 1e100
_DUPLICATE_MESSAGE = "--class-weight names a class twice."


def parse_class_weights(option: str | Mapping[Any, Any]) -> dict[Any, Fraction]:
    """Return the weights by class name, from a mapping or from text such as `yes=5,no=1`."""
    if isinstance(option, str):
        pairs = [part.rpartition("=") for part in option.split(",")]
        if not all(separator for _, separator, _ in pairs):
            raise UsageError(f"--class-weight is 'balanced' or like 'yes=5,no=1', not {option!r}.")
        option = {name.strip(): weight for name, _, weight in pairs}
        if len(option) < len(pairs):
            raise UsageError(_DUPLICATE_MESSAGE)
    weights = {}
    for name, weight in option.items():
        try:
            weights[name] = Fraction(str(float(weight)))
        except TypeError, ValueError, OverflowError:
            weights[name] = Fraction(0)
        if weights[name] <= 0:
            raise UsageError(f"--class-weight of {name!r} must be above 0, not {weight!r}.")
        if not 1 / MAX_WEIGHT <= float(weight) <= MAX_WEIGHT:
            raise UsageError(
                f"--class-weight of {name!r} must be {1 / MAX_WEIGHT} to {MAX_WEIGHT}, "
                f"not {weight!r}."
            )
    return weights


def compute_class_weights(
    option: str | Mapping[Any, Any] | None, classes: Sequence[Any], class_counts: np.ndarray
) -> list[Fraction]:
    """Return the weight that `option` gives to each of `classes`."""
    if option == "balanced":
        mean_count = Fraction(int(class_counts.sum()), int(np.count_nonzero(class_counts)))
        return [mean_count / count if count else Fraction(1) for count in class_counts.tolist()]
    weights = [Fraction(1)] * len(classes)
    if option is None:
        return weights
    indexes = {key: index for index, value in enumerate(classes) for key in (str(value), value)}
    assigned = set()
    for name, weight in parse_class_weights(option).items():
        index = next((indexes[key] for key in _generate_lookup_keys(name) if key in indexes), None)
        if index is None:
            hint = suggestion(str(name), map(str, classes))
            raise UsageError(f"--class-weight names {name!r}, which is not a class.{hint}")
        if index in assigned:
            raise UsageError(_DUPLICATE_MESSAGE)
        assigned.add(index)
        weights[index] = weight
    if max(weights) > MAX_WEIGHT_RATIO * min(weights):
        raise UsageError(f"Class weights may differ by a factor of {MAX_WEIGHT_RATIO:.0e} at most.")
    return weights


def _generate_lookup_keys(name: Any) -> Iterator[Any]:
    """Yield the classes that `name` may denote, the likeliest first: `1` also denotes 1.0."""
    yield name
    yield (text := str(name))
    for parse in int, float, lambda word: {"true": True, "false": False}[word.lower()]:
        with suppress(ValueError, KeyError):
            yield parse(text)
