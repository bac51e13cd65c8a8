import json
import os
import subprocess
import sys
import tomllib

import pytest


@pytest.mark.parametrize("flags", [[], ["--cython"]], ids=["plain", "cython"])
def test_the_package_installs_and_passes_its_tests(cli, tmp_path, flags):
    cli("new-plugin", "My_Bins", *flags)
    package, target = tmp_path / "My_Bins", tmp_path / "installed"
    paths = [str(target), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(paths)}

    def run_python(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        completed = subprocess.run(command, cwd=package, env=os.environ | env, capture_output=True)
        assert completed.returncode == 0, (completed.stdout + completed.stderr).decode()
        return completed.stdout.decode()

    run_python(
        "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "-t", target, "."
    )
    assert bool(list(target.glob("freeride_my_bins/kernel.*.so"))) == bool(flags)
    assert "5 passed" in run_python("pytest", "-q")

    (tmp_path / "numbers.csv").write_text("x\n0\n1\n1.5\n4\n")
    output = cli("run", "my-bins", "numbers.csv", "--bins", 2, env=env).stdout
    assert json.loads(output) == {"edges": [0, 2, 4], "counts": [3, 1]}

    settings = tomllib.loads((package / "pyproject.toml").read_text())
    fetched = settings["build-system"]["requires"] + settings["project"]["dependencies"]
    assert not any("freeride" in requirement for requirement in fetched)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2fast", "cannot name a plugin"),
        ('a"b', "cannot name a plugin"),
        ("kmeans", "is taken"),
        ("mining", "is taken"),
        ("absent/child", "Cannot create"),
    ],
)
def test_a_bad_name_writes_nothing(cli, tmp_path, name, message):
    assert message in cli("new-plugin", name, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_existing_directory_is_left_alone(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    assert "exists already" in cli("new-plugin", "mine", status=2).stderr
    assert not list((tmp_path / "mine").iterdir())
