"""The compiled passes over an HPROF file's top-level records. `width` is the size of an id.

HPROF has no checksums, and a reader skips a record by its length whatever its tag. So a damaged tag
shows only in that the body, or the record's place, does not suit it. No pass keeps anything for a
record that it skips.
"""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof.scan import end_or_fault, id_at, index_in
from ddms_server.heap.kernels.jit import NumberList, kernel, u4
from ddms_server.model.errors import BadDump
from protocol.hprof import FILE_HEADER, RECORD_HEADER_SIZE

FIRST_RECORD: int = FILE_HEADER.sizeof()
LENGTH_AT = 5  # in a record's header

STRING, LOAD_CLASS, UNLOAD_CLASS, STACK_FRAME, STACK_TRACE = 0x01, 0x02, 0x03, 0x04, 0x05
ALLOCATION_SITES, SUMMARY, THREAD_START, THREAD_END = 0x06, 0x07, 0x0A, 0x0B
CPU_SAMPLES, SETTINGS, ART_CLOCK = 0x0D, 0x0E, 0xA0
WHOLE_HEAP, SEGMENT, HEAP_END = 0x0C, 0x1C, 0x2C

SOUND, UNKNOWN, DAMAGED = 0, 1, 2

_JAVA, _PRO = int.from_bytes(b"JAVA"), int.from_bytes(b" PRO")  # how a file's header begins


@kernel
def end_of(data: Array, at: int) -> int:
    """Where the record at `at` says that it ends, which may be beyond the file."""
    return at + RECORD_HEADER_SIZE + u4(data, at + LENGTH_AT)  # type: ignore[no-any-return]


@kernel
def _byte_at(data: Array, at: int) -> int:
    return int(data[at]) if 0 <= at < len(data) else -1


@kernel
def _is_lost_segment(data: Array, at: int, width: int) -> bool:
    """Whether a record that is not tagged as heap is made of heap records."""
    body, end = at + RECORD_HEADER_SIZE, end_of(data, at)
    position = body
    while body <= position < end:
        position = end_or_fault(data, position, end, width)
    if position != end or body == end:
        return False
    if data[at] != STRING or _byte_at(data, end) in (SEGMENT, HEAP_END):
        return True
    # An id and a few letters can read as a root by chance, but Java's text never has a zero byte.
    position = body + width
    while position < end and data[position]:
        position += 1
    return position < end


@kernel
def condition_of(data: Array, at: int, width: int) -> int:
    """Whether the body suits the tag, for a record that is wholly in the file and is no heap."""
    tag, body, length = data[at], at + RECORD_HEADER_SIZE, u4(data, at + LENGTH_AT)
    if _is_lost_segment(data, at, width):
        return DAMAGED
    if tag == STRING:
        fits = length >= width
    elif tag == LOAD_CLASS:
        fits = length == 8 + 2 * width
    elif tag == STACK_FRAME:
        fits = length == 8 + 4 * width
    elif tag == STACK_TRACE:
        fits = length >= 12 and length == 12 + width * u4(data, body + 8)
    elif tag == HEAP_END:
        fits = length == 0
    else:
        is_known = (
            tag == ART_CLOCK
            or (tag in (UNLOAD_CLASS, THREAD_END) and length == 4)
            or (tag == THREAD_START and length == 8 + 4 * width)
            or (tag == SUMMARY and length == 24)
            or (tag == SETTINGS and length == 6)
            or (tag == CPU_SAMPLES and length >= 8 and length == 8 + 8 * u4(data, body + 4))
            or (tag == ALLOCATION_SITES and length >= 34 and (length - 34) % 25 == 0)
        )
        return SOUND if is_known else UNKNOWN
    return SOUND if fits else DAMAGED


@kernel
def _resembles_string(data: Array, at: int, neighbour: int, width: int) -> bool:
    """Whether the neighbour is a string, and the record at `at` begins with an id like its own."""
    return (
        _byte_at(data, neighbour) == STRING
        and u4(data, at + LENGTH_AT) >= width
        and data[at + RECORD_HEADER_SIZE] == _byte_at(data, neighbour + RECORD_HEADER_SIZE)
    )


def survey(data: Array, width: int, which: int) -> tuple[Array, Array, int, bool, Array]:
    """Find one of the file's dumps, counting from 1.

    Returns the offsets of its heap records that are not empty, and of the load-class records; the
    number of dumps; whether that one ends; and for each condition, the number of records in it and
    the offset of the first. Raises `BadDump` for files that were joined, as by `cat`.
    """
    conditions = np.zeros((3, 2), np.int64)
    heap_records, loads = NumberList(), NumberList()
    dumps, has_end, stop = _survey(data, width, which, conditions, heap_records, loads)
    if stop < len(data):
        raise BadDump(
            f"a second HPROF file begins at byte {stop}; split them there, as with `head -c {stop}`"
        )
    return heap_records.array(), loads.array(), dumps, has_end, conditions


@kernel
def _begins_a_file(data: Array, at: int) -> bool:
    return u4(data, at) == _JAVA and u4(data, at + 4) == _PRO  # type: ignore[no-any-return]


@kernel
def _survey(
    data: Array, width: int, which: int,
    conditions: Array, heap_records: NumberList, loads: NumberList,
) -> tuple[int, bool, int]:  # fmt: skip
    """The last result is where this HPROF file ends, which is before the end if another follows."""
    at, previous, dumps, is_open, has_end = FIRST_RECORD, FIRST_RECORD, 0, False, False
    stop = len(data)
    while at + RECORD_HEADER_SIZE <= len(data):
        if _begins_a_file(data, at):
            stop = at
            break
        tag, end, condition = data[at], end_of(data, at), SOUND
        if tag in (SEGMENT, WHOLE_HEAP):
            if not is_open:
                dumps += 1
            if tag == WHOLE_HEAP and (is_open or _byte_at(data, end) == SEGMENT):
                condition = DAMAGED  # it is read as the segment that it was
            is_open = tag == SEGMENT or condition == DAMAGED
            if dumps == which:
                has_end = not is_open and end <= len(data)
                if end > at + RECORD_HEADER_SIZE:
                    heap_records.append(at)
        elif end <= len(data):
            condition = condition_of(data, at, width)
            if condition == UNKNOWN and (
                is_open
                or _resembles_string(data, at, previous, width)
                or _resembles_string(data, at, end, width)
            ):
                condition = DAMAGED
            elif condition == SOUND and tag == LOAD_CLASS:
                loads.append(at)
            elif condition == SOUND and tag == HEAP_END and is_open:
                is_open, has_end = False, has_end or dumps == which
        if not conditions[condition, 0]:
            conditions[condition, 1] = at
        conditions[condition, 0] += 1
        previous, at = at, end
    return dumps, has_end, stop


@kernel
def find_strings(data: Array, width: int, wanted: Array, spans: Array) -> None:
    """Fill in where the text of each id in the `id_table` begins and ends. The first one counts."""
    at = FIRST_RECORD
    while at + RECORD_HEADER_SIZE <= len(data):
        text, end = at + RECORD_HEADER_SIZE + width, end_of(data, at)
        if data[at] == STRING and text <= end <= len(data):
            index = index_in(wanted, id_at(data, text - width, width))
            if index >= 0 and not spans[index, 0]:
                spans[index, 0], spans[index, 1] = text, end
        at = end


def records_with_tag(data: Array, width: int, tag: int) -> Array:
    """Return the offsets of the records with a tag that are whole and sound."""
    found = NumberList()
    _find_records(data, width, tag, found)
    return found.array()


@kernel
def _find_records(data: Array, width: int, tag: int, found: NumberList) -> None:
    at = FIRST_RECORD
    while at + RECORD_HEADER_SIZE <= len(data):
        end = end_of(data, at)
        if data[at] == tag and end <= len(data) and condition_of(data, at, width) == SOUND:
            found.append(at)
        at = end
