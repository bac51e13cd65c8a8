"""Gaps and windows: as the user gives them, and as integers that the kernels compare."""

import math
import re
from dataclasses import dataclass, fields
from datetime import timedelta
from fractions import Fraction
from typing import Any, Self

import numpy as np

from freeride import Data, Into, Max, Pass, Sequences, Steps, UsageError, hookimpl, option
from freeride_plugins.associations.validation import format_flag, to_fraction

_NANOSECONDS = {
    "w": 7 * 86_400 * 10**9,
    "d": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "min": 60 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_DURATION = re.compile(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_NANOSECONDS)}|D|W)")
# Up to this, scaling a float and rounding it recovers the decimal that was written.
_MAX_FLOAT_TICKS = 2e15
_MAX_EXPONENT = 300
_MAX_TICKS = 2**64 - 1

type TimeSpan = str | float | timedelta | np.timedelta64


@dataclass(kw_only=True)
class TimeOptions:
    """Inclusive bounds: numbers, or durations such as `7d` if the times are dates."""

    min_gap: TimeSpan | None = option(
        None, "Minimum time between consecutive events.", metavar="TIME", parse=str, group="Time"
    )
    max_gap: TimeSpan | None = option(
        None,
        "Maximum time between consecutive events: a number, or for dates a duration such as 7d.",
        metavar="TIME",
        parse=str,
        group="Time",
    )
    max_window: TimeSpan | None = option(
        None, "Maximum time from first to last event.", metavar="TIME", parse=str, group="Time"
    )

    def normalize_time_options(self) -> None:
        """Validate the options, and replace them with values that JSON can store."""
        spans = {}
        for name, value in self.get_time_options().items():
            setattr(self, name, _to_plain_value(name, value))
            spans[name] = _parse_span(name, getattr(self, name))
        minimum = spans.pop("min_gap", None)
        for name, (maximum, is_duration) in spans.items():
            if minimum and minimum[1] == is_duration and minimum[0] > maximum:
                raise UsageError(f"{format_flag(name)} must be at least --min-gap.")

    def get_time_options(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(TimeOptions)}
        return {name: value for name, value in values.items() if value is not None}


def _to_plain_value(name: str, value: Any) -> Any:
    if isinstance(value, timedelta):
        value = (
            value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)
        )
    if not isinstance(value, np.timedelta64):
        return value if type(value) in (int, float) else str(value)
    unit, step = np.datetime_data(value.dtype)
    if unit == "M" or unit.lower() not in _NANOSECONDS or np.isnat(value):
        raise UsageError(f"{format_flag(name)} must be a duration of fixed length, not {value!r}.")
    nanoseconds = int(value.astype(np.int64)) * step * _NANOSECONDS[unit.lower()]
    unit = next(unit for unit in list(_NANOSECONDS)[1:] if nanoseconds % _NANOSECONDS[unit] == 0)
    return f"{nanoseconds // _NANOSECONDS[unit]}{unit}"


def _parse_span(name: str, value: Any) -> tuple[Fraction, bool]:
    """Return a number, and whether it is a duration in nanoseconds."""
    if match := _DURATION.fullmatch(str(value).strip()):
        return Fraction(match[1]) * _NANOSECONDS[match[2].lower()], True
    try:
        if (number := to_fraction(value)) >= 0:
            return number, False
    except ValueError, ZeroDivisionError:
        pass
    raise UsageError(
        f"{format_flag(name)} must be a number of at least 0, or a duration such as 7d, with one "
        f"of the units w, d, h, min, s, ms, us and ns; not {value!r}."
    )


@dataclass(frozen=True)
class TimeLimits:
    """Bounds in ticks. A tick is the unit of integer times, or a power of ten for float times."""

    min_gap: int = 0
    max_gap: int | None = None
    max_window: int | None = None
    #: For float times: the ticks in a unit of time.
    float_scale: float = 1

    @property
    def is_constrained(self) -> bool:
        return (self.min_gap, self.max_gap, self.max_window) != (0, None, None)

    @classmethod
    def resolve(cls, options: TimeOptions, data: Data) -> Steps[Self]:
        """Convert `options` to the ticks of `data`. Float times take a pass."""
        spans = options.get_time_options()
        is_date = data.time is not None and data.time.kind == "date"
        scale = Fraction(1)
        if data.time is not None and is_date:
            scale /= _NANOSECONDS[str(data.time.unit).lower()]
        elif data.time is not None and spans and data.time.dtype == "float64":
            total = yield Pass(_MeasureTimes(), {"magnitude": Max((), float)}, data, "scan times")
            exponent = math.log10(_MAX_FLOAT_TICKS) - math.log10(float(total.magnitude) or 1)
            scale = Fraction(10) ** min(math.floor(exponent), _MAX_EXPONENT)
        ticks = {}
        for name, value in spans.items():
            span, is_duration = _parse_span(name, value)
            if span and is_duration != is_date and data.rows:
                raise UsageError(_describe_mismatch(format_flag(name), value, data))
            rounded = math.ceil(span * scale) if name == "min_gap" else math.floor(span * scale)
            ticks[name] = min(rounded, _MAX_TICKS)
        return cls(**ticks, float_scale=float(scale))

    def compute_ticks(self, chunk: Sequences) -> np.ndarray:
        """Return the time of each event. Without times, consecutive events are one tick apart."""
        if chunk.times is None:
            return np.arange(chunk.offsets[-1], dtype=np.int64)
        if chunk.times.dtype.kind == "f":
            return np.rint(chunk.times * self.float_scale).astype(np.int64)
        return chunk.times


def _describe_mismatch(flag: str, value: Any, data: Data) -> str:
    if data.time is None:
        return f"{flag} is {value}, but the input has no times. Give a number of events."
    if data.time.kind == "date":
        return (
            f"{flag} is {value}, but the column {data.time.name!r} holds dates. "
            f"Give a duration with a unit, such as {flag} {value}d or {flag} {value}min."
        )
    return (
        f"{flag} is {value}, but the column {data.time.name!r} holds numbers. "
        "Give a number in their unit."
    )


@dataclass
class _MeasureTimes:
    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        assert chunk.times is not None
        into.magnitude.add(..., np.abs(chunk.times).max(initial=0))
