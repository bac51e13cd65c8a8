"""Whole host programs: what freeride must leave alone shows only in a process of its own."""

import shlex
from pathlib import Path

from freeride import FreerideError, UsageError
from freeride.embed import host_buffers, session

TEST_DIRECTORY = shlex.quote(str(Path(__file__).parent))


def test_a_cpp_host_keeps_its_signals_traps_locale_and_mpi(shell):
    output = shell(
        f"mpicxx -Wall -pthread {TEST_DIRECTORY}/guest.cpp -o guest "
        "$(freeride info --cflags --ldflags)\n"
        "mpiexec -n 2 ./guest",
        required_tools=["mpicxx", "mpiexec", "c++"],
    )
    assert output.count("unharmed") == 2


def test_a_host_without_mpi_and_with_a_wrong_python(shell, tmp_path):
    (tmp_path / "host.c").write_text(
        "#include <freeride.h>\n#include <stdio.h>\n"
        "int main(void) {\n"
        "    freeride_session *session;\n"
        "    int status = freeride_open(&session, FREERIDE_ALONE);\n"
        '    printf("%d %s\\n", status, freeride_error(session));\n'
        "    freeride_close(session);\n"
        "}\n"
    )
    right, wrong = shell(
        "cc -std=c99 -pedantic host.c -o host $(freeride info --cflags --ldflags)\n./host\n"
        "python -m venv --without-pip empty\n"
        "PYTHONPATH= FREERIDE_PYTHON=$PWD/empty/bin/python ./host",
        required_tools=["cc"],
    ).splitlines()
    assert right == "0 "
    assert wrong.startswith("1 ModuleNotFoundError")
    assert "Set FREERIDE_PYTHON" in wrong


def test_ten_thousand_calls_leave_nothing_behind(shell):
    assert (
        shell(f"mpiexec -n 1 python {TEST_DIRECTORY}/many_calls.py", required_tools=["mpiexec"])
        == ""
    )


def test_a_run_without_a_communicator_starts_no_mpi(shell):
    script = (
        "import freeride, sys; freeride.run('kmeans', [[1]], k=1); print('mpi4py' in sys.modules)"
    )
    assert shell(f'python -c "{script}"') == "False\n"


def test_a_call_after_the_end_of_mpi_is_refused_and_does_not_abort(shell, tmp_path):
    (tmp_path / "late.py").write_text(
        "from mpi4py import MPI\nimport freeride\nMPI.Finalize()\n"
        "try:\n    freeride.run('kmeans', [[1]], k=1, comm=MPI.COMM_WORLD)\n"
        "except freeride.UsageError as error:\n    print(error)\n"
    )
    assert "has ended" in shell("mpiexec -n 1 python late.py", required_tools=["mpiexec"])


def test_c_and_fortran_declare_the_same_functions_and_constants(shell, tmp_path):
    constants = {
        "OK": 0,
        "FAILED": FreerideError.exit_status,
        "BAD_USAGE": UsageError.exit_status,
        "ALONE": session.ALONE,
        **{name: getattr(host_buffers, name) for name in ("FLOAT32", "FLOAT64", "INT32", "INT64")},
    }
    functions = "open set_array run run_baskets predict shape read save error close"
    c_lines = ["#include <freeride.h>"]
    fortran_lines = ["module declarations"]
    for name in functions.split():
        c_lines.append(f'_Static_assert(sizeof &freeride_{name}, "");')
        fortran_lines.append(f"use freeride, only: freeride_{name}")
    fortran_lines += [f"use freeride, only: FREERIDE_{name}" for name in constants]
    for name, value in constants.items():
        c_lines.append(f'_Static_assert(FREERIDE_{name} == {value}, "{name}");')
        # A kind of -1 does not compile.
        fortran_lines.append(f"integer(merge(4, -1, FREERIDE_{name} == {value})) :: is_{name}")
    (tmp_path / "declarations.c").write_text("\n".join(c_lines))
    (tmp_path / "declarations.f90").write_text("\n".join([*fortran_lines, "end module"]))
    script = (
        "cc -fsyntax-only declarations.c $(freeride info --cflags)\n"
        "gfortran -fsyntax-only $(freeride info --fortran) declarations.f90"
    )
    assert shell(script, required_tools=["cc", "gfortran"]) == ""
