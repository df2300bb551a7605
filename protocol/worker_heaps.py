"""A `.heapsnapshot` that also holds the heaps of Node's worker threads.

It is the main thread's snapshot, with one more key at its end:

    "ddms_workers": {"version": 1, THREAD_ID: {"snapshot": TEXT, "state": "whole"}}

Each TEXT is a snapshot of its own, as a JSON string. It counts only if it is `whole`. The thread
may instead have `ended` meanwhile, or have been `blocked`, which leaves a gap in the dump.

No `]` appears after the main thread's strings, because DevTools takes the last one for their end.
So DevTools still opens the file, and shows the main thread.
"""

import json
from typing import Literal, NamedTuple

from protocol.errors import ProtocolError

KEY = "ddms_workers"
VERSION = 1

# These come before the main snapshot's last brace.
OPENING = f',\n"{KEY}":{{"version":{VERSION}'.encode()
CLOSING = b"}"

State = Literal["whole", "ended", "blocked"]


class WorkerHeap(NamedTuple):
    thread_id: int
    state: State
    snapshot: bytes


def worker_opening(thread_id: int) -> bytes:
    return b',\n"%d":{"snapshot":"' % thread_id


def quoted(text: str) -> bytes:
    """Return a piece of a worker's snapshot, as it stands between the quotes."""
    return json.dumps(text)[1:-1].replace("]", "\\u005d").encode()


def worker_closing(state: State) -> bytes:
    return b'","state":"%s"}' % state.encode()


def decode(value: bytes | memoryview) -> list[WorkerHeap]:
    """Return the workers in the key's value. Raises `ProtocolError`."""
    try:
        workers = json.loads(str(value, "utf-8", "replace"), strict=False)
        if (version := workers.pop("version")) != VERSION:
            raise ProtocolError(f"its worker threads are in format {version}; use a newer ddms")
        return [
            WorkerHeap(int(key), each["state"], each.pop("snapshot").encode(errors="replace"))
            for key, each in workers.items()
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ProtocolError(f"its worker threads cannot be read ({error!r:.200})") from None
