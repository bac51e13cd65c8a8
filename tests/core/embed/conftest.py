import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def shell(tmp_path, need_libpython):
    """Runs lines in `tmp_path` as a user of this environment would, and returns the output."""

    def run(script, required_tools=()):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        if missing := [tool for tool in required_tools if not shutil.which(tool, path=path)]:
            pytest.skip(f"{missing[0]} is not installed")
        if "--ldflags" in script:
            need_libpython()
        completed = subprocess.run(
            ["sh", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert (completed.returncode, completed.stderr) == (0, ""), completed.stdout
        return completed.stdout

    return run
