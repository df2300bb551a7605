"""A snapshot's `trace_tree`: the call stacks at which V8 saw objects allocated."""

import json

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.header import corrupt

_FRAME_WIDTH = 5  # its id, its function, a count, a size, and the list of its callees


def trace_frames(text: memoryview) -> Array:
    """Rows of a frame's id, its caller's id or 0, and its function's index, sorted by the first."""
    rows = []
    try:
        pending = [(0, json.loads(bytes(text)))]
        while pending:
            caller, frames = pending.pop()
            for at in range(0, len(frames), _FRAME_WIDTH):
                own, function, _, _, callees = frames[at : at + _FRAME_WIDTH]
                rows.append((own, caller, function))
                pending.append((own, callees))
        return np.array(sorted(rows), np.uint32).astype(np.int64).reshape(-1, 3)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise corrupt(f"its `trace_tree` cannot be read ({error!r})") from None
