"""The child that writes a dump, and what can happen to it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from ddms_server import DdmsError, DumpFailed, RuntimeFailed
from tests.support.daemon import until

SLOW_HEAP = "HEAP = [[n] for n in range(1_500_000)]"


def walker_of(program):
    """The guard is the program's child, and the walker is the guard's."""
    return until(lambda: psutil.Process(program.pid).children(recursive=True)[1:])[0]


def test_the_child_is_first_to_be_killed_holds_nothing_and_is_reaped(daemon, app):
    app.do(SLOW_HEAP)
    with ThreadPoolExecutor() as pool:
        dumping = pool.submit(daemon.client.dump, "app")
        child = walker_of(app)
        until(lambda: Path(f"/proc/{child.pid}/oom_score_adj").read_text() == "1000\n")
        until(lambda: child.num_fds() == 1)  # it may still have that file open
        child.suspend()
        assert app.ask("len(HEAP)") == 1_500_000
        child.kill()
        with pytest.raises(RuntimeFailed, match="was killed"):
            dumping.result()
    assert psutil.Process(app.pid).children() == []
    assert daemon.client.heap("app").objects > 1_500_000
    app.finish()


def test_the_child_is_ended_at_its_deadline(daemon, app):
    app.do(SLOW_HEAP + "; sys._ddms_agent._dump_timeout = 0.05")
    with pytest.raises(RuntimeFailed, match="ended after 0.05 s"):
        daemon.client.dump("app")
    assert psutil.Process(app.pid).children() == []


@pytest.mark.usefixtures("slow")
def test_a_child_that_dies_midway_gives_a_partial_dump_and_a_new_connection(daemon, app):
    app.do(SLOW_HEAP)
    first = daemon.client.wait_for("app")
    with pytest.raises(DumpFailed, match="partial"):
        daemon.client.dump("app", progress=lambda d: d.state == "receiving" and [
            child.kill() for child in psutil.Process(app.pid).children(recursive=True)[1:]
        ])  # fmt: skip
    assert daemon.client.wait_for("app").id != first.id
    app.finish()


def test_a_program_that_reaps_every_child(daemon, app):
    app.do("import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)")
    assert daemon.client.dump("app").state == "complete"
    assert daemon.client.heap("app").objects


@pytest.mark.usefixtures("slow")
def test_a_program_may_exit_during_its_dump(daemon, app):
    app.do(SLOW_HEAP)
    with ThreadPoolExecutor() as pool:
        dumping = pool.submit(daemon.client.dump, "app")
        walker_of(app)
        app.finish()
        assert dumping.result().state == "complete"


def test_a_daemon_that_dies_mid_dump(serve, launch, in_process):
    daemon, program = serve(), launch()
    program.do("HEAP = [[n] for n in range(300_000)] + [bytes(200 << 20)]")
    with pytest.raises(DdmsError):
        process = daemon.client.wait_for("app")
        daemon.client.dump(process, in_process=in_process, progress=lambda _: daemon.kill())
    client = serve().client
    assert client.heap(client.wait_for("app")).objects > 300_000
    assert [dump.state for dump in client.dumps()] == ["partial"]
    assert psutil.Process(program.pid).children() == []
    program.finish()


def test_in_process_on_request_at_the_start(daemon, launch):
    program = launch("console.py", "--in-process")
    program.do("agent_module('dumping.fork').fork = None")
    assert daemon.client.dump(daemon.client.wait_for("app")).state == "complete"


@pytest.mark.usefixtures("slow")
def test_no_hook_runs_and_no_wait_sees_the_child(daemon, app, tmp_path):
    app.do(
        "import ctypes, os, signal\n"
        "note = lambda *_: os.mkdir('noticed')\n"
        "os.register_at_fork(before=note, after_in_parent=note, after_in_child=note)\n"
        "hook = ctypes.CFUNCTYPE(None)(note)\n"
        "ctypes.CDLL(None)['__register_atfork'](hook, hook, hook, None)\n"
        "signal.signal(signal.SIGCHLD, note)\n"
        "def has_children():\n"
        "    try: return bool(os.waitpid(-1, os.WNOHANG))\n"
        "    except ChildProcessError: return False\n" + SLOW_HEAP
    )
    with ThreadPoolExecutor() as pool:
        dumping = pool.submit(daemon.client.dump, "app")
        walker_of(app)
        assert not app.ask("has_children()")
        assert dumping.result().state == "complete"
    until(lambda: not psutil.Process(app.pid).children())
    app.finish()
    assert not (tmp_path / "noticed").exists()


def test_threads_that_ask_for_the_gil_during_the_fork(daemon, app):
    app.do(
        "import threading; sys.setswitchinterval(1e-6)\n"
        "def spin():\n"
        "    while True: bytes(900)\n"
        "for _ in range(3): threading.Thread(target=spin, daemon=True).start()"
    )
    assert [daemon.client.dump("app").state for _ in range(5)] == ["complete"] * 5


def test_a_child_that_hangs_on_a_lock_is_replaced(daemon, app):
    """The lock is simulated: the first walker waits for a signal."""
    app.do(
        "import os; libc = agent_module('interpreter.gil').libc\n"
        "hang_once = lambda: libc.mkdir(b'tried', 0o700) or libc.pause()\n"
        "agent_module('interpreter.allocators').restore = hang_once"
    )
    assert daemon.client.dump("app").state == "complete"
    assert app.ask("os.path.isdir('tried')")


@pytest.mark.usefixtures("slow")
def test_a_real_cgroup_limit(daemon, cgroup, launch):
    program = launch(before=cgroup(330 << 20))
    assert daemon.client.heap(daemon.client.wait_for("app")).max_bytes == 330 << 20
    assert daemon.client.dump("app").state == "complete"
    program.do("HEAP = [str(n) * 10 for n in range(1_000_000)]")
    with pytest.raises(RuntimeFailed, match=r"needs about \d+ MiB.*\d+ MiB is free.*--in-process"):
        daemon.client.dump("app")
    assert daemon.client.dump("app", in_process=True).state == "complete"
    program.finish()


def test_a_child_that_copies_more_than_was_estimated_is_stopped_in_time(daemon, cgroup, launch):
    """If the limit were reached, the kernel would kill the child, and the error would say that."""
    program = launch(before=cgroup(260 << 20))
    program.do("PAGES = [str(n).ljust(3000) for n in range(55_000)]")
    with pytest.raises(RuntimeFailed, match="before it ran out of memory.*--in-process"):
        daemon.client.dump(daemon.client.wait_for("app"))
    assert daemon.client.dump("app", in_process=True).state == "complete"
    program.finish()
