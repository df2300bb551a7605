"""The timeline as Chrome trace JSON, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from typing import Any

from ddms_server.timeline.layout import UNKNOWN, Event, Filter, Kind, Subject
from ddms_server.timeline.region import EventRegion

SPARE_PIDS = 1 << 30  # above every real one

_SERIES = ("max_bytes", "size_bytes", "allocated_bytes", "objects")
# The name and category of each kind, and what its texts are.
_MOMENTS: dict[Kind, tuple[str, str, tuple[str, ...]]] = {
    Kind.COLLECTION: ("collection", "gc", ("cause",)),
    Kind.CONNECTED: ("connected", "connection", ("address", "vm")),
    Kind.DISCONNECTED: ("disconnected", "connection", ("reason",)),
    Kind.DUMP_BEGAN: ("dump began", "dump", ("id",)),
    Kind.DUMP: ("dump", "dump", ("id", "state", "error")),
    Kind.RULE: ("rule fired", "rule", ("rule", "reason")),
    Kind.RULE_FAILED: ("rule failed", "rule", ("rule", "error")),
}


def trace_pieces(region: EventRegion, wanted: Filter) -> Iterator[bytes]:
    """One JSON object, in pieces of about a block's events each."""
    tracks = _Tracks()
    yield b'{"displayTimeUnit": "ms", "traceEvents": ['
    comma = ""
    for events in region.read(wanted):
        entries = [entry for event in events for entry in tracks.entries(event)]
        if entries:
            # Perfetto hangs on an escaped surrogate pair.
            yield f"{comma}\n{json.dumps(entries, ensure_ascii=False)[1:-1]}".encode()
            comma = ","
    yield f'\n], "metadata": {{"dropped_events": {region.dropped}}}}}\n'.encode()


class _Tracks:
    """Viewers tell processes apart by pid alone, and ours may share one or have none."""

    def __init__(self) -> None:
        self._pids: dict[str, int] = {}
        self._taken: set[int] = set()
        self._named: set[Subject] = set()

    def entries(self, event: Event) -> Iterator[dict[str, Any]]:
        who = event.subject
        if (pid := self._pids.get(who.id)) is None:
            is_usable = who.pid and who.pid < SPARE_PIDS and who.pid not in self._taken
            pid = who.pid if who.pid and is_usable else SPARE_PIDS + len(self._pids)
            self._pids[who.id] = pid
            self._taken.add(pid)
        where = {"pid": pid, "tid": pid, "ts": event.start}
        if who not in self._named:
            self._named.add(who)
            naming = {"name": "process_name", "cat": "__metadata", "ph": "M"}
            yield where | naming | {"args": {"name": who.name}}
        if event.kind == Kind.SAMPLE:
            known = {k: v for k, v in zip(_SERIES, event.figures, strict=True) if v != UNKNOWN}
            yield where | {"name": "heap", "cat": "heap", "ph": "C", "args": known}
            return
        name, category, keys = _MOMENTS[event.kind]
        arguments: dict[str, Any] = {k: v for k, v in zip(keys, event.texts, strict=False) if v}
        arguments |= {"process_id": who.id, "pid": who.pid, "runtime": who.runtime}
        if event.kind == Kind.DUMP:
            arguments["bytes"] = event.figures[1]
        entry = where | {"name": name, "cat": category, "args": arguments}
        if event.start == event.time:
            yield entry | {"ph": "i", "s": "p"}
        else:  # a pair, since viewers drop complete events that overlap
            span = entry | {"id2": {"local": hex(event.time)}}  # a plain id is not the process's
            yield span | {"ph": "b"}
            yield span | {"ph": "e", "ts": event.time, "args": {}}
