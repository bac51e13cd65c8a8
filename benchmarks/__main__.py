"""Runs the `main(filters)` of a suite."""

import sys
from importlib import import_module
from pathlib import Path

SUITES = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef main(" in path.read_text()
)

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in SUITES:
        sys.exit(f"Usage: python -m benchmarks {'|'.join(SUITES)} [FILTER...]")
    import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:])
