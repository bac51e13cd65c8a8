"""Each example, built and run by the commands at its top."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(shell, tmp_path):
    def run(name, required_tools):
        source = EXAMPLES / name
        shutil.copytree(source.parent, tmp_path, dirs_exist_ok=True)
        commands = re.findall(r"^[ *!]+((?:mpicc|mpiexec|gfortran) .*)", source.read_text(), re.M)
        assert commands[-1].startswith("mpiexec -n 2")
        return shell("\n".join(commands), required_tools).splitlines()

    return run


def simulate_serially():
    heat = np.tile(np.repeat([100.0, 40, 0], [100, 200, 300]), 10)
    centers = np.array([[0.0, 0], [50, 0], [100, 0]])
    for step in range(1, 301):
        change = (np.roll(heat, 1) + np.roll(heat, -1)) / 4 - heat / 2
        heat += change
        if step % 100 == 0:
            field = np.column_stack([heat, change])
            for _ in range(30):
                nearest = ((field[:, None] - centers) ** 2).sum(2).argmin(1)
                centers = np.array([field[nearest == regime].mean(0) for regime in range(3)])
            means = " ".join(f"{mean:.2f}" for mean in centers[:, 0])
            yield f"step {step}: regimes at {means} degrees, {(nearest == 2).sum()} hot cells"


@pytest.mark.parametrize(("name", "required_tools"), [("heat.py", []), ("heat.c", ["mpicc", "cc"])])
def test_the_simulation_finds_what_a_serial_one_does(run_example, name, required_tools):
    assert run_example(f"in_situ/{name}", ["mpiexec", *required_tools]) == list(simulate_serially())


def test_the_fortran_caller(run_example):
    lines = run_example("fortran/particles.f90", ["mpiexec", "mpicc", "gfortran"])
    assert sorted(lines) == ["center at  10.00  20.00  30.00", "center at  20.00  40.00  60.00"]
