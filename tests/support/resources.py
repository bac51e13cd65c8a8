"""Lets a small input reach the limits that a large one would."""


def limit_ceiling(monkeypatch):
    """Remove the headroom, so that `Resources.ceiling` is `memory` or `working_memory`."""
    monkeypatch.setattr("freeride.resources.MEMORY_HEADROOM_BYTES", 0)
