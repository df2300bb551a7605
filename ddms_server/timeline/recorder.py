"""Writing events. One thread does it, and keeps nothing for an event but its bytes."""

from typing import Literal

from ddms_server.timeline.layout import (
    BLOCK,
    BLOCK_SIZE,
    FIGURES,
    NAMING,
    RECORD,
    UNKNOWN,
    Kind,
    Subject,
    events_in,
    pack_texts,
)
from ddms_server.timeline.region import EventRegion

LONGEST_TEXT = 256
DAMAGED_FROM = 1 << 62  # no sequence number gets there honestly, and counting on could overflow

Mode = Literal["ring", "startup"]


class Recorder:
    """When it is full, `ring` overwrites its oldest block and `startup` drops new events."""

    def __init__(self, region: EventRegion, mode: Mode) -> None:
        self.region = region
        self._mode = mode
        sound = (block for block in region.used_blocks() if block[0] < DAMAGED_FROM)
        self._sequence, self._block = max(sound, default=(0, 0))
        self._numbers: dict[Subject, int] = {}
        self._used, self._events, self._latest = BLOCK_SIZE, 0, 0
        if self._sequence and not (mode == "startup" and region.dropped):
            self._resume()

    def sample(self, subject: Subject, time: int, *figures: int | None) -> None:
        known = [UNKNOWN if figure is None else figure for figure in figures]
        self._append(Kind.SAMPLE, subject, time, FIGURES.pack(*known))

    def note(
        self, kind: Kind, subject: Subject, time: int, *texts: str, lasted: int = 0, size: int = 0
    ) -> None:
        cut = (text[:LONGEST_TEXT] for text in texts)
        self._append(kind, subject, time, FIGURES.pack(lasted, size, 0, 0) + pack_texts(*cut))

    def clear(self) -> None:
        self._start_over_if_cut()
        region = self.region
        for _, at in region.used_blocks():
            region.memory[at : at + BLOCK_SIZE] = bytes(BLOCK_SIZE)
            region.unload(at, BLOCK_SIZE)
        region.dropped = self._block = 0
        self._used = BLOCK_SIZE

    def _start_over_if_cut(self) -> None:
        if self.region.is_cut:
            self.region.renew()
            self._block, self._used = 0, BLOCK_SIZE

    def _resume(self) -> None:
        """Add to an earlier daemon's last block if it is sound, or restarts would use them up."""
        block = self.region.memory[self._block : self._block + BLOCK_SIZE]
        _, used, events, latest = BLOCK.unpack_from(block)
        expected = bytearray()
        for kind, subject, time, figures, texts in events_in(block):
            body = FIGURES.pack(*figures) + pack_texts(*texts)
            expected += self._encode(kind, subject, time, body)
            self._numbers.setdefault(subject, len(self._numbers))
        is_sound = block[BLOCK.size : used] == expected and used == BLOCK.size + len(expected)
        if is_sound and events <= len(expected):
            self._used, self._events, self._latest = used, events, latest

    def _append(self, kind: Kind, subject: Subject, time: int, body: bytes) -> None:
        self._start_over_if_cut()
        records = self._encode(kind, subject, time, body)
        if self._used + len(records) > BLOCK_SIZE:
            if not self._open_block():
                self.region.dropped += 1
                return
            records = self._encode(kind, subject, time, body)
        self._numbers.setdefault(subject, len(self._numbers))
        at = self._block + self._used
        self.region.memory[at : at + len(records)] = records
        self._used += len(records)
        self._events += 1
        if time > self._latest:
            self._latest = time
        self._commit()

    def _encode(self, kind: Kind, subject: Subject, time: int, body: bytes) -> bytes:
        naming, number = b"", self._numbers.get(subject)
        if number is None:
            number = len(self._numbers)
            names = pack_texts(subject.id, subject.name[:LONGEST_TEXT], subject.runtime)
            naming = RECORD.pack(RECORD.size + len(names), NAMING, number, subject.pid or 0) + names
        return naming + RECORD.pack(RECORD.size + len(body), kind, number, time) + body

    def _open_block(self) -> bool:
        region = self.region
        following = self._block % (region.blocks * BLOCK_SIZE) + BLOCK_SIZE
        sequence, _, overwritten, _ = BLOCK.unpack_from(region.memory, following)
        if sequence and self._mode == "startup":
            self._used = BLOCK_SIZE  # or a small event could follow a dropped one
            return False
        region.dropped += overwritten
        region.unload(self._block, BLOCK_SIZE)
        self._sequence, self._block = self._sequence + 1, following
        self._used, self._events, self._latest = BLOCK.size, 0, 0
        self._numbers.clear()
        self._commit()
        return True

    def _commit(self) -> None:
        header = BLOCK.pack(self._sequence, self._used, self._events, self._latest)
        self.region.memory[self._block : self._block + BLOCK.size] = header
