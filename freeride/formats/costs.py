"""The costs of a run: the summary of its statistics that results store and reports show."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from freeride.errors import InputError
from freeride.formats.saved import read_json_object

#: In a `--stats` file, the key of the value that identifies the run's result.
FINGERPRINT_KEY = "result_fingerprint"
#: With more passes than this, consecutive passes are summed into one bar.
MAX_BARS = 40
_MAX_INPUT_NAMES = 3
_COUNT_KEYS = ("passes", "threads", "ranks")
_BYTE_KEYS = ("bytes_read", "bytes_spilled", "bytes_communicated", "peak_memory")
_PASS_TIME_KEYS = ("seconds", "reading_seconds", "reducing_seconds", "communication_seconds")


def summarize_stats(stats: Any) -> dict[str, Any]:
    """Reduce `stats`, a `Stats` or its dictionary, to at most a few kilobytes."""
    run = stats if isinstance(stats, Mapping) else vars(stats)
    passes = [each if isinstance(each, Mapping) else vars(each) for each in run["by_pass"]]
    group_size = math.ceil(len(passes) / MAX_BARS) or 1
    bars = []
    for start in range(0, len(passes), group_size):
        group = passes[start : start + group_size]
        titles = dict.fromkeys(str(each["title"]) for each in group)
        pass_numbers = f"{start + 1}" + f"-{start + len(group)}" * (len(group) > 1)
        title = ", ".join(list(titles)[:2]) + ", ..." * (len(titles) > 2)
        title += " (resumed)" * all(each["resumed"] for each in group)
        times = [round(math.fsum(each[key] for each in group), 6) for key in _PASS_TIME_KEYS]
        bars.append([f"{pass_numbers}. {title}", *times])
    return {
        **{key: int(run[key]) for key in (*_COUNT_KEYS, *_BYTE_KEYS)},
        **{key: round(run[key], 6) for key in ("seconds", "opening_seconds")},
        "bars": bars,
        "input": _format_input_names(run.get("inputs", ())),
    }


def _format_input_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_INPUT_NAMES
    return ", ".join(names[:_MAX_INPUT_NAMES]) + f" and {omitted_count:,} more" * (
        omitted_count > 0
    )


def read_stats_file(path: str | Path) -> tuple[dict[str, Any], str | None]:
    """Return the costs in the `--stats` file `path`, and its result fingerprint if it has one."""
    stats = read_json_object(path)
    try:
        return summarize_stats(stats), stats.get(FINGERPRINT_KEY)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a file that --stats wrote.") from error
