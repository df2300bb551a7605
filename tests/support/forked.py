"""The real daemon and command, without the cost of importing the same modules for each.

Each is a process of its own that runs the installed script. It is forked from a server which has
imported the modules that such a process needs, and has run none of its work. Linux only.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ddms_server.cli.commands import SECTIONS
from tests.support.daemon import DDMS, Command, Daemon, environment

COMMANDS = {place.partition(".")[0] for section in SECTIONS.values() for place in section}
MODULES = (
    *(f"ddms_server.cli.commands.{name}" for name in sorted(COMMANDS)),
    "ddms_server.api.server",
    "ddms_server.service.daemon",
)
# These have a server of their own, since a test checks that a daemon never loads NumPy.
ANALYSIS_COMMANDS = (
    *("analyze", "diff", "export", "histogram", "leaks"),
    *("objects", "show", "sql", "threads", "trend", "why"),
)
ANALYSIS_MODULES = (
    *MODULES,
    "ddms_server.heap.answers.analysis",
    "ddms_server.heap.exports.files",
    "ddms_server.heap.index.building.whole",
    "ddms_server.heap.jobs",
    "ddms_server.heap.languages.java.language",
    "ddms_server.heap.languages.python.language",
)
COMMAND_TIMEOUT = 120


def is_supported():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


class ForkServers:
    """A server for each set of modules, started when it is first needed."""

    def __init__(self):
        self._servers, self._lock = {}, threading.Lock()

    def start(self, arguments, env, stdout, stderr, cwd="."):
        """Start `ddms ARGUMENTS`. The caller keeps its two descriptors."""
        arguments = list(map(str, arguments))
        is_analysis = bool(arguments) and arguments[0] in ANALYSIS_COMMANDS
        modules = ANALYSIS_MODULES if is_analysis else MODULES
        with self._lock:
            if modules not in self._servers:
                self._servers[modules] = ForkServer(modules)
        return self._servers[modules].start(arguments, env, stdout, stderr, cwd)

    def close(self):
        for server in self._servers.values():
            server.close()


class ForkServer:
    """Our end of fork_server.py. Any thread may use it."""

    def __init__(self, modules):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        program = Path(__file__).with_name("fork_server.py")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", program, DDMS, str(theirs.fileno()), *modules],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # as the commands set it
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # Python asks only once whether these can seek
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    def start(self, arguments, env, stdout, stderr, cwd):
        request = {"arguments": arguments, "env": env, "cwd": str(Path(cwd).absolute())}
        return ForkedProcess(self, self._ask(request, stdout, stderr))

    def reap(self, pid):
        return self._ask({"reap": pid})

    def _ask(self, request, *fds):
        with self._lock:
            socket.send_fds(self._channel, [json.dumps(request).encode()], fds)
            answer = self._channel.recv(32)
        assert answer, self._process.stderr.read().decode()
        return int(answer)

    def close(self):
        with self._process:
            self._channel.close()
            self._process.kill()


class ForkedProcess:
    """What tests use of a `Popen`. The pid stays its own until `poll` or `wait` gives a status."""

    def __init__(self, server, pid):
        self.pid, self.returncode = pid, None
        self._server, self._lock = server, threading.RLock()

    def poll(self):
        return self._status_within(0)

    def wait(self, timeout=None):
        if self._status_within(timeout) is None:
            raise subprocess.TimeoutExpired(DDMS, timeout)
        return self.returncode

    def send_signal(self, number):
        with self._lock:
            if self.returncode is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _status_within(self, timeout):
        with self._lock:
            if self.returncode is not None:
                return self.returncode
            pidfd = os.pidfd_open(self.pid)
        try:
            ending = select.poll()
            ending.register(pidfd, select.POLLIN)
            has_ended = ending.poll(None if timeout is None else timeout * 1000)
        finally:
            os.close(pidfd)
        with self._lock:
            if has_ended and self.returncode is None:
                self.returncode = self._server.reap(self.pid)
        return self.returncode


class ForkedDaemon(Daemon):
    def __init__(self, servers, data_dir, *options):
        self._servers = servers
        super().__init__(data_dir, *options)

    def _start(self, arguments, program, env, log):
        return self._servers.start(arguments, environment(self.data_dir), 1, log.fileno())


class ForkedCommand(Command):
    """A call starts a new interpreter if it has a variable or an option that a fork would miss."""

    def __init__(self, servers, data_dir):
        super().__init__(data_dir)
        self._servers = servers

    def _run(self, arguments, env, options):
        are_all_ours = all(name.startswith("DDMS_") for name in env or ())
        if are_all_ours and options.keys() <= {"cwd", "text"}:
            return self._run_forked(arguments, environment(self.data_dir, **(env or {})), **options)
        return super()._run(arguments, env, options)

    def _run_forked(self, arguments, env, cwd=".", text=True):
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        process = self._servers.start(arguments, env, *writers, cwd)
        for fd in writers:
            os.close(fd)
        pool = ThreadPoolExecutor()
        try:
            read = partial(_read_all, mode="r" if text else "rb")
            outputs = list(pool.map(read, readers, timeout=COMMAND_TIMEOUT))
            return subprocess.CompletedProcess(arguments, process.wait(COMMAND_TIMEOUT), *outputs)
        finally:
            process.kill()
            process.wait()
            pool.shutdown(wait=False)


def _read_all(fd, mode):
    with os.fdopen(fd, mode) as pipe:
        return pipe.read()
