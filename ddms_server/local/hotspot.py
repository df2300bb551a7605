"""HotSpot's attach mechanism: commands to a running JVM, over a socket in its /tmp.

The JVM opens that socket when it gets SIGQUIT and finds a trigger file. The same signal ends any
other program, and a JVM that has not set up its handling yet.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
import trio

from ddms_server.local import permissions, sockets
from ddms_server.local.process import LocalProcess
from ddms_server.local.scratch import TMP, open_written_file
from ddms_server.model.errors import Disconnected, NotSupported, RuntimeFailed, TimedOut
from protocol import ProtocolError, hotspot

if sys.platform != "win32":
    import pwd

COMMAND_TIMEOUT = 10.0
START_TIMEOUT = 10.0
POLL = 0.01
LONGEST_REPLY = 1 << 20
LARGEST_COUNTERS = 2 << 20

_COUNTERS_PREFIX = "hsperfdata_"
_SIGNAL_THREAD = "Signal Dispatch"  # as Linux shortens its name
_WAY_OUT = "start it with a JDWP port, and use jdwp:HOST:PORT"


class HotSpot:
    """Its methods raise `DdmsError`. The JVM runs one command at a time."""

    def __init__(self, process: LocalProcess) -> None:
        self.process = process
        self._opening = trio.Lock()

    async def command(self, name: str, *arguments: str, timeout: float = COMMAND_TIMEOUT) -> str:
        async with await self._connect() as stream:
            with trio.move_on_after(timeout) as limit, suppress(trio.BrokenResourceError):
                said = b""
                await stream.send_all(hotspot.encode_request(name, *arguments))
                while len(said) < LONGEST_REPLY and (more := await stream.receive_some()):
                    said += more
        if limit.cancelled_caught:
            raise TimedOut(f"the JVM did not answer within {timeout:g} s; it may be collecting")
        try:
            status, text = hotspot.decode_reply(said)
        except ProtocolError:
            raise Disconnected(
                "the JVM gave no answer: it has ended, or refuses our user"
            ) from None
        if status:
            raise RuntimeFailed(f"the JVM says: {text[:500] or f'error {status}'}")
        return text

    async def diagnostic(self, line: str, timeout: float = COMMAND_TIMEOUT) -> str:
        """What `jcmd PID LINE` does."""
        return await self.command("jcmd", line, timeout=timeout)

    async def version(self) -> hotspot.Version:
        return hotspot.version(await self.diagnostic("VM.version"))

    async def flag(self, name: str) -> str:
        """`+` or `-` for a switch, and else its value."""
        try:
            return hotspot.flag_value(await self.command("printflag", name))
        except ProtocolError as error:
            raise RuntimeFailed(str(error)) from None

    async def set_flag(self, name: str, value: str) -> None:
        """`value` is as `flag` gives it."""
        await self.command("setflag", name, {"+": "1", "-": "0"}.get(value, value))

    async def metaspace_use(self, heap_info: str) -> hotspot.HeapUse | None:
        """Return Metaspace's figures. Newer JVMs leave them out of their `heap_info`."""
        if figures := hotspot.metaspace_use(heap_info):
            return figures
        with suppress(RuntimeFailed):
            return hotspot.metaspace_use(await self.diagnostic("VM.metaspace basic"))
        return None

    def counters(self) -> dict[str, int | str]:
        """Return those in its `hsperfdata` file, or none if it keeps no such file."""
        with suppress(ProtocolError):
            return hotspot.decode_counters(self._counters_file())
        return {}

    def collections(self) -> int:
        """Return how often it has collected garbage, or 0 if it keeps no counters."""
        data = self._counters_file()
        young_and_old = (f"sun.gc.collector.{number}.invocations" for number in (0, 1))
        return sum(hotspot.find_counter(data, name) or 0 for name in young_and_old)

    def _counters_file(self) -> bytes:
        process = self.process
        if process.is_closed:
            return self._counters_since_its_start()
        for mapping in process.mappings():
            folder = mapping.path.parent.name
            if mapping.path.name == str(process.own_pid) and folder.startswith(_COUNTERS_PREFIX):
                return self._counters_in(folder)
        return b""

    def _counters_since_its_start(self) -> bytes:
        """Find the file with no help from its mappings. A killed JVM's may have the same name."""
        with suppress(KeyError, psutil.Error):  # a user with no name keeps no counters
            process = psutil.Process(self.process.pid)
            data = self._counters_in(_COUNTERS_PREFIX + pwd.getpwuid(os.geteuid()).pw_name)
            began = hotspot.find_counter(data, "sun.rt.createVmBeginTime")
            if began and began / 1000 > process.create_time():
                return data
        return b""

    def _counters_in(self, folder: str) -> bytes:
        process = self.process
        with suppress(OSError), ExitStack() as held:
            held.callback(os.close, parent := process.open_folder(TMP / folder))
            if fd := open_written_file(str(process.own_pid), parent, process.owner()[0]):
                held.callback(os.close, fd)
                return os.read(fd, LARGEST_COUNTERS)
        return b""

    async def _connect(self) -> trio.SocketStream:
        self.process.refuse_if_stopped()
        async with self._opening:
            with self.process.explained("attach to"), ExitStack() as held:
                self._refuse_if_out_of_reach()
                held.callback(os.close, tmp := self.process.open_folder(TMP))
                if stream := await self._dial(tmp):
                    return stream
                held.callback(os.close, turn := os.open(self.process.folder / "fd", os.O_RDONLY))
                await _wait_for_lock(turn)
                return await self._dial(tmp) or await self._have_it_listen(tmp)

    def _refuse_if_out_of_reach(self) -> None:
        process = self.process
        if process.is_closed and not permissions.sees_as_we_do(process.folder, TMP):
            advice = permissions.advice_on_refusal(process.folder)
            raise NotSupported(f"pid {process.pid} has a /tmp of its own, and {advice}")

    async def _dial(self, tmp: int) -> trio.SocketStream | None:
        """None if this very process does not listen: the socket may be an earlier JVM's."""
        try:
            stream = await sockets.dial_as_owner(
                self.process, tmp, f".java_pid{self.process.own_pid}"
            )
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        if sockets.peer_pid(stream) == self.process.pid:
            return stream
        await trio.aclose_forcefully(stream)
        return None

    async def _have_it_listen(self, tmp: int) -> trio.SocketStream:
        deadline = trio.current_time() + START_TIMEOUT
        while obstacle := self._obstacle_to_signal():
            if stream := await self._dial(tmp):  # under -Xrs, it listens from its start
                return stream
            if trio.current_time() > deadline:
                raise NotSupported(f"pid {self.process.pid} was not signalled: {obstacle}")
            await trio.sleep(10 * POLL)
        with self._trigger(tmp), trio.move_on_after(START_TIMEOUT):
            self.process.send_caught_signal(signal.SIGQUIT)
            while not (stream := await self._dial(tmp)):
                await trio.sleep(POLL)
            return stream
        raise TimedOut(
            f"the JVM did not open its attach socket within {START_TIMEOUT:g} s. Its heap may "
            "have no room for one more thread, or its socket was deleted from /tmp; try again, "
            "and next time use `ddms attach` or `ddms run` before the heap fills"
        )

    def _obstacle_to_signal(self) -> str | None:
        """One that may pass. It raises for those that cannot."""
        counters = self.counters()
        options = self._options(counters)
        capabilities = str(counters.get("sun.rt.jvmCapabilities", ""))
        if capabilities.startswith("0") or "-XX:+DisableAttachMechanism" in options:
            raise NotSupported(
                f"pid {self.process.pid} runs with -XX:+DisableAttachMechanism; {_WAY_OUT}"
            )
        # If the JVM leaves the signal alone, a handler would be that of a program that embeds it.
        if {"-Xrs", "-XX:+ReduceSignalUsage"} & options:
            return f"it runs with -Xrs, and its attach socket is missing from /tmp; {_WAY_OUT}"
        # No mapping shows that a closed process's counters are its own, so they prove nothing.
        says_started = counters.get("sun.rt.vmInitDoneTime") and not self.process.is_closed
        if not says_started and _SIGNAL_THREAD not in self.process.thread_names():
            return "the JVM has not finished starting; try again"
        if not self.process.catches(signal.SIGQUIT):
            return f"it does not catch SIGQUIT, which would kill it; {_WAY_OUT}"
        return None

    def _options(self, counters: dict[str, int | str]) -> set[str]:
        if "java.rt.vmArgs" in counters:
            return set(str(counters["java.rt.vmArgs"]).split())
        # A hidden -Xrs still shows: such a JVM has no `_SIGNAL_THREAD`.
        environment = {} if self.process.is_closed else self.process.environment()
        variables = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
        given = " ".join(environment.get(name, "") for name in variables)
        return {*self.process.arguments(), *given.split()}

    @contextmanager
    def _trigger(self, tmp: int) -> Iterator[None]:
        name = f".attach_pid{self.process.own_pid}"
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=tmp)
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=tmp)
        try:
            if os.geteuid() == 0:
                os.fchown(fd, *self.process.owner())
            yield
        finally:
            os.close(fd)
            with suppress(OSError):
                os.unlink(name, dir_fd=tmp)


async def _wait_for_lock(fd: int) -> None:
    """Take turns with any other ddms, since a second SIGQUIT makes a JVM print its threads."""
    import fcntl

    with trio.move_on_after(2 * START_TIMEOUT):
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            await trio.sleep(POLL)
