"""Threads that outlive a run, so that a host can call freeride in a loop."""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

type _JobQueue = SimpleQueue[tuple[Callable[[], None], Callable[[], None]]]

# One queue for each idle thread. The last to finish is reused first: its CPU caches are warm.
_idle_queues: list[_JobQueue] = []
os.register_at_fork(after_in_child=_idle_queues.clear)


def submit(job: Callable[[], None], on_done: Callable[[], None] = lambda: None) -> None:
    """Run `job`, which must not raise, on an idle or a new thread; then call `on_done`."""
    try:
        queue = _idle_queues.pop()
    except IndexError:
        queue = SimpleQueue()
        threading.Thread(target=_run_jobs, args=(queue,), name="freeride", daemon=True).start()
    queue.put((job, on_done))


def _run_jobs(queue: _JobQueue) -> None:
    while True:
        job, on_done = queue.get()
        job()
        # The job's data must be freed, and this thread be idle, before the caller continues.
        del job
        _idle_queues.append(queue)
        on_done()
        del on_done
