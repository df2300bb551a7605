"""Ordinary programs, and CPython's own tests, end the same way with and without dumps."""

import re
import subprocess
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from ddms_server import Disconnected, DumpFailed, NotFound
from tests.support import needs
from tests.support.daemon import DDMS
from tests.support.jvm import java_program

DUMPS = 2  # the second shows what the first has left behind
MANY_DUMPS = 20
BETWEEN_DUMPS = 1.0  # seconds; dumps with no gap would take a whole core
PROGRAMS = sorted(
    each.name for each in Path(__file__).with_name("ordinary").glob("*.*") if each.stem != "common"
)
CPYTHONS_TESTS = ["test_threading", "test_sys", "test_atexit", "test_import"]

# What Node itself says each time that its inspector opens.
OF_INSPECTOR = re.compile(r"Debugger listening on \S+\n|For help, see: \S+\n|Debugger attached.\n")


def command_for(name):
    path = Path(__file__).with_name("ordinary") / name
    if path.suffix == ".js":
        return needs.program("node"), "--inspect-port=0", path
    return (java_program() if path.suffix == ".java" else sys.executable), path


def ending_of(program):
    return *program.process.communicate(timeout=60), program.process.returncode


@pytest.mark.parametrize(
    ("name", "way_in", "dumps"),
    [*product(PROGRAMS, ["run", "pid"], [DUMPS]), ("supervisor.py", "run", MANY_DUMPS)],
)
@pytest.mark.usefixtures("slow")
def test_an_ordinary_program(child, daemon, name, way_in, dumps):
    alone = ending_of(child(*command_for(name)).wait_until_running())
    assert alone[0] and not alone[1]
    before = (DDMS, "run", "--name", "it") if way_in == "run" else ()
    program = child(*before, *command_for(name)).wait_until_running()
    target = daemon.client.wait_for("it") if before else program.target
    for _ in range(dumps):
        daemon.client.remove(daemon.client.dump(target))
    out, errors, status = ending_of(program)
    assert (out, errors if before else OF_INSPECTOR.sub("", errors), status) == alone


@pytest.mark.parametrize("module", CPYTHONS_TESTS)
def test_cpythons_own_tests(child, daemon, tmp_path, module):
    python = needs.folder("DDMS_PYTHON_WITH_TESTS", "bin/python3") / "bin/python3"
    with (log := tmp_path / "log").open("w") as file:
        words = "--name", "it", python, "-m", "test", "--verbose3", module
        tests = child(DDMS, "run", *words, cwd=tmp_path, stdout=file, stderr=file)
    dumps = 0
    while tests.process.poll() is None:
        with suppress(NotFound, Disconnected, DumpFailed):  # it is starting, or has ended
            dumps += bool(daemon.client.remove(daemon.client.dump("it")))
        with suppress(subprocess.TimeoutExpired):
            tests.process.wait(BETWEEN_DUMPS if dumps else 0.01)
    assert tests.process.returncode == 0, log.read_text()
    assert dumps
