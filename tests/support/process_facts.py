"""Made-up accounts of a process's memory, and dumps that carry them."""

from datetime import UTC, datetime, timedelta

from ddms_server.model.memory_account import MemoryAccount, MemoryPart
from ddms_server.model.process_facts import ProcessFacts
from protocol import trailer

MIB = 1 << 20


def account(**mebibytes):
    """Return an account of parts, each given as its size, or as that and what is unused of it."""
    parts = []
    for name, given in mebibytes.items():
        figures = given if isinstance(given, tuple) else (given,)
        parts.append(MemoryPart(name, *(int(each * MIB) for each in figures)))
    return MemoryAccount(sum(part.bytes for part in parts), parts)


def facts(minute=0, pid=7, started=12.5, **accounts):
    taken = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    return ProcessFacts(taken, pid, started, **accounts)


def with_facts(path, given):
    """Add facts to a dump's file, as the daemon would have, and return the path."""
    data = path.read_bytes()
    if data.startswith(b"JAVA"):
        path.write_bytes(data + trailer.hprof_record(given.to_text(), data))
    else:
        path.write_bytes(data.rstrip()[:-1] + trailer.snapshot_ending(given.to_text()))
    return path


def facts_of(path):
    return ProcessFacts.from_text(trailer.text_in(memoryview(path.read_bytes())))
