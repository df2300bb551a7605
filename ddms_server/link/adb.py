"""The adb server: finding it, starting it, and opening its services."""

import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from ddms_server.link.neighbours import ADB_SERVER, Neighbours
from ddms_server.model.errors import DdmsError, Disconnected, InvalidRequest, TimedOut, cause_of
from ddms_server.model.text import Address
from protocol import ProtocolError, adb

TIMEOUT = 10.0
START_TIMEOUT = 30.0


class Channel:
    """One service. Reads take no more than they ask for, so the stream can be handed on."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream = stream

    async def request(self, service: str) -> None:
        await self.send(adb.encode_request(service))
        status = await self.read(len(adb.OKAY))
        if status == adb.FAIL:
            raise Disconnected(f"adb says: {await self.read_block()}")
        if status != adb.OKAY:
            raise Disconnected(f"what answers on adb's port is no adb server: it said {status!r}")

    async def send(self, data: bytes) -> None:
        try:
            await self.stream.send_all(data)
        except trio.BrokenResourceError:
            raise Disconnected("adb closed the connection") from None

    async def read_some(self, most: int, timeout: float = TIMEOUT) -> bytes:
        """Empty at the end."""
        with trio.move_on_after(timeout):
            try:
                return await self.stream.receive_some(most)
            except trio.BrokenResourceError:
                return b""
        raise TimedOut(f"nothing came through adb for {timeout:g} s")

    async def read(self, count: int, timeout: float = TIMEOUT) -> bytes:
        data = b""
        while len(data) < count:
            if not (piece := await self.read_some(count - len(data), timeout)):
                raise Disconnected("adb closed the connection")
            data += piece
        return data

    async def read_block(self) -> str:
        try:
            length = adb.decode_length(await self.read(adb.LENGTH_SIZE))
        except ProtocolError as error:
            raise Disconnected(str(error)) from None
        return (await self.read(length)).decode(errors="replace")


class AdbServer:
    """It is found as `adb` finds it, by the environment."""

    def __init__(self, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._starting = trio.Lock()

    @asynccontextmanager
    async def open(self, *services: str) -> AsyncIterator[Channel]:
        async with await _connect() as stream:
            if isinstance(_address(), Address):  # a Unix socket has its file's permissions
                await self._neighbours.admitted(stream, ADB_SERVER)
            channel = Channel(stream)
            for service in services:  # each must be answered before the next is sent
                await channel.request(service)
            yield channel

    async def devices(self, *, start: bool) -> dict[str, str]:
        """Each serial's state. With `start`, a server is started if none runs."""
        if start:
            await self._start_unless_running()
        async with self.open("host:devices") as channel:
            return adb.decode_devices(await channel.read_block())

    async def _start_unless_running(self) -> None:
        async with self._starting:
            try:
                await (await _connect()).aclose()
                return
            except Disconnected as error:
                where = _address()
                if isinstance(where, Address) and where.host not in (
                    "127.0.0.1",
                    "::1",
                    "localhost",
                ):
                    raise
                if not (program := find_adb()):
                    raise Disconnected(
                        f"{error}, and there is no adb on PATH or in {_usual_sdks()[0]} to start "
                        "one; install Android's platform-tools, or set ANDROID_HOME"
                    ) from None
            await _start(program)


def _address() -> Address | str:
    """A TCP address, or the path of a Unix socket."""
    environment = os.environ
    kind, _, rest = environment.get("ADB_SERVER_SOCKET", "").partition(":")
    if kind in ("local", "localfilesystem", "localabstract"):
        return "\0" + rest if kind == "localabstract" else rest
    try:
        if kind:
            return Address.parse(rest if kind == "tcp" else "")
        port = Address.parse(environment.get("ANDROID_ADB_SERVER_PORT") or "5037").port
    except InvalidRequest:
        name, example = ("ADB_SERVER_SOCKET", "tcp:") if kind else ("ANDROID_ADB_SERVER_PORT", "")
        raise InvalidRequest(
            f"{name} is {environment[name]!r}; write it as {example}5037"
        ) from None
    return Address(environment.get("ANDROID_ADB_SERVER_ADDRESS") or "127.0.0.1", port)


async def _connect() -> trio.SocketStream:
    where = _address()
    try:
        with trio.fail_after(TIMEOUT):
            if isinstance(where, Address):
                return await trio.open_tcp_stream(*where)
            return await trio.open_unix_socket(where)
    except (OSError, UnicodeError, trio.TooSlowError):
        raise Disconnected(f"no adb server answers at {where}") from None


def find_adb() -> str | None:
    """Return the adb on PATH, or else that of the first Android SDK that has one."""
    named = filter(None, map(os.environ.get, ("ANDROID_HOME", "ANDROID_SDK_ROOT")))
    sdks = [*map(Path, named), *_usual_sdks()]
    tools = os.pathsep.join(str(sdk / "platform-tools") for sdk in sdks)
    return shutil.which("adb") or shutil.which("adb", path=tools)


def _usual_sdks() -> list[Path]:
    """Return the folders in which Android Studio, and then other installers, put the SDK."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (never raises)
    if sys.platform == "win32":
        local = os.environ.get("LOCALAPPDATA") or home / "AppData/Local"
        return [Path(local, "Android/Sdk"), Path(local, "Android/android-sdk")]
    if sys.platform == "darwin":
        homebrews = (Path("/opt/homebrew"), Path("/usr/local"))
        by_homebrew = [each / "share/android-commandlinetools" for each in homebrews]
        return [home / "Library/Android/sdk", *by_homebrew]
    return [home / "Android/Sdk"]


async def _start(program: str) -> None:
    # No pipes, and a session of its own: the server outlives this call, and the daemon too.
    nowhere = subprocess.DEVNULL
    try:
        with trio.fail_after(START_TIMEOUT):
            command = [program, "start-server"]
            await trio.run_process(command, stdout=nowhere, stderr=nowhere, start_new_session=True)
    except (OSError, subprocess.CalledProcessError, trio.TooSlowError) as error:
        raise DdmsError(
            f"adb did not start: {cause_of(error)}; run `{program} start-server` to see why"
        ) from None
