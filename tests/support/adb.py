"""Debian's real adb server, on a private port, and Google's real ddmlib."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support import needs
from tests.support.daemon import until

JARS = ["com.android.tools.ddms.ddmlib", "com.android.tools.common", "guava", "kxml2"]
OTHER_WAYS_TO_ADB = [
    "ADB_SERVER_SOCKET",
    "ANDROID_ADB_SERVER_ADDRESS",
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class AdbServer:
    def __init__(self, home):
        self.port = free_port()
        self.env = {"ADB_EMU": "0", "ADB_MDNS": "0", "ADB_USB": "0", "HOME": str(home)}
        self.env |= {"ANDROID_ADB_SERVER_PORT": str(self.port), "ANDROID_SERIAL": ""}
        self.process = None

    def stand_in_for_the_default(self, monkeypatch):
        """Make everything that a test starts look for adb here."""
        for name in OTHER_WAYS_TO_ADB:
            monkeypatch.delenv(name, raising=False)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def start(self):
        command, nowhere = [needs.program("adb"), "server", "nodaemon"], subprocess.DEVNULL
        env = {"PATH": os.environ["PATH"], **self.env}
        self.process = subprocess.Popen(command, env=env, stdout=nowhere, stderr=nowhere)
        until(lambda: self.ask("host:version"))
        return self

    def ask(self, service):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)) as sock:
            sock.sendall(b"%04x%s" % (len(service), service.encode()))
            with sock.makefile() as answer:
                return answer.read()
        return ""

    def plug_in(self, device, state="device"):
        """The server can take a device that it is still dropping for connected, so try again."""
        device.is_plugged = True
        for _ in range(3):
            with suppress(AssertionError):
                return self._connect(device, state, 4)
        return self._connect(device, state, 20)

    def _connect(self, device, state, timeout):
        self.ask(f"host:disconnect:{device.serial}")
        with socket.create_connection(("127.0.0.1", self.port)) as sock:
            service = f"host:connect:{device.serial}".encode()
            sock.sendall(b"%04x%s" % (len(service), service))
            until(lambda: f"{device.serial}\t{state}" in self.ask("host:devices"), timeout)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def ddmlib_command(folder, output):
    """Takes an HPDS dump of the only app. It prints the seconds that took, and its peak KiB."""
    jars = [Path("/usr/share/java", f"{name}.jar") for name in JARS]
    if not jars[0].exists():
        needs.missing("Debian's libandroid-ddms-java is not installed")
    path = os.pathsep.join(map(str, [*jars, folder]))
    source = Path(__file__).with_name("DdmlibDump.java")
    subprocess.run(
        [needs.program("javac"), "-nowarn", "-cp", path, "-d", folder, source], check=True
    )
    return ["java", "-cp", path, "DdmlibDump", output, str(free_port()), str(free_port())]
