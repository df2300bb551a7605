"""The process's facts for a dump at exit, which the agent must write without the daemon.

The keys must match `model/process_facts.py`, and the record `protocol/trailer.py`.
"""

from __future__ import annotations

import os
import time

from .. import memory
from ..heap import encoding
from ..interpreter import tracing

try:
    from ..interpreter import allocator_figures
except ImportError:  # a Python built without ctypes, which writes no dump
    _knows_allocators = False
else:
    _knows_allocators = True

VERSION = 1
_STRING_ID = int.from_bytes(b"DDMPDDMP", "big")
_OPENING = "ddms: the process of this dump "


def record() -> bytes:
    """Return the HPROF record that ends the dump, with the figures of this moment."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
    taken = time.strftime(f"%Y-%m-%dT%H:%M:%S.{microseconds:06}Z", time.gmtime(seconds))
    facts = {"version": VERSION, "taken": taken, "pid": os.getpid(), "account": _account()}
    # It has only numbers and plain words, so this makes it JSON, whose module is slow to import.
    text = repr(facts).replace("'", '"').replace("None", "null")
    return encoding.string(_STRING_ID, _OPENING + text)


def _account() -> dict[str, object] | None:
    _, total = memory.usage()
    if not (total and _knows_allocators):
        return None
    sizes = {}  # each part's, and what of that is in use
    if small_objects := allocator_figures.small_objects():
        arenas, in_blocks, _ = small_objects
        sizes["heap"] = arenas, in_blocks
    if malloc := allocator_figures.malloc():
        arenas, in_use, mapped = malloc
        sizes["malloc"] = arenas + mapped, in_use + mapped - tracing.table_bytes()
    parts, left = [], total
    for name, (size, used) in sizes.items():
        resident = min(size, left)  # allocators count pages that were never touched
        parts.append({"name": name, "bytes": resident, "unused_bytes": max(resident - used, 0)})
        left -= resident
    parts.append({"name": "other", "bytes": left})
    return {"process_bytes": total, "parts": parts, "limit_bytes": memory.limit()}
