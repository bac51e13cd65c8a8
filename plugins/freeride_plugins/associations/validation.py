"""Validation of option values, and their conversion to exact fractions."""

import math
from fractions import Fraction
from numbers import Integral
from typing import Any

from freeride import UsageError
from freeride.errors import suggestion

#: Fractions with denominators up to this differ by far more than adjacent floats do.
_MAX_DENOMINATOR = 10**7


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def to_fraction(value: Any) -> Fraction:
    """Return the number that the user wrote: 7/100 for 0.07 and 5/6 for `5 / 6`."""
    decimal = Fraction(str(value))
    quotient = decimal.limit_denominator(_MAX_DENOMINATOR)
    return quotient if isinstance(value, float) and float(quotient) == value else decimal


def check_positive_integer(name: str, value: Any) -> None:
    """Raise `UsageError` unless the option `name` is None or a positive integer."""
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1
    ):
        raise UsageError(f"{format_flag(name)} must be an integer of at least 1, not {value!r}.")


def check_number(
    name: str, value: Any, *, allow_zero: bool = False, maximum: float = 1, hint: str = ""
) -> None:
    """Raise `UsageError` unless the option `name` is None, or positive and at most `maximum`."""
    if value is None:
        return
    try:
        number = to_fraction(value)
        is_valid = 0 < number <= maximum or (allow_zero and number == 0)
    except ValueError, ZeroDivisionError:
        is_valid = False
    if not is_valid:
        bounds = "at least 0" if allow_zero else "above 0"
        if maximum < math.inf:
            bounds += f" and at most {maximum}"
        raise UsageError(f"{format_flag(name)} must be a number {bounds}, not {value!r}.{hint}")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(
            f"{format_flag(name)} must be one of {', '.join(choices)}, not {value!r}."
            + suggestion(str(value), choices)
        )
