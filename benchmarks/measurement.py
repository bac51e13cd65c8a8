"""Measures one implementation in this process. It also runs under 3.14, without freeride."""

import gc
import pickle
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

# Short runs are noisy, so they are repeated for this long.
MIN_TOTAL_SECONDS = 0.25
MAX_REPEATS = 200
# A longer run is not repeated, or the slowest peers would take hours.
MAX_REPEATED_SECONDS = 4


class Trial(NamedTuple):
    """`run` is timed. `summarize` then reduces its result to a small value to compare."""

    run: Callable[[], Any]
    summarize: Callable[[Any], Any] = lambda result: None


#: Imports a library and loads the input, untimed. It must be picklable: use `functools.partial`.
TrialFactory = Callable[[], Trial]


@dataclass(frozen=True)
class Measurement:
    #: The median.
    seconds: float
    #: The peak of the first run, above what the process held with its input loaded.
    megabytes: float
    summary: Any


class Python314TrialFactory(partial):
    """For oneDAL and YDF, which have no build for 3.15. Its module must not import freeride."""


def measure_in_process(trial_factory: TrialFactory, repeats: int) -> Measurement:
    trial = trial_factory()
    # Collection slows the peers that build many Python objects.
    gc.disable()
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of loading.
    before = _read_status_bytes("VmRSS")
    times: list[float] = []
    while len(times) < repeats or (sum(times) < MIN_TOTAL_SECONDS and len(times) < MAX_REPEATS):
        started = time.perf_counter()
        result = trial.run()
        times.append(time.perf_counter() - started)
        if len(times) == 1:
            megabytes = max(_read_status_bytes("VmHWM") - before, 1) / 1e6
            summary = trial.summarize(result)
            repeats = 1 if times[0] > MAX_REPEATED_SECONDS else repeats
        del result
    return Measurement(statistics.median(times), megabytes, summary)


def measure_pickled_trial(path: str) -> None:
    """Replace the pickled arguments of `measure_in_process` in `path` with its result."""
    arguments = pickle.loads(Path(path).read_bytes())
    Path(path).write_bytes(pickle.dumps(measure_in_process(*arguments)))


def _read_status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
