"""The daemon can tell a program that crashed from one that exited, or that it let go."""

import sys
from contextlib import suppress

import httpx
import pytest

from ddms_server.model.endings import UNSEEN_EXIT, kind_of_ending
from tests.support.daemon import DDMS, until


def test_python_programs(daemon, launch):
    leaves_it_on_sys = (
        "def debugged():\n"
        "    try: 1 / 0\n"
        "    except Exception as e: sys.last_value, sys.last_traceback = e, e.__traceback__\n"
        "debugged(); sys.exit()"
    )
    expected = {
        "sys.exit(3)": "it shut down",
        leaves_it_on_sys: "it shut down",
        "raise MemoryError": "it shut down after an uncaught MemoryError",
        "import os; os.kill(os.getpid(), 9)": "the peer closed the connection",
    }
    for statements in expected:
        program = launch()
        daemon.client.heap(daemon.client.wait_for("app"))
        with suppress(AssertionError):  # it gives no answer
            program.do(statements)
        until(lambda: not daemon.client.processes())
    assert daemon.endings() == list(expected.values())


def test_a_jvm_that_exits_and_one_that_is_killed(daemon, java):
    for end in (lambda jvm: jvm.finish(), lambda jvm: jvm.process.kill()):
        daemon.client.attach((jvm := java()).target)
        jvm.wait_until_running()
        end(jvm)
        until(lambda: not daemon.client.processes())
    assert daemon.endings() == ["it shut down", "the peer closed the connection"]


@pytest.mark.parametrize(
    ("shell", "reason", "kind"),
    [
        ((), "it exited with status 3", "crashed"),
        (("sh", "-c", '"$@"; exit 3', "sh"), UNSEEN_EXIT, "exited"),
    ],
)
def test_an_exit_that_no_daemon_saw(serve, child, data_dir, shell, reason, kind):
    """A shell's status is not that of its child, whose own is unknown."""

    def shown():
        [row] = httpx.get(f"{daemon.api}/v1/ui/processes", headers=daemon.headers).json()["rows"]
        return row

    daemon = serve()
    python = sys.executable, "-c", "input(); raise SystemExit(3)"
    run = child(DDMS, "run", "--dump-at-exit", *shell, *python)
    until(lambda: daemon.client.processes() and any(data_dir.glob("runs/*/*.listed")))
    daemon.kill()
    run.tell()
    run.finish(status=3)
    daemon = serve("--host-name", "web-1")  # which is not the name that the run has recorded
    until(lambda: shown()["ending"]["kind"] != "unwatched")
    row = shown()
    assert (row["ending"]["reason"], row["ending"]["kind"]) == (reason, kind)
    assert row["dump_count"] == 1


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("it exited with status 0", "exited"),
        ("it exited with status 0, after an OutOfMemoryError", "crashed"),
        ("it exited with status 137", "crashed"),
        ("it exited with status 143", "exited"),
        ("it exited with status 143, after an OutOfMemoryError", "crashed"),
        ("it was killed by SIGKILL", "crashed"),
        ("it was killed by SIGTERM", "exited"),
        ("it shut down after an uncaught MemoryError", "crashed"),
        ("it exited", "vanished"),
        ("the peer closed the connection", "vanished"),
        ("the daemon closed the connection", "released"),
        ("the daemon stopped", "unwatched"),
    ],
)
def test_kinds(reason, kind):
    assert kind_of_ending(reason) == kind
