"""The real daemon and the real command, as child processes on a private folder."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from ddms_server import Client
from tests.support.vm import Peer, Vm

DDMS = str(Path(sys.executable).with_name("ddms"))
ANY_PORTS = ("--listen", "127.0.0.1:0", "--api", "127.0.0.1:0")


def until(condition, timeout=20):
    """Poll for a true value, and return it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def environment(data_dir, **extra):
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "DDMS_CACHE_DIR" or not name.startswith("DDMS_")
    }
    return kept | {"DDMS_DATA_DIR": str(data_dir)} | extra


class Command:
    """`ddms`, bound to a data folder."""

    def __init__(self, data_dir, program=DDMS):
        self.data_dir, self._program = data_dir, program

    def __call__(self, *arguments, status=0, env=None, **options):
        done = self._run(list(map(str, arguments)), env, options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in str(done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def _run(self, arguments, env, options):
        return subprocess.run(
            [self._program, *arguments],
            capture_output=True,
            env=environment(self.data_dir, **(env or {})),
            timeout=120,
            **{"text": True} | options,
        )


class Daemon:
    def __init__(self, data_dir, *options, program=(DDMS,), env=None):
        self.data_dir = data_dir
        self.client = Client(data_dir)
        self._peers = ExitStack()
        self._log = data_dir.with_name(f"{data_dir.name}-{time.monotonic_ns()}.log")
        with self._log.open("wb") as log:
            self.process = self._start(["serve", *ANY_PORTS, *map(str, options)], program, env, log)
        try:
            self.contact = until(self._contact)
        except BaseException:
            self.close()
            raise
        self.api, self.listen = self.contact["api"], self.contact["listen"]
        self.headers = {"Authorization": f"Bearer {self.contact['token']}"}

    def _start(self, arguments, program, env, log):
        env = environment(self.data_dir, **(env or {}))
        return subprocess.Popen([*program, *arguments], env=env, stderr=log)

    def _contact(self):
        assert self.process.poll() is None, self.log
        try:
            contact = json.loads((self.data_dir / "daemon.json").read_text())
        except FileNotFoundError:
            return None
        return contact["pid"] == self.process.pid and contact

    @property
    def log(self):
        return self._log.read_text()

    def connect(self, address=None):
        host, _, port = (address or self.listen).removeprefix("http://").rpartition(":")
        return self._peers.enter_context(socket.create_connection((host, int(port)), timeout=30))

    def peer(self):
        """A connection that has shaken hands, and does nothing by itself."""
        return Peer(self.connect()).shake_hands()

    def vm(self, *, wait=True, **options):
        vm = self._peers.enter_context(closing(Vm(self.connect(), **options).start()))
        if wait:
            until(lambda: any(p.pid == vm.pid for p in self.client.processes()))
        return vm

    def ended_dumps(self, count=1, timeout=20):
        def ended():
            dumps = [dump for dump in self.client.dumps() if dump.state != "receiving"]
            return len(dumps) >= count and dumps

        return until(ended, timeout)

    def archived(self, content, name="shop", **labels):
        """Imports a dump, and returns it once the archive has it."""
        dump = self.client.import_dump([content], name, labels=labels)
        until(lambda: self.client.get_dump(dump).archive == "stored", 120)
        return self.client.get_dump(dump)

    def endings(self):
        """How each process ended, as the timeline has it."""
        events = json.loads(Command(self.data_dir)("timeline", "-o", "-").stdout)["traceEvents"]
        return [each["args"]["reason"] for each in events if each["name"] == "disconnected"]

    def wait_for_bytes(self, count):
        until(lambda: any(dump.received_bytes >= count for dump in self.client.dumps()))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._peers.close()
