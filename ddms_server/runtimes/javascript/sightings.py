"""Reading a Node watcher's report, and choosing the parts of it that are a holder's."""

import re
from dataclasses import dataclass, replace
from math import inf
from pathlib import PureWindowsPath
from urllib.parse import unquote

from ddms_server.model.lines import Evidence, Line, LineKind, Place
from ddms_server.model.probes import NodeProbe
from ddms_server.model.serial import Serializable
from ddms_server.model.sightings import Sightings

FEWEST_SAMPLES = 2  # one may be of any object that happens to live, and to have the right size
MOST_ALLOCATING = 3  # stacks; a holder's objects have several parts, made in as many places

# The removals that a watch would see. It misses `list = []` and `list.length = 0`.
_SEEN_REMOVAL = re.compile(r"\.(delete|clear|pop|shift|splice|off|remove(Event)?Listener)\(")
_AMBIGUOUS = "A holder could not be watched: other collections look and grow just as it does."
_UNCOUNTED = "No calls were counted, since the program might notice that: {}."


@dataclass(frozen=True)
class Change(Serializable):
    """How often the calls with one `stack` have added and removed."""

    adds: int
    removes: int
    stack: list[Place]


@dataclass(frozen=True)
class WatchedCollection(Serializable):
    """A watched collection, which may be the holder.

    Unless it `may_have_lost` entries, nothing tried to remove one. If it `is_full`, it was let go
    before the end.
    """

    gain: int
    may_have_lost: bool
    is_full: bool
    seconds: float
    changes: list[Change]


@dataclass(frozen=True)
class Samples(Serializable):
    """The `sizes` of sampled objects that still live. Each place is where a function begins."""

    sizes: list[int]
    stack: list[Place]


@dataclass(frozen=True)
class ThreadReport(Serializable):
    """A thread's report. `holders` has the collections that were watched for each probe."""

    seconds: float
    holders: list[list[WatchedCollection]]
    samples: list[Samples]

    @property
    def is_sound(self) -> bool:
        """Whether no time or count is negative."""
        watched = [each for holder in self.holders for each in holder]
        times = [self.seconds, *(each.seconds for each in watched)]
        counts = [min(change.adds, change.removes) for each in watched for change in each.changes]
        return min(times + counts) >= 0


def sightings_of(
    probe: NodeProbe, watched: list[WatchedCollection], report: ThreadReport
) -> Sightings:
    """Return the lines that changed the holder; or if none added, those that made its objects."""
    grown = [each for each in watched if each.gain > 0]
    meant = _holders_among(grown, probe)
    siblings = probe.collection.siblings if probe.collection else 0
    is_whole = len(watched) >= siblings and not any(each.is_full for each in meant)
    adding, removing = _lines_that("adds", meant), _lines_that("removes", meant)
    if not is_whole:
        adding = [replace(line, is_capped=True) for line in adding]
        removing = [replace(line, is_capped=True) for line in removing]
    elif adding and not any(each.may_have_lost for each in meant):
        idle = filter(_would_be_seen_to_remove, probe.lines)
        removing = [replace(line, evidence="watched", count=0) for line in idle]
    seconds = min((each.seconds for each in meant), default=report.seconds)
    notes = [_AMBIGUOUS] if grown and not meant else []
    if probe.collection and probe.noticeable:
        notes.append(_UNCOUNTED.format(probe.noticeable))
    return Sightings((adding or _allocating(probe, report.samples)) + removing, seconds, notes)


def _would_be_seen_to_remove(line: Line) -> bool:
    return line.kind == "removes" and bool(_SEEN_REMOVAL.search(line.text or ""))


def _lines_that(kind: LineKind, collections: list[WatchedCollection]) -> list[Line]:
    """Return the lines that were seen to add, or those seen to remove; the commonest first."""
    lines = []
    for change in (each for collection in collections for each in collection.changes):
        count = change.adds if kind == "adds" else change.removes
        if count and change.stack:
            lines.append(_line_at(change.stack, kind, "watched", count))
    return _commonest_first(lines)


def _holders_among(grown: list[WatchedCollection], probe: NodeProbe) -> list[WatchedCollection]:
    """Return the collections that are the holder. If too many grew, the code's lines decide."""
    wanted = probe.collection.siblings if probe.collection else 0
    if len(grown) <= wanted:
        return grown
    in_code = {_spot(line) for line in probe.lines}

    def depth_of_known_line(collection: WatchedCollection) -> float:
        stacks = (change.stack for change in collection.changes)
        depths = (at for stack in stacks for at, each in enumerate(stack) if _spot(each) in in_code)
        return min(depths, default=inf)

    depths = list(map(depth_of_known_line, grown))
    nearest = [each for each, depth in zip(grown, depths, strict=True) if depth == min(depths)]
    return nearest if len(nearest) <= wanted else []


def _spot(place: Place) -> tuple[str, int]:
    """Return a place's file name and line, which are the same in a path and in a URL."""
    return PureWindowsPath(unquote(place.file)).name, place.line  # both kinds of slash


def _allocating(probe: NodeProbe, samples: list[Samples]) -> list[Line]:
    """Return the stacks most of whose surviving objects have the sizes of the holder's."""
    sizes, lines = set(probe.sizes), []
    for each in samples:
        count = sum(size in sizes for size in each.sizes)
        if each.stack and count >= max(FEWEST_SAMPLES, len(each.sizes) / 2):
            lines.append(_line_at(each.stack, "allocates", "sampled", count))
    return _commonest_first(lines)[:MOST_ALLOCATING]


def _line_at(stack: list[Place], kind: LineKind, evidence: Evidence, count: int) -> Line:
    innermost, *callers = stack
    return innermost.as_line(kind, evidence=evidence, count=count, callers=callers)


def _commonest_first(lines: list[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: -(line.count or 0))
