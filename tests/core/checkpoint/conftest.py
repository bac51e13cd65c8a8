import pytest

from freeride.checkpoint import resumable


@pytest.fixture(autouse=True)
def _commit_every_task(monkeypatch):
    """Otherwise each task would have to take 0.2 seconds."""
    monkeypatch.setattr(resumable, "MAX_INTERVAL_SECONDS", 0)
