"""One Android device's services: its shell, its files, and its debuggable processes."""

import shlex
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Self

import trio

from ddms_server.link.adb import TIMEOUT, AdbServer, Channel
from ddms_server.model.errors import RuntimeFailed
from protocol import adb

MAX_OUTPUT = 4 << 20


class PidTracker:
    """The debuggable pids: first as they are, and then after each change."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def next(self) -> set[int]:
        """Raises `Disconnected` once the device has gone."""
        return adb.decode_pids(await self._channel.read_block())

    async def changes_within(self, seconds: float) -> bool:
        with trio.move_on_after(seconds) as waiting:
            await trio.lowlevel.wait_readable(self._channel.stream.socket)
        return not waiting.cancelled_caught


@dataclass(frozen=True)
class Device:
    server: AdbServer
    serial: str
    has_shell_v2: bool
    api_level: int = 0
    is_debug_build: bool = False  # userdebug or eng: its shell may dump any app

    @classmethod
    async def meet(cls, server: AdbServer, serial: str) -> Self:
        async with server.open(f"host-serial:{serial}:features") as channel:
            has_shell_v2 = "shell_v2" in (await channel.read_block()).split(",")
        shell = cls(server, serial, has_shell_v2).shell
        level = await shell("getprop", "ro.build.version.sdk")
        if not level.strip().isdecimal():
            raise RuntimeFailed(
                f"{serial} does not say which Android it runs; is it still booting?"
            )
        is_debug_build = (await shell("getprop", "ro.debuggable")).strip() == "1"
        return cls(server, serial, has_shell_v2, int(level), is_debug_build)

    def open(self, service: str) -> AbstractAsyncContextManager[Channel]:
        return self.server.open(f"host:transport:{self.serial}", service)

    async def shell(self, *words: str, timeout: float = TIMEOUT) -> str:
        """Both of a command's streams. Its exit status is of no use: `am` exits 0 on failure."""
        command, output = shlex.join(words), bytearray()
        service = f"shell,v2,raw:{command}" if self.has_shell_v2 else f"exec:{command} 2>&1"
        async with self.open(service) as channel:
            while (piece := await self._more_output(channel, timeout)) is not None:
                output += piece
                if len(output) > MAX_OUTPUT:
                    raise RuntimeFailed(f"`{command}` printed more than {MAX_OUTPUT} bytes")
        return output.decode(errors="replace")

    async def _more_output(self, channel: Channel, timeout: float) -> bytes | None:
        if not self.has_shell_v2:
            return await channel.read_some(MAX_OUTPUT, timeout) or None
        frame = adb.SHELL_FRAME.parse(await channel.read(adb.SHELL_FRAME.sizeof(), timeout))
        if frame.kind == adb.SHELL_EXIT:
            return None
        return await channel.read(min(frame.length, MAX_OUTPUT + 1))

    async def process_names(self) -> dict[int, str]:
        """Every process, debuggable or not. Before Android 8, `ps` takes -A for a name."""
        of_all_users = ["-A"] if self.api_level >= 26 else []
        listing = await self.shell("ps", *of_all_users)
        rows = (line.split() for line in listing.splitlines())
        return {int(row[1]): row[-1] for row in rows if len(row) > 2 and row[1].isdecimal()}

    async def debuggable(self) -> set[int]:
        async with self.open("track-jdwp") as channel:
            return await PidTracker(channel).next()

    async def is_running(self, pid: int) -> bool:
        """For an app that could be dumped."""
        if pid in await self.debuggable():
            return True
        return self.is_debug_build and pid in await self.process_names()

    @asynccontextmanager
    async def track_debuggable(self) -> AsyncIterator[PidTracker]:
        async with self.open("track-jdwp") as channel:
            yield PidTracker(channel)

    async def size_of(self, path: str) -> int:
        """0 if the file is missing."""
        async with self.open("sync:") as channel:
            await channel.send(adb.encode_sync(b"STAT", path))
            return int(adb.STAT_REPLY.parse(await channel.read(adb.STAT_REPLY.sizeof())).size)

    async def pull(self, path: str, stall_timeout: float) -> AsyncGenerator[bytes]:
        """As far as the file goes at this moment."""
        async with self.open("sync:") as channel:
            await channel.send(adb.encode_sync(b"RECV", path))
            while True:
                header = await channel.read(adb.SYNC_FRAME.sizeof(), stall_timeout)
                frame = adb.SYNC_FRAME.parse(header)
                if frame.kind == adb.DONE:
                    return
                data = await channel.read(min(frame.length, adb.MAX_SYNC_DATA), stall_timeout)
                if frame.kind != adb.DATA or frame.length > adb.MAX_SYNC_DATA:
                    why = data[:200].decode(errors="replace")
                    raise RuntimeFailed(f"cannot read {path} on {self.serial}: {why}")
                yield data
