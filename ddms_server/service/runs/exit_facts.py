"""The facts of a JVM's dump at exit, from a note that its hook leaves beside the dump.

The note has three longs, and then a copy of the JVM's `smaps`. See `cli/launching/exit_agent.py`.
"""

import struct
from datetime import UTC, datetime

from ddms_server.files.runs import LeftDump
from ddms_server.local.accounting.areas import areas_in
from ddms_server.local.accounting.survey import Survey
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.values import HeapFigures
from ddms_server.runtimes.jvm import parts

_HEAP = struct.Struct(">qqq")  # its limit, its size and its free bytes


def facts_of_exit(left: LeftDump) -> ProcessFacts | None:
    """Return the facts, or None if the dump has no whole note. It blocks."""
    note = left.read_memory_note()
    if len(note) <= _HEAP.size:
        return None
    most, size, free = _HEAP.unpack_from(note)
    taken = datetime.fromtimestamp(left.path.lstat().st_mtime, UTC)
    figures = HeapFigures(
        time=taken, max_bytes=most, size_bytes=size, allocated_bytes=size - free, objects=None
    )
    try:
        survey = Survey(areas_in(note[_HEAP.size :].decode(errors="replace")))
    except ValueError:
        return None
    parts.refine(survey, figures)
    return ProcessFacts(taken, left.pid, account=survey.account())
