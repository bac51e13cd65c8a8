"""An input that stays parsed between runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from freeride.comm import Communicator
from freeride.data.request import InputOptions, Request
from freeride.dataset import Data, Local
from freeride.errors import UsageError
lazy from freeride.checkpoint.digests import summarize_option


@dataclass(frozen=True)
class ParsedInput:
    """The result of opening a source for `request`."""

    request: Request
    data: Data
    notes: tuple[str, ...]
    #: The rank and the rank count of the run that opened it.
    placement: tuple[int, int]
    #: `summarize_arrays(request)` when it was opened. The caller may have modified them since.
    array_summaries: list[Any]

    def can_serve(self, request: Request) -> bool:
        """Return whether opening the source for `request` would give the same chunks."""
        own, label = self.request, self.data.label
        if label is not None and request.label_type != own.label_type:
            label_type = "number" if label.kind == "number" else "class"
            if request.label_type != label_type:
                return False
        has_same_ids = request.skips_ids == own.skips_ids or (
            own.skips_ids and not self.data._has_dropped_ids
        )
        return (
            has_same_ids
            and request.expects is None
            and (request.kind, request.options, request.keyed) == (own.kind, own.options, own.keyed)
            and request.key_columns == own.key_columns
            and request.checks_finite >= own.checks_finite
            and is_same_option(request.label, own.label)
            and is_same_option(request.weight, own.weight)
            and summarize_arrays(request) == self.array_summaries
        )


class Dataset:
    """What `open_dataset` returns. Pass it as the data of a run."""

    def __init__(self, source: object, options: Mapping[str, Any]) -> None:
        self._state = DatasetState(source, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the parsed chunks. Results stay valid."""
        self._state.close()


class DatasetState:
    """The driver's side of a `Dataset`."""

    def __init__(self, source: object, options: Mapping[str, Any]) -> None:
        self.source, self._options = source, dict(options)
        self._parsed: ParsedInput | None = None
        self._is_closed = False

    def close(self) -> None:
        self._is_closed, self._parsed = True, None

    def merge_options(self, plugin: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return `options` for the class or instance `plugin`, with this dataset's as defaults."""
        if self._is_closed:
            raise UsageError("The dataset is closed.")
        merged, ignored = self._options | dict(options), []
        plugin_fields = {field.name for field in fields(plugin) if field.init}
        is_predictor = getattr(plugin, "expects", None) is not None
        for name in ("label", "weight", "task"):
            if name in options or name not in merged:
                continue
            if name in plugin_fields:
                if not isinstance(plugin, type) and _is_set(getattr(plugin, name)):
                    del merged[name]
            # To other plugins, `weight` stays an unknown option: dropping it changes the result.
            elif name != "weight" or is_predictor:
                value = merged.pop(name)
                if name != "task" and not is_predictor and isinstance(value, str | int):
                    ignored.append(str(value))
        if ignored:
            merged["ignore"] = [*InputOptions(ignore=merged.get("ignore", ())).ignore, *ignored]
        return merged

    def allreduce_parsed(self, request: Request, peers: Communicator) -> ParsedInput | None:
        """Return the parsed input if it can serve `request` on all ranks. Collective."""
        parsed = self._parsed
        is_usable = (
            parsed is not None
            and parsed.placement == (peers.rank, peers.size)
            and parsed.can_serve(request)
        )
        if all(peers.allgather(is_usable)):
            return parsed
        if any(peers.allgather(parsed is not None and _is_stream(self.source))):
            raise UsageError(
                "This run needs the dataset parsed in another way, but a stream can be read only "
                "once. Give open_dataset the input, label and options of the run, or use a file."
            )
        return None

    def store(self, parsed: ParsedInput) -> None:
        """Keep `parsed` for later runs, unless it is for a model or for other ranks."""
        has_same_ranks = self._parsed is None or self._parsed.placement == parsed.placement
        if has_same_ranks and parsed.request.expects is None:
            self._parsed = parsed


def summarize_arrays(request: Request) -> list[Any]:
    """Return a digest of the labels and of the weights that `request` gives as values."""
    options = request.label, request.weight
    return [summarize_option(each) for each in options if not isinstance(each, str | int | None)]


def _is_set(value: object) -> bool:
    return value is not None and not (isinstance(value, str) and value == "auto")


def is_same_option(left: object, right: object) -> bool:
    """Compare names by value, and arrays by identity."""
    are_names = isinstance(left, str | int) and isinstance(right, str | int)
    return left == right if are_names else left is right


def _is_stream(source: object) -> bool:
    source = source.part if isinstance(source, Local) else source
    if isinstance(source, Iterator | pa.RecordBatchReader):
        return True
    members = source if isinstance(source, list | tuple) else [source]
    return any(
        isinstance(member, str | Path) and (member == "-" or Path(member).is_fifo())
        for member in members
    )
