"""An HPROF file's outer records, and the one pass that counts what is in its heap."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import outer, scan, tags
from ddms_server.heap.grouping import first_indexes, last_indexes
from ddms_server.model.errors import BadDump, InvalidRequest
from protocol.hprof import FILE_HEADER, RECORD_HEADER_SIZE, Framing

MAX_NAME_BYTES = 1 << 16

_FAULTS = {
    scan.BAD_TAG: "unknown heap tag {tag:#04x}",
    scan.BAD_TYPE: "unknown value type in a record of tag {tag:#04x}",
    scan.TOO_LONG: "a record of tag {tag:#04x} that overruns its segment",
}
_SURROGATE_PAIR = re.compile(rb"\xed[\xa0-\xaf][\x80-\xbf]\xed[\xb0-\xbf][\x80-\xbf]")


class Records:
    """One dump of a file; `which` counts from 1. Raises `BadDump`.

    `segments` has the start and end of each run of heap records, and leaves out empty ones.
    `class_ids` and `class_name_ids` are by kind, from `FIRST_CLASS` on.
    `counts` has the number of objects by heap and kind. Only `array_kinds` have any elements: by
    heap, `lengths` has how many, and `remainders` counts their arrays by length modulo 8.
    `start` is the offset of the first record, after our marker of a partial dump if there is one.
    `damage` has a sentence for each sign that records were lost, and `notes` for lesser doubts.
    """

    def __init__(self, data: Array, which: int) -> None:
        self.data = data
        self._read_header()
        heap_records, loads, self.dumps_in_file, self.has_end, conditions = outer.survey(
            data, self.width, which
        )
        self.damage = self._skipped("Damaged records", *conditions[outer.DAMAGED])
        self.notes = self._skipped(
            "Records of an unknown kind, left unread", *conditions[outer.UNKNOWN]
        )
        if not self.dumps_in_file:
            if self.damage:
                raise BadDump(f"the dump is corrupt: it has no heap record. {self.damage[0]}")
            raise BadDump(
                f"the dump is incomplete: it ends at byte {len(data)}, before any heap record"
            )
        if not 1 <= which <= self.dumps_in_file:
            raise InvalidRequest(f"there is no dump {which}: the file holds {self.dumps_in_file}")

        marker, self.start = partial_marker(self.width), outer.FIRST_RECORD
        if data[self.start : self.start + len(marker)].tobytes() == marker:
            self.start += len(marker)
            self.damage.append("This file was exported from a partial dump.")

        class_ids = self.numbers(loads + RECORD_HEADER_SIZE + 4, self.width)
        name_ids = self.numbers(loads + RECORD_HEADER_SIZE + 8 + self.width, self.width)
        # A class that is loaded twice has the place of its first record, and the name of its last.
        firsts, lasts = first_indexes(class_ids), last_indexes(class_ids)
        in_order = firsts.argsort(kind="stable")
        self.class_ids, self.class_name_ids = class_ids[firsts[in_order]], name_ids[lasts[in_order]]
        self.segments = self._bodies(heap_records)
        self._count()
        for other in (which - 1, which + 1):
            if 1 <= other <= self.dumps_in_file:
                self._check_is_separate(other)

    @property
    def kind_table(self) -> Array:
        """A new `scan.id_table` of the classes. It is large, and quicker to make than any pass."""
        return scan.id_table(self.class_ids)

    @cached_property
    def objects_by_kind(self) -> Array:
        return np.asarray(self.counts.sum(axis=0))

    def numbers(self, offsets: Array, size: int) -> Array:
        """Return the big-endian number at each offset, with ids of 8 bytes read as signed."""
        dtype, count = ">i8" if size == 8 else f">u{size}", len(self.data) - size + 1
        at_each_byte: Array = np.ndarray(count, dtype, self.data, strides=(1,))
        return np.asarray(at_each_byte[offsets], np.int64)

    def strings(self, string_ids: Iterable[int]) -> dict[int, bytes]:
        """Return the text of those ids that have a string record, at the cost of a pass."""
        wanted, view = list(set(string_ids)), self.data.data
        spans = zip(wanted, *self._string_spans(np.array(wanted, np.int64)), strict=True)
        return {string_id: bytes(view[start:end]) for string_id, start, end in spans if start}

    def names(self, string_ids: Array) -> tuple[list[str], Array]:
        """Return a name for each of these distinct ids, and a mask of those that have no record."""
        view, (starts, ends) = self.data.data, self._string_spans(string_ids)
        names = [
            decode_name(view[start:end].tobytes()) if start else unnamed(string_id)
            for string_id, start, end in zip(string_ids.data, starts.data, ends.data, strict=True)
        ]
        return names, starts == 0

    def _string_spans(self, string_ids: Array) -> tuple[Array, Array]:
        """Return where each text begins and ends; 0 for one that has no record."""
        spans = np.zeros((len(string_ids), 2), np.int64)
        outer.find_strings(self.data, self.width, scan.id_table(string_ids), spans)
        starts, ends = spans.T
        return starts, np.minimum(ends, starts + MAX_NAME_BYTES)

    def _read_header(self) -> None:
        head, framing = bytes(self.data[: outer.FIRST_RECORD]), Framing()
        framing.feed(head)
        if not framing.is_hprof:
            raise BadDump(f"this is not an HPROF heap dump: it begins with {head[:20]!r}")
        if len(head) < outer.FIRST_RECORD:
            raise BadDump(
                f"the dump is incomplete: it ends at byte {len(head)}, inside the HPROF header"
            )
        header = FILE_HEADER.parse(head)
        self.width: int = header.id_size
        self.is_android = b"1.0.3" in header.magic
        if self.width not in (4, 8):
            raise BadDump(f"the id size at byte 19 is {self.width}, not 4 or 8")

    def _skipped(self, what: str, count: int, first: int) -> list[str]:
        if not count:
            return []
        return [f"{what}: {count:,}, the first with tag {self.data[first]:#04x} at byte {first}."]

    def _bodies(self, heap_records: Array) -> Array:
        starts = heap_records + RECORD_HEADER_SIZE
        ends = starts + self.numbers(heap_records + outer.LENGTH_AT, 4)
        return np.stack([starts, ends], axis=1)

    def _new_totals(self) -> tuple[Array, Array, Array]:
        kinds = tags.FIRST_CLASS + len(self.class_ids)
        return (
            np.zeros((len(scan.HEAPS), kinds, 8), np.int64),
            np.zeros((len(scan.HEAPS), kinds), np.int64),
            np.zeros(256, np.int64),
        )

    def _count(self) -> None:
        self.is_cut_inside = bool((self.segments[-1:, 1] > len(self.data)).any())
        self.segments = self.segments.clip(max=len(self.data))
        counts, lengths, self.tags = totals = self._new_totals()
        self.class_offsets, self.root_offsets, self.looks_narrow, fault, at, previous = scan.tally(
            self.data, self.segments, self.width, self.kind_table, *totals
        )
        if not self.tags[tags.HEAP_INFO]:  # as only Android has more than one heap
            counts, lengths = counts[:1], lengths[:1]
        self.counts, self.array_kinds = counts.sum(axis=2), np.flatnonzero(lengths.any(axis=0))
        self.lengths, self.remainders = lengths[:, self.array_kinds], counts[:, self.array_kinds]
        if fault == scan.TOO_LONG and self.is_cut_inside and at >= self.segments[-1, 0]:
            self.segments[-1, 1] = at
        elif fault:
            what = _FAULTS[fault].format(tag=self.data[at])
            after = ""
            if previous >= 0:
                after = f", after tag {self.data[previous]:#04x} at byte {previous}"
            raise BadDump(f"the dump is corrupt: {what} at byte {at}{after}")

    def _check_is_separate(self, other: int) -> None:
        """A tag that has turned into an end splits a dump, but only real dumps share classes."""
        heap_records, _, _, has_end, _ = outer.survey(self.data, self.width, other)
        if not (has_end and self.has_end and len(heap_records)):
            return
        segments = self._bodies(heap_records)
        class_offsets = scan.tally(
            self.data, segments, self.width, self.kind_table, *self._new_totals()
        )[0]
        ours, theirs = (
            set(self.numbers(offsets + 1, self.width).tolist())
            for offsets in (self.class_offsets, class_offsets)
        )
        if (ours or theirs) and ours.isdisjoint(theirs):
            self.damage.append(
                f"Dump {other} of the file, at byte {heap_records[0]}, seems to be a part of this "
                "one that a damaged record has split off."
            )


def top_level_record(tag: int, body: bytes) -> bytes:
    return bytes([tag]) + bytes(4) + len(body).to_bytes(4) + body


def partial_marker(width: int) -> bytes:
    """The first record of an export of a partial dump: a string, which other tools pass over.

    Its id is odd and large, so it is neither an address nor a serial number of another string.
    """
    return top_level_record(outer.STRING, b"DDMS" * (width // 4) + b"ddms: this dump is partial")


def unnamed(string_id: int) -> str:
    """Return what stands for a name whose record is lost."""
    return f"<unnamed {string_id:#x}>"


def decode_name(raw: bytes) -> str:
    """Read Java's modified UTF-8, and standard UTF-8 too. It never fails.

    The two cannot be confused: the forms that Java gives NUL and characters beyond U+FFFF are not
    valid in the standard.
    """
    if not raw.isascii():
        raw = _SURROGATE_PAIR.sub(_as_one_character, raw.replace(b"\xc0\x80", b"\0"))
    return raw.decode("utf-8", "replace")


def _as_one_character(pair: re.Match[bytes]) -> bytes:
    halves = pair[0].decode(errors="surrogatepass")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16").encode()
