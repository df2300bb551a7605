"""A daemon's requests to begin and to end a watch. Its connection's end is the watch's too."""

from __future__ import annotations

from ..link import wire
from ..link.session import AgentError
from .watch import Holder, Seen, Watch


class WatchRequests:
    def __init__(self) -> None:
        self._watch: Watch | None = None

    def on_begin(self, data: bytes) -> bytes:
        fields = wire.Fields(data)
        seconds = fields.u4() / 1000
        self._watch = Watch(fields.counted(lambda: _holder_in(fields)), seconds)
        return wire.chunk(b"DSWB", b"")

    def on_end(self, _: bytes) -> bytes:
        watch, self._watch = self._watch, None
        if not watch:
            raise AgentError("nothing is being watched")
        return wire.chunk(b"DSWE", wire.counted(list(map(_encoded, watch.results()))))

    def close(self) -> None:
        if self._watch:
            self._watch.end()


def _holder_in(fields: wire.Fields) -> Holder:
    return Holder(
        containers=fields.counted(fields.u8),
        way=fields.counted(fields.u8),
        lines=fields.counted(lambda: (fields.text(), fields.text(), fields.u4(), fields.text())),
    )


def _encoded(seen: Seen) -> bytes:
    lines = []
    for kind, times, stack in seen.lines:
        places = [wire.text(file) + wire.u4(line) + wire.text(name) for file, line, name in stack]
        lines.append(wire.text(kind) + wire.u4(times) + wire.counted(places))
    notes = list(map(wire.text, seen.notes))
    extent = bytes([seen.is_whole]) + wire.u4(round(seen.seconds * 1000))
    return wire.counted(lines) + extent + wire.counted(notes)
