"""A simulated Android device, which a real adb server can connect to.

It has the habits of its API level: which DDM requests it handles and answers, what a second
debugger meets, whether `am dumpheap` waits, and which shell it has.
"""

import itertools
import queue
import random
import shlex
import socket
import struct
import threading
import time
from contextlib import suppress

from tests.support import wire
from tests.support.vm import Vm

MAX_PAYLOAD = 1 << 20


def spawn(function, *arguments):
    def run():
        with suppress(OSError):  # the other side has gone
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


class Stream:
    """One adb stream, with the face of a socket."""

    def __init__(self, link, ours, theirs):
        self._link, self._ids = link, (ours, theirs)
        self.inbox, self.acks = queue.SimpleQueue(), queue.SimpleQueue()
        self.is_open, self._unread = True, b""

    def sendall(self, data):
        for start in range(0, len(data), MAX_PAYLOAD):
            if self.is_open:
                self._link.send(b"WRTE", *self._ids, data[start : start + MAX_PAYLOAD])
            if not self.is_open or not self.acks.get():
                raise BrokenPipeError

    def recv(self, most):
        self._unread = self._unread or (self.inbox.get() if self.is_open else b"")
        piece, self._unread = self._unread[:most], self._unread[most:]
        return piece

    def ended(self):
        self.is_open = False
        self.inbox.put(b"")
        self.acks.put(False)

    def close(self):
        if self.is_open:
            self.ended()
            self._link.send(b"CLSE", *self._ids)

    def settimeout(self, _):
        pass

    def setsockopt(self, *_):
        pass


class Link:
    """The device's end of adb's transport."""

    def __init__(self, device, sock):
        self._device, self.socket, self._lock = device, sock, threading.Lock()
        self._streams, self._ids = {}, itertools.count(1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, command, first, second, data=b""):
        checksum = sum(data) if command in (b"CNXN", b"AUTH") else 0
        magic = int.from_bytes(command, "little") ^ 0xFFFFFFFF
        header = struct.pack("<4s5I", command, first, second, len(data), checksum, magic)
        with self._lock:
            self.socket.sendall(header + data)

    def serve(self):
        with self.socket, self.socket.makefile("rb") as incoming:
            try:
                while len(header := incoming.read(24)) == 24:
                    command, first, second, length = struct.unpack("<4s3I8x", header)
                    self._handle(command, first, second, incoming.read(length))
            finally:
                for stream in self._streams.values():
                    stream.ended()

    def _handle(self, command, theirs, ours, data):
        if (command == b"CNXN" and not self._device.authorized) or (
            command == b"AUTH" and theirs == 2
        ):
            self.send(b"AUTH", 1, 0, bytes(20))
        elif command == b"CNXN":
            features = b"shell_v2,cmd" if self._device.api >= 24 else b""
            self.send(
                b"CNXN",
                0x01000001,
                MAX_PAYLOAD,
                b"device::ro.product.model=Sim;features=" + features,
            )
        elif command == b"OPEN":
            self._open(theirs, data.rstrip(b"\0").decode())
        elif stream := self._streams.get(ours):
            if command == b"WRTE":
                self.send(b"OKAY", ours, theirs)
                stream.inbox.put(data)
            elif command == b"OKAY":
                stream.acks.put(True)
            else:
                self._streams.pop(ours).ended()

    def _open(self, theirs, name):
        def run():
            try:
                service(stream)
            finally:
                stream.close()

        if not (service := self._device.service(name)):
            return self.send(b"CLSE", 0, theirs)
        ours = next(self._ids)
        stream = self._streams[ours] = Stream(self, ours, theirs)
        self.send(b"OKAY", ours, theirs)
        return spawn(run)


class App:
    """`dump` is a list of pieces; `midway` is called when half of them are out."""

    def __init__(self, device, name, pid, debuggable):
        self.device, self.name, self.pid, self.debuggable = device, name, pid, debuggable
        data = wire.hprof(60, 4096)
        self.dump = [data[start : start + 50_000] for start in range(0, len(data), 50_000)]
        self.midway = lambda: None
        self.debugger = threading.Lock()
        self.connections, self.collections, self.heard = [], 0, []
        self.resident_heap = 200_000
        self.ignores_hpds = device.api >= 31

    def pieces(self):
        self.device.delay()
        for number, piece in enumerate(self.dump):
            if number == len(self.dump) // 2:
                self.midway()
            if self.pid not in self.device.apps:
                raise BrokenPipeError
            yield piece
            self.device.delay()

    def serve_debugger(self, stream):
        self.connections.append(stream)
        while not self.debugger.acquire(timeout=0.01):
            if self.device.api < 28 or not stream.is_open:
                return
        try:
            habits = {"on_HPDS": self._on_hpds, "on_HPGC": self._on_hpgc}
            habits |= {"on_MPRQ": lambda *_: wire.chunk(b"MPRQ", b"\0")}
            habits |= {"on_HPIF": None} if self.device.api >= 31 else {}
            vm = Vm(stream, self.name, self.pid, void=self.device.api < 28, **habits)
            vm.heard = self.heard
            vm.serve()
        finally:
            self.debugger.release()

    def _on_hpgc(self, *_):
        self.collections += 1

    def _on_hpds(self, vm, _):
        if not self.ignores_hpds:
            vm.send(wire.dump_start(sum(map(len, self.dump)) + self.device.overstates))
            for piece in self.pieces():
                vm.send(piece)


class Device:
    def __init__(self, api, authorized=True):
        self.api, self.authorized = api, authorized
        self.apps, self.files, self.commands = {}, {}, []
        self.free = 8 << 30
        self.is_userdebug = False
        self.overstates = 0  # as Android 6 to 8.1 may
        self.longest_delay = 0
        self._chance, self._pids = random.Random(api), itertools.count(4211)
        self._trackers, self._links = [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.serial = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_plugged = True
        spawn(self._accept)

    def start_app(self, name="com.example.app", debuggable=True):
        app = App(self, name, next(self._pids), debuggable)
        self.apps[app.pid] = app
        self._announce()
        return app

    def kill_app(self, app):
        del self.apps[app.pid]
        for stream in app.connections:
            stream.close()
        self._announce()

    def unplug(self):
        self.is_plugged = False
        for link in self._links:
            with suppress(OSError):
                link.socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.unplug()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def delay(self):
        if self.longest_delay:
            time.sleep(self._chance.uniform(0, self.longest_delay))

    def _accept(self):
        while True:
            sock = self._listener.accept()[0]
            if self.is_plugged:
                self._links.append(link := Link(self, sock))
                spawn(link.serve)
            else:
                sock.close()

    def service(self, name):
        self.delay()
        kind, _, rest = name.partition(":")
        if kind == "jdwp":
            app = self.apps.get(int(rest))
            return app and app.debuggable and app.serve_debugger
        if kind in ("exec", "shell"):
            return lambda stream: stream.sendall(self._run(rest, stream))
        if kind.startswith("shell,v2") and self.api >= 24:
            return lambda stream: self._shell_v2(rest, stream)
        return {"track-jdwp": self._track, "sync": self._sync}.get(kind)

    def _announce(self):
        for tracker in list(self._trackers):
            tracker.inbox.put(b"!")

    def _track(self, stream):
        self._trackers.append(stream)
        try:
            while True:
                pids = b"".join(b"%d\n" % a.pid for a in list(self.apps.values()) if a.debuggable)
                stream.sendall(b"%04x" % len(pids) + pids)
                if not stream.recv(1):
                    return
        finally:
            self._trackers.remove(stream)

    def _sync(self, stream):
        reader = Vm(stream)
        while True:
            request, length = struct.unpack("<4sI", reader.read(8))
            pieces = self.files.get(reader.read(length).decode())
            if request == b"STAT":
                stream.sendall(
                    struct.pack("<4s3I", request, 0o100644, sum(map(len, pieces or [])), 0)
                )
            elif pieces is None:
                stream.sendall(b"FAIL" + struct.pack("<I", 12) + b"No such file")
            else:
                for piece in list(pieces):
                    parts = [piece[at : at + 65536] for at in range(0, len(piece), 65536)]
                    stream.sendall(b"".join(b"DATA" + struct.pack("<I", len(p)) + p for p in parts))
                    self.after_each_pulled_piece()
                stream.sendall(b"DONE" + bytes(4))

    def after_each_pulled_piece(self):
        self.delay()

    def _shell_v2(self, command, stream):
        output = self._run(command, stream)
        stream.sendall(struct.pack("<BI", 1, len(output)) + output + struct.pack("<BIB", 3, 1, 0))

    def _run(self, command, stream):
        name, *arguments = shlex.split(command.removesuffix(" 2>&1"))
        self.commands.append([name, *arguments])
        return (getattr(self, f"_run_{name}")(stream, *arguments) or "").encode()

    def _run_getprop(self, _, name=None):
        if name == "ro.debuggable":
            return f"{self.is_userdebug:d}\n"
        return f"{self.api}\n" if name else f"[ro.build.version.sdk]: [{self.api}]\n"

    def _run_ps(self, _, *options):
        rows = [
            f"u0_a55 {a.pid} 600 1500000 90000 0 0 S {a.name}\n" for a in list(self.apps.values())
        ]
        is_whole = options == (("-A",) if self.api >= 26 else ())
        return "USER PID PPID VSZ RSS WCHAN ADDR S NAME\n" + "".join(rows) * is_whole

    def _run_ls(self, _, folder):
        return "".join(path.removeprefix(f"{folder}/") + "\n" for path in list(self.files))

    def _run_rm(self, _, force, path):
        self.files.pop(path, None)

    def _run_df(self, _, folder):
        if self.api < 24:
            return f"Filesystem Size Used Free Blksize\n/data 9G 1G {self.free / 2**20:.1f}M 4096\n"
        heading = "Filesystem 1K-blocks Used Available Use% Mounted on"
        return f"{heading}\n/dev/block/dm-5 9 9 {self.free >> 10} 9% /data\n"

    def _run_dumpsys(self, _, service, *arguments):
        *options, pid = arguments
        if not (app := self.apps.get(int(pid))):
            return f"No process found for: {pid}\n"
        if "--local" in options:  # which leaves the app alone, and so lacks its own figures
            own = "0,0,N/A,0," * 3
        else:
            own = "100,30000,N/A,30100,90,18000,N/A,18090,10,12000,N/A,12010,"
            app.collections += self.api >= 26
        return f"time,1,2\n4,{pid},{app.name},{own}80,{app.resident_heap >> 10},5,20000\n"

    def _run_am(self, stream, dumpheap, *arguments):
        *options, pid, path = arguments
        if options and self.api < 28:
            return f"Error: Unknown option: {options[0]}\n"
        if not (app := self.apps.get(int(pid))):
            return f"java.lang.IllegalArgumentException: Unknown process: {pid}\n"
        if not (app.debuggable or self.is_userdebug):
            return f"Security exception: Process not debuggable: {app.name}\n"
        app.collections += options == ["-g"]
        file = self.files[path] = []
        if self.api < 29:
            return spawn(self._write_dump, app, file)
        with suppress(BrokenPipeError):
            self._write_dump(app, file)
            return f"File: {path}\nWaiting for dump to finish...\n"
        while stream.recv(1):  # nothing ends the wait for an app that has died
            pass
        return None

    def _write_dump(self, app, file):
        size = 0
        for piece in app.pieces():
            if (size := size + len(piece)) > self.free:
                return file.clear()
            file.append(piece)
        return None
