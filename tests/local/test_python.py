"""Loading the agent into a Python that is already running."""

import signal
import sys
import venv
from pathlib import Path

import psutil
import pytest

from ddms_server import NotSupported
from tests.support import needs
from tests.support.child import PYTHON_CONSOLE, in_container, leftovers, newest_python, pythons
from tests.support.daemon import DDMS, until
from tests.support.heap import Heap

PLANTS = "class Planted: pass\nKEPT = [Planted() for _ in range(1000)]\n"
# Each ends when stdin has a line, and prints what shows that its wait was not disturbed.
MAIN_THREADS = {
    "stdin": "running(); print(input() == '')",
    "a queue": "q = queue.Queue(); later(lambda: q.put(True)); running(); print(q.get())",
    "accept": (
        "s = socket.create_server(('127.0.0.1', 0)); at = s.getsockname()\n"
        "later(lambda: socket.create_connection(at).close()); running(); print(bool(s.accept()))"
    ),
    "a read in C": "running(); print(ctypes.CDLL(None).getchar() == 10)",
    "busy": (
        "done = []; later(lambda: done.append(1)); running()\n"
        "while not done: zlib.compress(bytes(3000)); [bytes(700 + n) for n in range(200)]\n"
        "print(True)"
    ),
}
HELPERS = """
import ctypes, queue, socket, threading, zlib
def running(): print("running", flush=True)
def later(action): threading.Thread(target=lambda: (input(), action())).start()
"""
# Its sums are in vector registers nearly all the time.
COMPUTES = """
import select, sys, numpy
numbers = numpy.arange(1_000_000, dtype=float)
print("running", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    assert all(numbers.sum() == 499999500000 for _ in range(20))
"""
# For each line, it forks a tracer that is killed at that request to ptrace, in the middle of two
# calls, and prints the tracer's status.
DIES_WHILE_TRACING = """
import itertools, os, sys
from ddms_server.local.tracing import calls, memory, ptrace
parent = os.getppid()
while True:
    pid, last = map(int, input().split())
    if not os.fork():
        break
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
real, count = ptrace._ptrace, itertools.count()
ptrace._ptrace = lambda *given: os.kill(os.getpid(), 9) if next(count) == last else real(*given)
theirs = memory.Memory(pid)
getppid = theirs.functions(["getppid"], memory.C_LIBRARY)["getppid"]
with calls.TracedCaller(pid, theirs).borrowing_main_thread() as thread:
    assert thread.call(getppid) == thread.call(getppid) == parent
"""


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


def test_again_and_again(newest, ddms):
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


@pytest.mark.parametrize("python", pythons())
@pytest.mark.parametrize("main_thread", MAIN_THREADS)
def test_whatever_its_main_thread_does(child, daemon, python, main_thread):
    program = child(python, "-c", PLANTS + HELPERS + MAIN_THREADS[main_thread])
    assert planted(daemon.client.dump(program.wait_until_running().target).path) == 1000
    assert program.ask() == "True"
    assert program.finish() == ("", "")


def test_a_sleep_in_c_is_neither_cut_short_nor_begun_again(child, daemon):
    sleeps = (
        "import ctypes; poll = ctypes.CDLL(None).poll; print('running', flush=True)\n"
        "print(poll((ctypes.c_int * 2)(0, 1), 1, 600_000))"  # until stdin can be read
    )
    program = child(sys.executable, "-c", sleeps).wait_until_running()
    daemon.client.gc(program.target)
    now = Path(f"/proc/{program.pid}/syscall").read_text()
    assert now.split()[0] == "219"  # restart_syscall, which keeps the deadline
    assert program.finish() == ("1\n", "")


@pytest.mark.parametrize("main_thread", ["computes", "reads"])
def test_it_runs_on_if_the_tracer_is_killed_at_any_step(child, main_thread):
    text = COMPUTES if main_thread == "computes" else "print('running', flush=True); input()"
    program = child(sys.executable, "-c", text, env={"OPENBLAS_NUM_THREADS": "1"})
    status = Path(f"/proc/{program.wait_until_running().pid}/status")
    tracers = child(sys.executable, "-c", DIES_WHILE_TRACING)
    for step in range(100):
        ending = int(tracers.ask(f"{program.pid} {step}"))
        until(lambda: "SigBlk:\t0000000000000000" in status.read_text())
        if ending != -signal.SIGKILL:
            break
    assert step > 20 and ending == 0
    program.tell()
    assert program.finish() == ("", "")


def test_a_program_that_keeps_the_gil_is_told_of_and_nothing_stays_armed(child):
    text = "import ctypes; print('running', flush=True); ctypes.PyDLL(None).getchar()\n"
    program = child(sys.executable, "-c", text + PYTHON_CONSOLE).wait_until_running()
    impatient = (
        "from ddms_server.runtimes.local import python; python.LOAD_TIMEOUT = 2; "
        "from ddms_server.cli import main; main()"
    )
    said = child(sys.executable, "-c", impatient, "dump", program.pid).finish(status=1)[1]
    assert "is in a long call; the request is withdrawn" in said
    assert program.ask() == "running"
    until(lambda: psutil.Process(program.pid).num_threads() == 1)
    assert program.ask("[name for name in vars(sys) if 'ddms' in name]") == "[]"
    assert_left_alone(program)


def test_two_requests_at_once(newest, child, tmp_path):
    program = newest()
    both = [child(DDMS, "dump", program.pid, "--data-dir", tmp_path / each) for each in "ab"]
    for command in both:
        command.finish()
    assert_left_alone(program)


def traced(child, program):
    """Have strace take the place that ddms would use."""
    child(needs.program("strace"), "-e", "trace=none", "-p", program.pid)
    until(lambda: "TracerPid:\t0\n" not in Path(f"/proc/{program.pid}/status").read_text())
    return program


def test_under_a_debugger_only_a_python_with_its_own_means_is_reached(newest, child, daemon):
    program = traced(child, newest())
    assert planted(daemon.client.dump(program.target).path) == 1000
    assert_left_alone(program)
    if sys.version_info < (3, 14):
        older = traced(child, child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running())
        with pytest.raises(NotSupported, match="is tracing it.*ddms run"):
            daemon.client.dump(older.target)


def test_nothing_is_written_where_an_unknown_table_points(newest, child, daemon):
    program = traced(child, newest())
    damage = (
        "import ctypes; table = (ctypes.c_uint64 * 120).in_dll(ctypes.pythonapi, '_PyRuntime'); "
        "table[max(at for at, word in enumerate(table) if word == 512)] = 0"
    )
    program.ask(f"exec({damage!r})")
    with pytest.raises(NotSupported, match="not a final 64-bit CPython"):
        daemon.client.dump(program.target)
    assert_left_alone(program)


def test_a_copy_of_the_interpreter_in_a_virtual_environment(child, daemon, tmp_path):
    venv.create(tmp_path / "copies", symlinks=False)
    program = child(tmp_path / "copies/bin/python", "-c", PYTHON_CONSOLE).wait_until_running()
    assert planted(daemon.client.dump(program.target).path) == 1000


def test_a_program_packed_without_a_module_that_the_agent_needs(child, ddms):
    """The packing is simulated: it has the mark, and no folder of the standard library."""
    packed = "import os, select, sys, time; sys.frozen = True; sys.path.clear()\n"
    program = child(sys.executable, "-c", packed + PYTHON_CONSOLE).wait_until_running()
    assert "was packed, as by PyInstaller, without" in ddms("dump", program.pid, status=1).stderr
    assert_left_alone(program)


def test_one_with_an_agent_is_reached_through_that(child, daemon):
    program = child(DDMS, "run", sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    process = daemon.client.wait_for(program.pid)
    assert daemon.client.dump(program.target).process_id == process.id
    assert daemon.client.processes() == [process]
