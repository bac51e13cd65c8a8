"""The run options that all estimators take."""

from typing import Any


def get_run_options(estimator: Any) -> dict[str, Any]:
    """Return only the options that are set, since a small prediction without any needs no run."""
    options = {"threads": estimator.threads, "memory": estimator.memory}
    return {name: value for name, value in options.items() if value is not None}
