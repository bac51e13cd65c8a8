"""The Python side of freeride.h: a method for each function, with addresses as integers."""

import os
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from freeride.dataset import local
from freeride.driver import session
from freeride.driver.api import run
from freeride.driver.job import Job, create_job
from freeride.driver.plugins import check_plugin_class, load_plugin
from freeride.embed.host_buffers import INT64, HostBaskets, copy_to_host, wrap_host_array
from freeride.embed.keywords import parse_keywords
from freeride.embed.result_arrays import find_array
from freeride.errors import FreerideError, UsageError
from freeride.results import Result, as_result
lazy from freeride.comm.host_communicator import duplicate_communicator, free_communicator

ALONE = -1
_MISSING = object()


class Session:
    def __init__(self) -> None:
        self._comm: Any = None
        self._session = session.Session()
        self._open_error = ""
        # A plugin in a file is loaded once, not at every step of a simulation.
        self._plugins: dict[str, type] = {}
        self._pending_arrays: dict[str, np.ndarray] = {}
        self._result: Any = _MISSING
        self._predictions: Any = _MISSING
        self._limits: dict[str, Any] = {}

    def call(self, method: str, arguments: tuple[Any, ...]) -> tuple[int, bytes]:
        """Return the status and error text of `method`. Strings arrive as bytes, NULL as None."""
        values = [
            os.fsdecode(argument) if isinstance(argument, bytes) else argument
            for argument in arguments
        ]
        try:
            if self._open_error:
                raise UsageError(self._open_error)
            getattr(self, method)(*("" if value is None else value for value in values))
        except FreerideError as error:
            return error.exit_status, _encode_c_string(f"{error}\n{error.details}")
        except Exception as error:
            return 1, _encode_c_string(f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        return 0, b""

    def open(self, handle: int) -> None:
        if handle == ALONE:
            return
        try:
            self._comm = duplicate_communicator(handle)
            self._session = session.Session(self._comm)
        except Exception as error:
            # A host that ignores the error must not get one rank's result as that of all.
            self._open_error = str(error)
            raise

    def set_array(self, name: str, address: int, type_code: int, rows: int, columns: int) -> None:
        shape = (rows, columns) if columns else (rows,)
        self._pending_arrays[name.replace("-", "_")] = wrap_host_array(
            address, type_code, shape
        ).copy()

    def run(
        self, plugin: str, address: int, type_code: int, rows: int, columns: int, text: str
    ) -> None:
        def get_local_part() -> np.ndarray | None:
            return wrap_host_array(address, type_code, (rows, columns)) if rows or columns else None

        self._run(plugin, get_local_part, text)

    def run_baskets(self, plugin: str, offsets: int, items: int, baskets: int, text: str) -> None:
        self._run(plugin, lambda: HostBaskets(offsets, items, baskets) if baskets else None, text)

    def predict(self, address: int, type_code: int, rows: int, columns: int) -> None:
        self._predictions = _MISSING
        values = wrap_host_array(address, type_code, (rows, columns))
        self._predictions = run(self._get_result().predictor(), values, **self._limits)

    def get_shape(self, name: str, rows_address: int, columns_address: int) -> None:
        array = self._find_array(name)
        lengths = np.atleast_1d(array).shape[0], np.prod(array.shape[1:], dtype=int)
        for address, length in zip((rows_address, columns_address), lengths, strict=True):
            copy_to_host(name, np.array(length), address, INT64, 1)

    def read(self, name: str, address: int, type_code: int, capacity: int) -> None:
        copy_to_host(name, self._find_array(name), address, type_code, capacity)

    def save(self, path: str) -> None:
        self._get_result().save(path)

    def close(self) -> None:
        self._session.close()
        if self._comm is not None:
            free_communicator(self._comm)

    def _run(self, name: str, get_local_part: Callable[[], Any], text: str) -> None:
        arrays, self._pending_arrays = self._pending_arrays, {}
        self._result = self._predictions = _MISSING

        def parse_job() -> Job:
            if name not in self._plugins:
                check_plugin_class(cls := load_plugin(name))
                self._plugins[name] = cls
            plugin = self._plugins[name]
            return create_job(
                plugin, local(get_local_part()), parse_keywords(plugin, text) | arrays
            )

        result, stats = session.run_in_session(self._session, parse_job)
        self._result, self._limits = result, {"threads": stats.threads, "memory": stats.memory}

    def _get_last_value(self) -> Any:
        if self._result is _MISSING:
            raise UsageError("There is no result: the session's last run failed, or it had none.")
        return self._result

    def _get_result(self) -> Result:
        return as_result(self._get_last_value())

    def _find_array(self, name: str) -> np.ndarray:
        predictions = [] if self._predictions is _MISSING else [self._predictions]
        return find_array(name, [self._get_last_value(), *predictions])


def _encode_c_string(text: str) -> bytes:
    return text.strip().replace("\0", "").encode(errors="backslashreplace")
