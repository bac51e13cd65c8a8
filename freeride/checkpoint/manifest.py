"""`run.json`: the plugin, options, resources and inputs that a checkpoint belongs to."""

import fcntl
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from freeride.checkpoint import migration
from freeride.checkpoint.digests import summarize_option
from freeride.errors import InputError, UsageError
from freeride.formats import whole_file
from freeride.resources import Resources

FORMAT, VERSION = "freeride-checkpoint", 2
_ADVICE = "Remove it, or name another directory, to start afresh."


@dataclass(frozen=True)
class JobDescription:
    """What must be equal in all attempts."""

    #: The plugin's name, with its package's version or its file's digest.
    plugin: str
    options: Mapping[str, object]
    #: An option that the checkpoint does not know must have this value.
    defaults: Mapping[str, object]


class Manifest:
    """Only rank 0 opens it. A lock on `directory` keeps other jobs out until `close`."""

    def __init__(self, directory: Path, job: JobDescription, resources: Resources) -> None:
        self._directory, self._path = directory, directory / "run.json"
        self._lock_descriptor = _lock_directory(directory)
        self._content: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "plugin": job.plugin,
            "options": {
                name: summarize_option(value)
                for name, value in job.options.items()
                # Labels given as values are part of the input's digest.
                if name != "label" or isinstance(value, str | int | None)
            },
            "resources": asdict(resources),
            "inputs": [],
            "discards": {},
        }
        #: Those of the first attempt, which planned the passes.
        self.resources = resources
        self._modification_time = 0.0
        try:
            if self._path.exists():
                self._load(job.defaults)
            elif any(directory.glob("*-*.journal")):
                raise InputError(f"The checkpoint {directory} has lost its run.json. {_ADVICE}")
        except BaseException:
            self.close()
            raise

    @property
    def discards(self) -> dict[str, int]:
        """By attempt: the index of the first pass whose earlier records it discarded."""
        return self._content["discards"]

    def check_budget(self, budget: int) -> None:
        """Refuse a lower `budget`: a replay keeps the first attempt's plans."""
        if budget < self.resources.budget:
            megabytes = -(-self.resources.budget // 10**6)
            raise UsageError(
                f"The checkpoint {self._directory} was planned for --memory {megabytes}MB, and "
                f"cannot resume within less. {_ADVICE}"
            )

    def get_digest_version(self, input_index: int) -> int:
        """Return the format version of the stored digest of an input."""
        inputs = self._content["inputs"]
        return inputs[input_index]["version"] if input_index < len(inputs) else VERSION

    def verify_input(self, input_index: int, source: object, digests: Mapping[int, str]) -> bool:
        """Compare an input's `digests`, by format version, with the stored one, and update that.

        Raise `InputError` if `source` has changed. Return False if it has not, but is now parsed
        differently. The caller must `save`.
        """
        inputs, current = self._content["inputs"], {"version": VERSION, "digest": digests[VERSION]}
        if input_index == len(inputs):
            inputs.append(current)
        stored = inputs[input_index]
        is_equal = stored["digest"] == digests[stored["version"]]
        if not is_equal and not (
            stored["version"] == 1
            and migration.is_unmodified_since(source, self._modification_time)
        ):
            name = source if isinstance(source, str | Path) else "The input"
            raise InputError(
                f"{name} has changed since the checkpoint {self._directory}. {_ADVICE}"
            )
        inputs[input_index] = current
        return is_equal

    def save(self) -> None:
        text = json.dumps(self._content, indent=2).encode()
        if not self._path.exists() or self._path.read_bytes() != text:
            with whole_file(self._path) as stream:
                stream.write(text)

    def close(self) -> None:
        os.close(self._lock_descriptor)

    def _load(self, defaults: Mapping[str, object]) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] != FORMAT or stored["version"] not in (1, VERSION):
                raise ValueError(f"it is {stored['format']} version {stored['version']}")
            if stored["version"] == 1:
                stored = migration.migrate_manifest(stored)
            stored = {key: stored[key] for key in self._content}
            expected = {name: summarize_option(value) for name, value in defaults.items()}
            expected |= {"plugin": stored["plugin"], **stored["options"]}
            self.resources = Resources(**stored["resources"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read the checkpoint {self._path}: {error}.") from error
        for name, value in {"plugin": self._content["plugin"], **self._content["options"]}.items():
            if expected.get(name, value) != value:
                flag = "the plugin" if name == "plugin" else f"--{name.replace('_', '-')}"
                raise UsageError(
                    f"The checkpoint {self._directory} was made with {flag} "
                    f"{_format_option(expected[name])}, not {_format_option(value)}. {_ADVICE}"
                )
        self._content, self._modification_time = stored, self._path.stat().st_mtime


def _lock_directory(directory: Path) -> int:
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise UsageError(f"Cannot use {directory} for a checkpoint: {error.strerror}.") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise UsageError(f"Another job is using the checkpoint {directory}.") from error
    except OSError:
        pass  # Some parallel file systems have no locks.
    return descriptor


def _format_option(value: object) -> str:
    return "unset" if value in (None, []) else str(value)
