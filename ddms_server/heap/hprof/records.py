"""An HPROF file's outer records, and the one pass that counts what is in its heap."""

import numpy as np

from ddms_server.heap.hprof import scan
from ddms_server.heap.jit import Array
from ddms_server.model.errors import BadDump, InvalidRequest
from protocol.hprof import FILE_HEADER, RECORD_HEADER_SIZE, Framing

MAX_NAME_BYTES = 1 << 16

_FAULTS = {
    scan.BAD_TAG: "unknown heap tag {tag:#04x}",
    scan.BAD_TYPE: "unknown value type in a record of tag {tag:#04x}",
    scan.TOO_LONG: "a record of tag {tag:#04x} that overruns its segment",
}


class Records:
    """`which` counts the dumps in the file from 1. Raises `BadDump`."""

    def __init__(self, data: Array, which: int) -> None:
        self.data = data
        head, framing = bytes(data[: FILE_HEADER.sizeof()]), Framing()
        framing.feed(head)
        if not framing.is_hprof or len(head) < FILE_HEADER.sizeof():
            raise BadDump(f"this is not an HPROF heap dump: it begins with {head[:20]!r}")
        header = FILE_HEADER.parse(head)
        self.width: int = header.id_size
        self.is_android = b"1.0.3" in header.magic
        if self.width not in (4, 8):
            raise BadDump(f"the id size at byte 19 is {self.width}, not 4 or 8")

        starts, end = scan.top_level(data, len(head))
        tags, bodies = data[starts], starts + RECORD_HEADER_SIZE
        ends = np.minimum(bodies + self.numbers(starts + 5, 4), len(data))
        self._read_names(tags, bodies, ends)
        self._choose_dump(tags, bodies, ends, which, cut=end != len(data))
        self._count()

    def numbers(self, offsets: Array, size: int) -> Array:
        """The big-endian number at each offset, with ids of 8 bytes read as signed."""
        raw = self.data[offsets[:, None] + np.arange(size)]
        return raw.view(">i8" if size == 8 else ">u4").ravel().astype(np.int64)

    def string(self, string_id: int) -> str:
        index = int(self._string_ids.searchsorted(string_id))
        if index == len(self._string_ids) or self._string_ids[index] != string_id:
            return f"<unnamed {string_id:#x}>"
        start, end = self._string_spans[index]
        return bytes(self.data[start : min(end, start + MAX_NAME_BYTES)]).decode(errors="replace")

    def _read_names(self, tags: Array, bodies: Array, ends: Array) -> None:
        width = self.width
        strings = (tags == scan.STRING) & (ends - bodies >= width)
        ids = self.numbers(bodies[strings], width)
        order = ids.argsort(kind="stable")
        self._string_ids = ids[order]
        self._string_spans = np.stack([bodies[strings] + width, ends[strings]], axis=1)[order]
        loads = bodies[(tags == scan.LOAD_CLASS) & (ends - bodies >= 8 + 2 * width)]
        class_ids, name_ids = self.numbers(loads + 4, width), self.numbers(loads + 8 + width, width)
        self.class_names = dict(zip(class_ids.tolist(), name_ids.tolist(), strict=True))
        self.kind_table = scan.kind_table(np.array(list(self.class_names), np.int64))

    def _choose_dump(self, tags: Array, bodies: Array, ends: Array, which: int, cut: bool) -> None:
        closes = (tags == scan.WHOLE_HEAP) | (tags == scan.HEAP_END)
        is_heap = (tags == scan.WHOLE_HEAP) | (tags == scan.SEGMENT)
        closed_before = np.cumsum(closes) - closes
        dumps = np.unique(closed_before[is_heap])
        if not len(dumps):
            raise BadDump(f"the file ends at byte {len(self.data)}, before any heap record")
        if not 1 <= which <= len(dumps):
            raise InvalidRequest(f"there is no dump {which}: the file holds {len(dumps)}")
        chosen = is_heap & (closed_before == dumps[which - 1])
        self.dumps_in_file = len(dumps)
        self.segments = np.stack([bodies[chosen], ends[chosen]], axis=1)
        self._is_cut_inside = cut and self.segments[-1, 1] == len(self.data)
        self.is_partial = bool(self._is_cut_inside or dumps[which - 1] == closes.sum())

    def _count(self) -> None:
        kinds = scan.FIRST_CLASS + len(self.class_names)
        self.counts = np.zeros((len(scan.HEAPS), kinds, 8), np.int64)
        self.lengths = np.zeros((len(scan.HEAPS), kinds), np.int64)
        self.tags = np.zeros(256, np.int64)
        self.class_offsets, self.root_offsets, self.looks_narrow, fault, at, previous = scan.tally(
            self.data,
            self.segments,
            self.width,
            self.kind_table,
            self.counts,
            self.lengths,
            self.tags,
        )
        if fault == scan.TOO_LONG and self._is_cut_inside and at >= self.segments[-1, 0]:
            self.segments[-1, 1] = at
        elif fault:
            what = _FAULTS[fault].format(tag=self.data[at])
            after = f", after tag {self.data[previous]:#04x} at byte {previous}" * (previous >= 0)
            raise BadDump(f"the dump is corrupt: {what} at byte {at}{after}")
