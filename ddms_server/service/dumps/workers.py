"""One worker process, from the daemon's side. `heap/worker.py` has the other, and the format."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import trio

from ddms_server.model.errors import DdmsError, error_for
from ddms_server.model.questions import Job
from ddms_server.system import analyser

READ_SIZE = 1 << 16


class WorkerDied(DdmsError):
    pass


@dataclass(frozen=True)
class WorkerReply:
    """An `Answer` whose value is still JSON, since it may be too long for the daemon to parse."""

    value: bytes
    keys: dict[str, Any]


def reply_of(message: dict[str, Any], value: bytes) -> WorkerReply:
    """From a worker's last words on a job. Raises the job's `DdmsError`."""
    if "error" in message:
        raise error_for(message["code"], message["error"])
    return WorkerReply(value, message)


class Worker:
    """Its stderr is the daemon's. After a cancelled `ask`, it can only be closed."""

    def __init__(self, process: trio.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._buffer = bytearray()

    @classmethod
    async def start(cls) -> Self:
        command, environment = analyser.COMMAND, analyser.environment()
        pipe = subprocess.PIPE
        return cls(
            await trio.lowlevel.open_process(command, stdin=pipe, stdout=pipe, env=environment)
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def ask(self, job: Job, on_stage: Callable[[str], None]) -> WorkerReply:
        """Raises the job's `DdmsError`, or `WorkerDied`."""
        try:
            await self._stdin.send_all(json.dumps(job.to_json()).encode() + b"\n")
            while "stage" in (message := json.loads(await self._line())):
                on_stage(message["stage"])
            return reply_of(message, await self._exactly(message.pop("size", 0)))
        except (trio.BrokenResourceError, EOFError):
            status = await self._process.wait()
        raise WorkerDied(analyser.ending(status))

    async def aclose(self) -> None:
        """It ends the process, even if the caller is cancelled."""
        self._process.kill()
        with trio.CancelScope(shield=True):
            await self._stdin.aclose()
            await self._stdout.aclose()
            await self._process.wait()

    async def _line(self) -> bytes:
        while (end := self._buffer.find(b"\n")) < 0:
            await self._read_more()
        return await self._exactly(end + 1)

    async def _exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            await self._read_more()
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken

    async def _read_more(self) -> None:
        if not (piece := await self._stdout.receive_some(READ_SIZE)):
            raise EOFError
        self._buffer += piece
