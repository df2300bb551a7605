"""What is remembered of one process. Times are milliseconds since 1970."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ddms_server.model.endings import EndingKind, kind_of_ending
from ddms_server.service.history.outline import HeapSample, Outline
from ddms_server.service.history.parts_outline import PartsOutline
from ddms_server.service.history.whole_memory import MemoryReading
from ddms_server.timeline.layout import UNKNOWN, Event, Kind, Subject

MOST_IDS = 1000
MOST_MARKS = 100
RECENT_SAMPLES = 5

_WORKER = re.compile(r":worker(-\d+)?$")


class ProcessEnding(NamedTuple):
    time: int
    reason: str
    kind: EndingKind

    @classmethod
    def because(cls, reason: str, time: int) -> "ProcessEnding":
        return cls(time, reason, kind_of_ending(reason))


class Gap(NamedTuple):
    """A time in which the process lived, and the daemon did not see it."""

    start: int
    end: int
    reason: str


class Firing(NamedTuple):
    time: int
    rule: str
    reason: str


@dataclass(eq=False, kw_only=True)
class History:
    """It has one of `ids` for each time that the process was listed. `subject` has the last.

    `first`, `last` and `peak` are exact. `updated` is the time of its last event, in microseconds.
    """

    ids: list[str]
    subject: Subject
    began: int
    updated: int = 0
    address: str = ""
    vm: str = ""
    counts_garbage: bool = True  # as its runtime says; until then, the more cautious guess
    limit: int | None = None
    objects: int | None = None
    first: HeapSample | None = None
    last: HeapSample | None = None
    peak: HeapSample | None = None
    recent: list[int] = field(default_factory=list)  # what was allocated at the last few samples
    outline: Outline = field(default_factory=Outline)
    parts: PartsOutline = field(default_factory=PartsOutline)
    last_parts: MemoryReading | None = None
    gaps: list[Gap] = field(default_factory=list)
    firings: list[Firing] = field(default_factory=list)
    failures: list[Firing] = field(default_factory=list)  # each with why it gave no whole dump
    ending: ProcessEnding | None = None

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def listed_at(self) -> int:
        return self.gaps[-1].end if self.gaps else self.began

    @property
    def last_failure(self) -> Firing | None:
        """Why the rule that fired last gave no whole dump, if it gave none."""
        if self.failures and self.firings and self.failures[-1].time >= self.firings[-1].time:
            return self.failures[-1]
        return None

    @property
    def is_worker(self) -> bool:
        return bool(_WORKER.search(self.subject.name))

    @property
    def kin_name(self) -> str:
        """The same for a process that replaces it, and for a program's workers."""
        return _WORKER.sub(":worker", self.subject.name)

    @property
    def can_say_goodbye(self) -> bool:
        """A forked worker leaves by `os._exit`, and what is only looked at from outside is mute."""
        return not self.is_worker and not self.address.startswith(("pid:", "adb:", "inspect:"))

    def add(self, event: Event) -> None:
        time, self.updated = event.time // 1000, event.time
        match event.kind:
            case Kind.SAMPLE:
                self._add_sample(time, *event.figures)
            case Kind.COLLECTION:
                self.outline.add_collection(time)
            case Kind.CONNECTED:
                self.address, self.vm = [*event.texts, ""][:2]
            case Kind.DISCONNECTED:
                self.ending = ProcessEnding.because(event.texts[0], time)
            case Kind.RULE:
                rule, reason = [*event.texts, ""][:2]
                self.firings = [*self.firings, Firing(time, rule, reason)][-MOST_MARKS:]
            case Kind.RULE_FAILED:
                rule, error = [*event.texts, ""][:2]
                self.failures = [*self.failures, Firing(time, rule, error)][-MOST_MARKS:]

    def continue_as(self, new: "History") -> None:
        """The process has come back. `new` has nothing of it yet but who and where it is."""
        self._add_gap(until=new.began)
        self.ids = [self.id, *[*self.ids[1:], new.id][1 - MOST_IDS :]]
        self.subject, self.address, self.vm = new.subject, new.address, new.vm or self.vm
        self.updated, self.ending = new.updated, None

    def end_later(self, ending: ProcessEnding) -> None:
        """Replace its ending by the true one, and note that it went unseen between the two."""
        self._add_gap(until=ending.time)
        self.updated, self.ending = ending.time * 1000, ending

    def _add_gap(self, until: int) -> None:
        assert self.ending
        gap = Gap(self.ending.time, max(until, self.ending.time), self.ending.reason)
        self.gaps = [*self.gaps, gap][-MOST_MARKS:]

    def _add_sample(self, time: int, limit: int, size: int, allocated: int, objects: int) -> None:
        if allocated == UNKNOWN:
            return
        if self.last:  # the clock may have stepped back
            time = max(time, self.last.time)
        self.last = sample = HeapSample(time, size, allocated)
        self.first = self.first or sample
        if not self.peak or allocated > self.peak.allocated:
            self.peak = sample
        self.limit = None if limit == UNKNOWN else limit
        self.objects = None if objects == UNKNOWN else objects
        self.recent = [*self.recent[1 - RECENT_SAMPLES :], allocated]
        self.outline.add(sample)
