"""A signal that is meant for a runtime kills anything else."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from ddms_server import DdmsError, NotFound, NotSupported
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import recognise
from tests.support import needs
from tests.support.child import NOBODY, PYTHON_CONSOLE
from tests.support.jvm import java_home

NOTES_SIGNALS = """
import signal
for each in (signal.SIGQUIT, signal.SIGUSR1): signal.signal(each, lambda *_: print("signalled"))
"""
MAPS_LIBJVM = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    puts(dlopen(words[1], RTLD_LAZY) ? "running" : dlerror());
    fflush(stdout);
    while (getchar() != EOF);
}
"""
REUSES_A_PID = """
import os, signal, subprocess, sys
from pathlib import Path
from ddms_server import DdmsError
from ddms_server.local.process import LocalProcess

catcher = [sys.executable, "-c", "import signal; signal.signal(3, print); print(); input()"]
with subprocess.Popen(catcher, stdin=-1, stdout=-1) as first:
    first.stdout.readline()
    process = LocalProcess(first.pid)
    assert process.catches(signal.SIGQUIT)
    first.kill()
Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
with subprocess.Popen(["cat"], stdin=-1) as second:
    assert second.pid == first.pid
    process.catches = lambda _: True  # as if it had ended just after that check
    try:
        process.send_caught_signal(signal.SIGQUIT)
    except DdmsError as error:
        print(error)
print(second.returncode)
"""


@pytest.mark.parametrize("name", ["cat", "java", "node", "python3.14"])
def test_a_name_proves_nothing(child, daemon, tmp_path, name):
    bystander = child(shutil.copy(needs.program("cat"), tmp_path / name))
    assert bystander.ask("hello") == "hello"
    for request in (daemon.client.dump, daemon.client.gc, daemon.client.attach):
        with pytest.raises(NotSupported):
            request(bystander.target)
    assert bystander.ask("still here") == "still here"
    assert daemon.client.dumps() == []


def test_a_program_that_only_maps_the_jvm(child, daemon, tmp_path):
    compiler = child(needs.program("gcc"), "-xc", "-", "-o", tmp_path / "host", "-ldl")
    compiler.tell(MAPS_LIBJVM)
    compiler.finish()
    host = child(tmp_path / "host", next(java_home().rglob("server/libjvm.so")))
    with pytest.raises(NotSupported, match="was not signalled"):
        daemon.client.dump(host.wait_until_running().target)
    host.finish()


def test_a_python_is_never_signalled(child, ddms):
    program = child(sys.executable, "-u", "-c", NOTES_SIGNALS + PYTHON_CONSOLE).wait_until_running()
    assert ddms.json("heap", program.pid)["size_bytes"] > 1 << 20
    ddms("dump", program.pid)
    assert program.finish() == ("", "")


def test_an_uncaught_signal_is_not_sent(child):
    cat = child(needs.program("cat"))
    with LocalProcess(cat.pid) as process, pytest.raises(NotSupported, match="would kill it"):
        process.send_caught_signal(signal.SIGUSR1)
    cat.finish()


def test_a_pid_that_has_gone_to_another(child):
    unshare = needs.program("unshare"), "--pid", "--fork", "--mount-proc"
    if child(*unshare, "true").process.wait():
        needs.missing("cannot make namespaces")
    said, _ = child(*unshare, sys.executable, "-c", REUSES_A_PID).finish()
    assert said.endswith(" has ended\n0\n")


def test_a_pid_that_nobody_has(daemon, ddms):
    with pytest.raises(NotFound, match="no process has the pid"):
        daemon.client.dump("pid:99999999")
    assert "such as" in ddms("dump", "pid:abc", status=2).stderr


def test_another_users_program(child):
    """The check runs here, as nobody, since that user may be unable to start our command."""
    if os.geteuid():
        needs.missing("changing user needs root")
    program = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    os.seteuid(NOBODY)
    try:
        with LocalProcess(program.pid) as process:
            with pytest.raises(DdmsError, match="run ddms as the program's user"):
                recognise(process)
    finally:
        os.seteuid(0)


def test_ps_local_shows_no_secrets(child, ddms, tmp_path):
    (script := tmp_path / "job\x1b[2J.py").write_text(PYTHON_CONSOLE)
    program = child(sys.executable, "-X", "utf8", script, "--password=hunter2").wait_until_running()
    cat = child(needs.program("cat"))
    rows = {row["pid"]: row for row in ddms.json("ps", "--local")}
    assert (rows[program.pid]["name"], rows[program.pid]["runtime"]) == (script.name, "python")
    assert cat.pid not in rows
    assert "ddms" not in {row["name"] for row in rows.values()}
    shown = ddms("ps", "--local").stdout
    assert program.target in shown and "hunter2" not in shown and "\x1b" not in shown
    assert not Path(ddms.data_dir).exists()
