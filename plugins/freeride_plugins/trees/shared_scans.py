"""Runs the steps of several trees together, so that they share each scan of the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from freeride import Into, Pass, Peers, Steps, Totals, Zip, hookimpl


def share_scans(all_steps: Sequence[Steps[None]]) -> Steps[None]:
    """Run `all_steps` to their ends. Their passes over a `Zip` must all be over the same one."""
    totals: dict[int, Any] = dict.fromkeys(range(len(all_steps)))
    while totals:
        scans = {}
        for index in list(totals):
            if scan := (yield from _run_until_scan(all_steps[index], totals, index)):
                scans[index] = scan
        if scans:
            totals = yield from _run_together(scans)


def _run_until_scan(steps: Steps[None], totals: dict[int, Any], index: int) -> Steps[Pass | None]:
    """Send `steps` its entry of `totals`, and remove it, to release its transient totals."""
    try:
        current = steps.send(totals.pop(index))
        while not isinstance(current.over, Zip):
            current = steps.send((yield current))
    except StopIteration:
        return None
    return current


def _run_together(scans: dict[int, Pass]) -> Steps[dict[int, Totals]]:
    into, transient = {}, []
    for index, scan in scans.items():
        transient += [f"{name}_{index}" for name in scan.transient if name in scan.into]
        for name, value in scan.into.items():
            into[f"{name}_{index}"] = (index, value) if isinstance(value, list) else value
    first = next(iter(scans.values()))
    total = yield Pass(SharedScan(scans), into, first.over, "grow a level", transient=transient)
    return {
        index: Totals(**{name: getattr(total, f"{name}_{index}") for name in scan.into})
        for index, scan in scans.items()
    }


@dataclass
class SharedScan:
    """The custom objects of `scans` are lists. Each is paired with the index of its scan."""

    scans: dict[int, Pass]

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        for index, scan in self.scans.items():
            handles = {}
            for name, value in scan.into.items():
                handle = getattr(into, f"{name}_{index}")
                handles[name] = handle[1] if isinstance(value, list) else handle
            own = Into(**handles, cancel=into.cancel, workspace=into.workspace)
            scan.reducer.local_reduce(chunk, own)

    @hookimpl
    def merge(self, left: tuple[int, Any], right: tuple[int, Any]) -> tuple[int, Any]:
        return left[0], self.scans[left[0]].reducer.merge(left[1], right[1])

    @hookimpl
    def global_reduce(self, local: tuple[int, Any], peers: Peers) -> Any:
        return self.scans[local[0]].reducer.global_reduce(local[1], peers)
