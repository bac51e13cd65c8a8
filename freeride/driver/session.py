"""`freeride.Session`: what consecutive runs share."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

from freeride.comm import Connection
from freeride.driver.driver import Driver, SessionState
from freeride.driver.job import Job, create_job
from freeride.driver.keywords import get_options, take_keywords
from freeride.driver.settings import Settings
from freeride.errors import UsageError, suggestion
from freeride.execution.listeners import RunListener
from freeride.metrics import Stats


class Session:
    """A context manager for many runs, one at a time, with a lower cost for each.

    It keeps its duplicate of `comm`, the layout of the ranks, and which passes were brief.
    `comm`, `listeners` and the run options, such as `threads` and `memory`, are those of
    `freeride.run`. A run that fails leaves the session usable.
    """

    def __init__(
        self, comm: Any = None, *, listeners: Iterable[object] = (), **run_options: Any
    ) -> None:
        self._run_options = take_keywords(Settings, run_options)
        for name in run_options:
            raise UsageError(
                f"Session has no option {name!r}.{suggestion(name, get_options(Settings))} "
                "Give the options of a plugin and of its input to `run`."
            )
        self._connection = Connection(comm)
        self._listeners = listeners
        self._listener: RunListener | None = None
        self._state = SessionState()
        self._lock = threading.Lock()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, plugin: Any, data: Any = None, **options: Any) -> Any:
        """As `freeride.run`. A run option in `options` overrides that of the session."""
        get_job = partial(create_job, plugin, data, self._run_options | options)
        return run_in_session(self, get_job)[0]

    def close(self) -> None:
        """Free the duplicate of `comm`. Results stay valid."""
        self._is_closed = True
        self._connection.close()


def run_in_session(session: Session, get_job: Callable[[], Job]) -> tuple[Any, Stats]:
    """Return the result and the costs. An error of `get_job` is raised on all ranks."""
    if session._is_closed:
        raise UsageError("The session is closed.")
    if not session._lock.acquire(blocking=False):
        raise UsageError("The session is in a run already. Give each thread its own session.")
    try:
        with session._connection as communicator:
            session._listener = session._listener or RunListener(session._listeners)
            driver = Driver(get_job(), communicator, session._listener, session._state)
            return driver.execute(to_all_ranks=True)
    except BaseException:
        # The ranks may have failed at different points, and must agree on the state.
        session._state = SessionState()
        raise
    finally:
        session._lock.release()
