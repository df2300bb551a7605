"""The timeline's file: a header and equal blocks, all little-endian.

A block names each process before that process's first event in it. So any block can be read by
itself, and overwriting one loses no name that another needs.
"""

import struct
from collections.abc import Container, Iterator
from datetime import datetime
from enum import IntEnum
from fnmatch import fnmatchcase
from time import time_ns
from typing import NamedTuple

MAGIC = b"DDMSTIME"
VERSION = 1
BLOCK_SIZE = 64 << 10  # also the header's, so that blocks start on a page of any size
UNKNOWN = -1

HEADER = struct.Struct("<8sIIQ")  # magic, version, blocks, events dropped
BLOCK = struct.Struct("<QIIq")  # sequence number (0 if unused), bytes used, events, latest time
RECORD = struct.Struct("<HHH2xq")  # length, kind, the process's number in this block, time
FIGURES = struct.Struct("<4q")
NAMING = 0  # the kind of record that names a process; its time field holds the pid


class Kind(IntEnum):
    SAMPLE = 1  # the body is FIGURES: limit, size, allocated bytes, objects
    COLLECTION = 2
    CONNECTED = 3  # the others have FIGURES, of which the first is a duration, and then texts
    DISCONNECTED = 4
    DUMP_BEGAN = 5
    DUMP = 6
    RULE = 7
    RULE_FAILED = 8


class Subject(NamedTuple):
    """The process that an event is about."""

    id: str
    pid: int | None
    name: str
    runtime: str


class Event(NamedTuple):
    """Times are microseconds since 1970. An event that lasted is stamped with its end."""

    kind: Kind
    subject: Subject
    time: int
    figures: tuple[int, ...]
    texts: list[str]

    @property
    def start(self) -> int:
        return self.time - max(self.figures[0], 0) if self.kind != Kind.SAMPLE else self.time


class Filter(NamedTuple):
    """Both ends count. `process` is an id, a pid, or a name with wildcards."""

    since: int = 0
    until: int = 1 << 63
    process: str | None = None

    @classmethod
    def of(
        cls,
        since: datetime | None = None,
        until: datetime | None = None,
        process: str | None = None,
    ) -> "Filter":
        ends = {"since": since, "until": until}
        return cls(**{k: microseconds(end) for k, end in ends.items() if end}, process=process)

    def admits(self, event: Event) -> bool:
        who = event.subject
        is_meant = self.process in (None, who.id, who.name, str(who.pid))
        is_meant = is_meant or fnmatchcase(who.name, self.process or "")
        return is_meant and event.time >= self.since and event.start <= self.until


def microseconds(moment: datetime | None = None) -> int:
    return round(moment.timestamp() * 1e6) if moment else time_ns() // 1000


def pack_texts(*texts: str) -> bytes:
    joined = "\0".join(texts)
    if joined.count("\0") >= len(texts):
        joined = "\0".join(text.replace("\0", "\\x00") for text in texts)
    return joined.encode(errors="replace")


def events_in(block: bytes, process_ids: Container[str] | None = None) -> Iterator[Event]:
    """As far as the block makes sense: a power cut can leave pages of different ages."""
    subjects: list[Subject] = []
    at, used = BLOCK.size, BLOCK.unpack_from(block)[1]
    try:
        while at < used:
            length, kind, number, time = RECORD.unpack_from(block, at)
            body = block[at + RECORD.size : at + length]
            if kind == NAMING:
                process_id, name, runtime = body.decode().split("\0")
                subjects.append(Subject(process_id, time or None, name, runtime))
            elif process_ids is None or subjects[number].id in process_ids:
                texts = body[FIGURES.size :].decode().split("\0")
                yield Event(Kind(kind), subjects[number], time, FIGURES.unpack_from(body), texts)
            at += length
    except (struct.error, ValueError, IndexError):
        return
