"""Any program, started by a test with pipes to it, and ended with all that it has started."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import needs

# It holds 1,000 Planted, and evaluates each line of stdin.
NODE_CONSOLE = """
class Planted { constructor(n) { this.text = "planted " + n; } }
globalThis.KEPT = Array.from({ length: 1000 }, (_, n) => new Planted(n));
require("readline").createInterface(process.stdin).on("line", (line) => console.log(eval(line)));
console.log("running");
"""
# The same. Its main thread runs Python code all the while, unless it is told to sleep.
PYTHON_CONSOLE = """
import os, select, sys, time
class Planted: pass
KEPT = [Planted() for _ in range(1000)]
print("running", flush=True)
while True:
    if select.select([sys.stdin], [], [], 0.02)[0]:
        print(eval(sys.stdin.readline() or sys.exit()), flush=True)
"""
NOBODY = 65534


class Child:
    def __init__(self, *command, **options):
        pipe = subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True} | options
        self.process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        self.pid = self.process.pid
        self.target = f"pid:{self.pid}"

    def wait_until_running(self):
        assert "running\n" in iter(self.process.stdout.readline, ""), self.process.stderr.read()
        return self

    def tell(self, line=""):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def ask(self, line=""):
        self.tell(line)
        return self.process.stdout.readline().strip()

    def finish(self, status=0):
        """Close its stdin. Gives the rest of its stdout and stderr."""
        said = self.process.communicate(timeout=60)
        assert self.process.returncode == status, said
        return said

    def innermost_pid(self):
        return psutil.Process(self.pid).children(recursive=True)[-1].pid

    def close(self):
        with self.process, suppress(ProcessLookupError):
            if self.process.returncode is None:  # so the pid is still its own
                os.killpg(self.pid, signal.SIGKILL)


def needs_linux():
    if sys.platform != "linux":
        needs.missing("reaching a process by its pid needs Linux")


def newest_python():
    return needs.folder("DDMS_PYTHON_NEWEST", "bin/python3") / "bin/python3"


def pythons():
    """Return the interpreters that DDMS_PYTHONS names, or our own if it names none."""
    return os.environ.get("DDMS_PYTHONS", sys.executable).split(os.pathsep)


def in_container(*shown):
    """Words to put before a command: as nobody, with its own pids, network and /tmp, and no shell.

    The folders in `shown` stay where they are, and become readable.
    """
    unshare = [needs.program("unshare"), "--pid", "--net", "--mount-proc", "--kill-child"]
    if os.geteuid() or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        needs.missing("cannot make namespaces")
    inside = Path(__file__).with_name("container.py")
    return [*unshare, sys.executable, inside, os.pathsep.join(map(str, shown))]


def listening_ports(pid):
    connections = psutil.Process(pid).net_connections()
    return [each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN]


def leftovers(pid, own_pid=None):
    """What of ours is in the process's /tmp."""
    names, own_pid = os.listdir(f"/proc/{pid}/root/tmp"), own_pid or pid  # noqa: PTH208
    return [
        n for n in names if n.startswith(f"ddms-server-{own_pid}-") or n == f".attach_pid{own_pid}"
    ]
