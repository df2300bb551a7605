"""Loading the agent into a Python that is already running."""

import sys
from pathlib import Path

import psutil
import pytest

from ddms_server import NotSupported
from tests.support import needs
from tests.support.child import PYTHON_CONSOLE, in_container, leftovers, newest_python
from tests.support.daemon import DDMS, until
from tests.support.heap import Heap


def planted(path):
    return len(Heap(Path(path)).instances["__main__.Planted"])


@pytest.fixture
def newest(child):
    def start(*options, before=()):
        return child(*before, newest_python(), *options, "-c", PYTHON_CONSOLE).wait_until_running()

    return start


def assert_left_alone(program):
    until(lambda: psutil.Process(program.pid).num_threads() == 1)
    assert leftovers(program.pid) == []
    assert program.finish() == ("", "")


def test_by_its_own_means_again_and_again(newest, ddms):
    program = newest()
    ddms("gc", program.pid)
    assert planted(ddms.json("dump", program.pid)["path"]) == 1000
    assert planted(ddms.json("dump", program.pid, "--in-process")["path"]) == 1000
    assert_left_alone(program)


def test_attach_and_detach(newest, daemon):
    program = newest()
    process = daemon.client.attach(program.target)
    assert daemon.client.heap(process).objects > 1000
    daemon.client.detach(process)
    assert_left_alone(program)


def test_in_a_container(newest, daemon):
    program = newest(before=in_container(newest_python().parents[1]))
    dump = daemon.client.dump(pid := program.innermost_pid())
    assert (dump.pid, planted(dump.path)) == (pid, 1000)
    assert program.finish() == ("", "")


def test_remote_debugging_may_be_turned_off(newest, daemon):
    program = newest("-X", "disable-remote-debug")
    with pytest.raises(NotSupported, match="remote debugging turned off"):
        daemon.client.dump(program.target)
    assert_left_alone(program)


def test_nothing_is_written_where_an_unknown_table_points(newest, daemon):
    program = newest()
    damage = (
        "import ctypes; table = (ctypes.c_uint64 * 120).in_dll(ctypes.pythonapi, '_PyRuntime'); "
        "table[max(at for at, word in enumerate(table) if word == 512)] = 0"
    )
    program.ask(f"exec({damage!r})")
    with pytest.raises(NotSupported, match="not a final 64-bit CPython"):
        daemon.client.dump(program.target)
    assert_left_alone(program)


@pytest.mark.parametrize("means", ["its own", "gdb"])
def test_a_sleeping_main_thread_is_named_and_nothing_stays_armed(child, means):
    python = newest_python() if means == "its own" else needs.program("gdb") and sys.executable
    program = child(python, "-c", PYTHON_CONSOLE).wait_until_running()
    assert program.ask("print('asleep', flush=True) or os.read(0, 1)") == "asleep"
    impatient = (
        "from ddms_server.runtimes.local import python; python.LOAD_TIMEOUT = 4; "
        "from ddms_server.cli import main; main()"
    )
    command = child(sys.executable, "-c", impatient, "dump", program.pid, "--risk-deadlock")
    said = command.finish(status=1)[1]
    assert "waiting for the main thread" in said and "the request is withdrawn" in said
    program.ask()
    assert program.ask("[name for name in sys.modules if 'ddms' in name]") == "[]"
    assert_left_alone(program)


def test_through_gdb_only_with_the_flag(child, ddms):
    needs.program("gdb")
    program = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    assert planted(ddms.json("dump", program.pid, "--risk-deadlock")["path"]) == 1000
    assert_left_alone(program)


def test_one_with_an_agent_is_reached_through_that(child, daemon):
    program = child(DDMS, "run", sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    process = daemon.client.wait_for(program.pid)
    assert daemon.client.dump(program.target).process_id == process.id
    assert daemon.client.processes() == [process]
