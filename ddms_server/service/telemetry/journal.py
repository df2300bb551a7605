"""Each thing that happens is told here once: for the log, the timeline, histories and listeners."""

import logging
from collections import Counter
from pathlib import Path

from ddms_server.model import endings
from ddms_server.model.errors import cause_of
from ddms_server.model.targets import LONGEST_NAME, describe
from ddms_server.model.text import format_size
from ddms_server.model.values import Dump, HeapFigures, Process
from ddms_server.service.history import late_endings
from ddms_server.service.history.histories import Histories
from ddms_server.service.history.whole_memory import MemoryReading
from ddms_server.service.telemetry.events import Events
from ddms_server.timeline.layout import UNKNOWN, Event, Kind, Subject, microseconds
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion, UnknownFormat

COUNTERS = ("skipped_chunks", "skipped_packets", "turned_away", "slow_event_listeners")

log = logging.getLogger(__name__)


def open_timeline(path: Path, size: int) -> EventRegion:
    """Dumps matter more: a timeline that cannot have its file is kept in memory."""
    try:
        try:
            return EventRegion.reserve(path, size)
        except UnknownFormat as error:
            aside = path.replace(path.with_suffix(".old"))
            log.warning("cannot use %s: %s; it is kept as %s", path, error, aside.name)
            return EventRegion.reserve(path, size)
    except OSError as error:
        log.warning("the timeline will not survive a crash: %s: %s", path, cause_of(error))
        return EventRegion.in_memory(size)


class Journal:
    def __init__(self, timeline: Recorder) -> None:
        self.timeline = timeline
        self.histories = Histories()
        self.is_stopping = False
        self.dump_changes = 0  # by which a page knows that its list is out of date
        self.counters = Counter(dict.fromkeys(COUNTERS, 0))
        self.totals = Counter[tuple[str, str]]()  # by metric and label
        self.events = Events(self.counters)

    def connected(self, process: Process) -> None:
        log.info("%s is at %s", describe([process]), process.address)
        self._note(Kind.CONNECTED, process, process.address, process.vm or "")
        self.totals["connections", ""] += 1
        self.events.publish("process.added", process.to_json())

    def changed(self, process: Process) -> None:
        self.histories.rename(_subject(process), process.vm or "")
        self.events.publish("process.changed", process.to_json())

    def disconnected(self, process: Process, reason: str) -> None:
        if self.is_stopping and reason == endings.LET_GO:
            reason = endings.DAEMON_STOPPED
        log.info("%s ended: %s", describe([process]), reason)
        self._note(Kind.DISCONNECTED, process, reason)
        self.events.publish("process.removed", {**process.to_json(), "reason": reason})

    def measured(self, process: Process, figures: HeapFigures, *, counts_garbage: bool) -> None:
        subject, time = _subject(process), microseconds(figures.time)
        values = figures.max_bytes, figures.size_bytes, figures.allocated_bytes, figures.objects
        self.timeline.sample(subject, time, *values)
        known = tuple(UNKNOWN if value is None else value for value in values)
        self.histories.add(Event(Kind.SAMPLE, subject, time, known, []))
        if history := self.histories.get(process.id):
            history.counts_garbage = counts_garbage
            if figures.process_bytes and figures.parts:
                history.parts.add(time // 1000, figures.process_bytes, figures.parts)
                history.last_parts = MemoryReading.of(figures, time // 1000)
        self.totals["samples", ""] += 1
        if self.events.has_listeners:
            self.events.publish("heap", {"process_id": process.id, **figures.to_json()})

    def collected(self, process: Process, requested_at: int | None = None) -> None:
        if requested_at is None:
            self._note(Kind.COLLECTION, process, "reported by the runtime")
        else:
            self._note(Kind.COLLECTION, process, "requested", lasted=microseconds() - requested_at)
        self.events.publish("gc", {"process_id": process.id})

    def rule_fired(self, process: Process, rule: str, reason: str) -> None:
        log.info("%s fired for %s: %s", rule, describe([process]), reason)
        self._note(Kind.RULE, process, rule, reason)
        self.totals["rule_firings", rule] += 1
        self.events.publish("rule", {"process_id": process.id, "rule": rule, "reason": reason})

    def rule_failed(self, process: Process, rule: str, error: str) -> None:
        log.warning("%s could not dump %s: %s", rule, describe([process]), error)
        self._note(Kind.RULE_FAILED, process, rule, error)

    def dump_changed(self, dump: Dump) -> None:
        """It has begun, or it has ended."""
        about = f"dump {dump.id} of {dump.process[:LONGEST_NAME]}"
        size = format_size(dump.received_bytes)
        if dump.state == "receiving":
            size = "" if dump.announced_bytes is None else f": {format_size(dump.announced_bytes)}"
            log.info("%s began%s", about, size)
        elif dump.state == "complete":
            log.info("%s is complete: %s in %.2f s, at %s", about, size, dump.seconds, dump.path)
        else:
            log.warning("%s is %s, with %s kept: %s", about, dump.state, size, dump.error)
        has_ended = dump.state != "receiving"
        if has_ended:
            self.totals["dumps", dump.state] += 1
            self.totals["received_bytes", ""] += dump.received_bytes
            late_endings.learn_from(self.histories, dump)
        if dump.process_id:
            self.timeline.note(
                Kind.DUMP if has_ended else Kind.DUMP_BEGAN,
                Subject(dump.process_id, dump.pid, dump.process, dump.runtime),
                microseconds(),
                *(dump.id, dump.state, dump.error or ""),
                lasted=round((dump.seconds or 0) * 1e6),
                size=dump.received_bytes,
            )
        self._publish_dump("dump.ended" if has_ended else "dump.started", dump)

    def dump_removed(self, dump: Dump, by: str) -> None:
        """Of a dump that the archive still has, only the local file has gone."""
        is_listed = dump.archive == "stored"
        what = "the file of dump" if is_listed else "dump"
        log.info("%s %s was removed by %s", what, dump.id, by)
        self.totals["removed_dumps", by] += 1
        self._publish_dump("dump.changed" if is_listed else "dump.removed", dump)

    def dump_amended(self, dump: Dump) -> None:
        """After its end, as when it is compressed or found to be damaged."""
        self._publish_dump("dump.changed", dump)

    def dump_archived(self, dump: Dump) -> None:
        log.info("dump %s is archived as %s", dump.id, dump.archive_url)
        self.totals["archived_dumps", ""] += 1
        self._publish_dump("dump.changed", dump)

    def dumps_refreshed(self) -> None:
        """Any number of the archive's have come or gone."""
        self.dump_changes += 1

    def clear(self) -> None:
        self.timeline.clear()
        self.histories.clear(microseconds() // 1000)

    def _publish_dump(self, event: str, dump: Dump) -> None:
        self.dump_changes += 1
        self.events.publish(event, dump.to_json())

    def _note(self, kind: Kind, process: Process, *texts: str, lasted: int = 0) -> None:
        subject, time = _subject(process), microseconds()
        self.timeline.note(kind, subject, time, *texts, lasted=lasted)
        self.histories.add(Event(kind, subject, time, (lasted, 0, 0, 0), list(texts)))


def _subject(process: Process) -> Subject:
    return Subject(process.id, process.pid, process.name, process.runtime)
