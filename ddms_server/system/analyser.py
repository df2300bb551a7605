"""Starting an analyser process, and talking to it. `heap/worker.py` is the other side.

There is no I/O here, so that the daemon's tasks and Dask's threads can both use it.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ddms_server.model.errors import DdmsError, UnreadableDump, error_for

COMMAND = (sys.executable, "-P", "-m", "ddms_server.heap.worker")
READ_SIZE = 1 << 16  # what a pipe holds on Linux
_SIGKILL = 9  # what the kernel sends when memory runs out; Windows has no name for it


class WorkerReply(NamedTuple):
    """An `Answer` whose value is still JSON, since it may be too long for the daemon to parse.

    If the job has failed, `keys` has only `error`, `code` and `may_be_sound`.
    """

    keys: dict[str, Any]
    value: bytes

    def or_error(self) -> "WorkerReply | DdmsError":
        """Return this reply, or the job's error if it is one."""
        if self.keys.get("may_be_sound"):
            return UnreadableDump(self.keys["error"])
        return error_for(self.keys["code"], self.keys["error"]) if "error" in self.keys else self


class ReplyReader:
    """Turns all that one analyser writes, in pieces of any size, into stages and replies."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._keys: dict[str, Any] | None = None  # of a reply whose value is still arriving

    def feed(self, piece: bytes | bytearray, on_stage: Callable[[str], None]) -> WorkerReply | None:
        """Report the stages that this piece completes, and return the reply once it is whole."""
        self._buffer += piece
        while self._keys is None:
            if (end := self._buffer.find(b"\n")) < 0:
                return None
            message = json.loads(self._take(end + 1))
            if "stage" in message:
                on_stage(message["stage"])
            else:
                self._keys = message
        if len(self._buffer) < self._keys.get("size", 0):
            return None
        keys, self._keys = self._keys, None
        return WorkerReply(keys, self._take(keys.pop("size", 0)))

    def _take(self, size: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken


def request_for(job: dict[str, Any]) -> bytes:
    return json.dumps(job).encode() + b"\n"


def environment() -> dict[str, str]:
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ}  # NumPy's would only spin


def ending(status: int) -> str:
    """Return the words for how an analyser ended in the middle of a job."""
    if status == -_SIGKILL:
        return f"was killed by signal {_SIGKILL}, perhaps for lack of memory"
    if status < 0:
        return f"was killed by signal {-status}"
    return f"ended with status {status}; what it wrote to stderr may say why"
