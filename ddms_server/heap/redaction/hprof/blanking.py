"""Which values a redacted HPROF dump keeps: references, flags, and the few that sizes need."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import scan
from ddms_server.heap.formats.hprof.classes import Class, Classes
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.layout import USUAL_ALIGNMENT
from ddms_server.heap.formats.hprof.offsets import BODY_AT, ELEMENT_TYPE_AT, LENGTH_AT, MEMBERS_AT
from ddms_server.heap.formats.hprof.tags import (
    BOOLEAN,
    BYTE,
    CHAR,
    INSTANCE,
    LONGEST_ROUNDED,
    OBJECT_ARRAY,
    REFERENCE,
    VALUE_SIZES,
)
from ddms_server.heap.kernels.jit import kernel, u2, u4, u8

# What becomes of one byte of an instance. `MINUS_ONE` marks the last byte of a long that stays only
# if it is -1, and `REDIRECT` the last byte of a reference.
ZERO, KEEP, FLAG, MINUS_ONE, REDIRECT = range(5)
_TARGET, _OWN_ID, _HOME_OF = range(3)  # the columns of `Blanking.redirections`


class KeptValues(NamedTuple):
    """Where a language departs from the rule that only references and flags stay.

    `statics` has, by class, the names of those that stay. `fields` has a rule for each byte, by
    declaring class, name and type. `hash_tables` matches the arrays whose slots follow hashes.
    """

    statics: Mapping[str, Collection[str]]
    fields: Mapping[tuple[str, str, int], bytes] = {}
    hash_tables: re.Pattern[str] = re.compile("(?!)")  # which matches nothing


class Blanking(NamedTuple):
    """An instance of kind k has a rule for each byte, `rules[starts[k]:starts[k + 1]]`.

    Bytes beyond those are blanked. `spared` has the offsets in the file of the statics that stay.
    `is_hash_table` is by kind. `redirections` has a row for each id of the `id_table` `redirected`:
    what a reference to it becomes, its own new id, and the stand-in whose home it is, or 0.
    """

    starts: Array
    rules: Array
    spared: Array
    is_hash_table: Array
    array_header: int
    redirected: Array = np.zeros((0, 2), np.int64)
    redirections: Array = np.zeros((0, 3), np.int64)

    @staticmethod
    def unused() -> "Blanking":
        """Return an empty one, so that one compiled loop serves with and without redaction."""
        offsets = np.zeros(0, np.int64)
        return Blanking(offsets, np.zeros(0, np.uint8), offsets, np.zeros(0, bool), 0)


def blanking_for(dump: HprofDump, kept: KeptValues) -> Blanking:
    classes, counts = dump.classes, dump.records.objects_by_kind
    rules = [_rules(classes, each, kept) if counts[k] else b"" for k, each in enumerate(classes)]
    spared = [
        offset
        for each in classes
        if (names := kept.statics.get(each.name))
        for name, offset in zip(classes.static_names(each), each.static_offsets, strict=True)
        if name in names
    ]
    return Blanking(
        np.cumsum([0, *map(len, rules)], dtype=np.int64),
        np.frombuffer(bytearray().join(rules), np.uint8),
        np.array(spared, np.int64),
        is_hash_table=np.array([bool(kept.hash_tables.fullmatch(each.name)) for each in classes]),
        array_header=dump.layout.array_header,
    )


def _rules(classes: Classes, each: Class, kept: KeptValues) -> bytes:
    """Return the rule for each byte of an instance."""
    reference = [KEEP] * (classes.value_size(REFERENCE) - 1) + [REDIRECT]
    by_type = {REFERENCE: reference, BOOLEAN: [FLAG]}
    return b"".join(
        kept.fields.get((declarer.name, name, code))
        or bytes(by_type.get(code) or [ZERO] * classes.value_size(code))
        for declarer, name, code, _ in classes.layout(each)
    )


@kernel
def blank_instance(
    data: Array, at: int, size: int, width: int, blanking: Blanking, first_rule: int,
    out: Array, to: int,
) -> None:  # fmt: skip
    """Write what stays of the `size` bytes of values at `at`."""
    for offset in range(size):
        rule, value = blanking.rules[first_rule + offset], data[at + offset]
        if rule == KEEP:
            out[to + offset] = value
        elif rule == REDIRECT:
            out[to + offset] = value
            redirect(out, to + offset + 1 - width, width, blanking, 0)
        elif rule == MINUS_ONE and u8(data, at + offset - 7) == -1:
            for byte in range(8):
                out[to + offset - byte] = 0xFF
        else:
            out[to + offset] = rule == FLAG and value != 0


@kernel
def blank_class(
    out: Array, start: int, width: int, source: int, blanking: Blanking, home_of: int
) -> None:
    """Blank, in place, the copy at `start` of the class record that is at `source` in the file."""
    at = start + MEMBERS_AT[width]
    for reserved in range(at - 4 - 2 * width, at - 4):
        out[reserved] = 0
    for name_size in (2, width):  # constants, then statics
        count, at = u2(out, at), at + 2
        for _ in range(count):
            code, at = out[at + name_size], at + name_size + 1
            size = width if code == REFERENCE else VALUE_SIZES[code]
            if code == BOOLEAN:
                out[at] = out[at] != 0
            elif code == REFERENCE:
                redirect(out, at, width, blanking, home_of)
            elif source + at - start not in blanking.spared:
                for byte in range(size):
                    out[at + byte] = 0
            at += size


@kernel
def blank_elements(
    out: Array, start: int, end: int, width: int, blanking: Blanking, kind: int, home_of: int
) -> int:
    """Redirect some elements of an array in place, and return where they now end.

    A hash table's lose their gaps, since a slot's number is part of its key's hash.
    """
    to = start
    for at in range(start, end, width):
        own = scan.id_at(out, at, width)
        if own:
            _put_id(out, to, width, own)
            redirect(out, to, width, blanking, home_of)
        if own or not blanking.is_hash_table[kind]:
            to += width
    return to


@kernel
def redirect(out: Array, at: int, width: int, blanking: Blanking, home_of: int) -> None:
    """Lead the reference at `at` to its stand-in, unless its holder is the home of that one."""
    row = scan.index_in(blanking.redirected, scan.id_at(out, at, width))
    if row >= 0 and blanking.redirections[row, _TARGET] != home_of:
        _put_id(out, at, width, blanking.redirections[row, _TARGET])


@kernel
def renumber(out: Array, at: int, width: int, blanking: Blanking) -> int:
    """Give the object whose id is at `at` its new one. Returns whose home it is, or 0."""
    row = scan.index_in(blanking.redirected, scan.id_at(out, at, width))
    if row < 0:
        return 0
    _put_id(out, at, width, blanking.redirections[row, _OWN_ID])
    return blanking.redirections[row, _HOME_OF]  # type: ignore[no-any-return]


@kernel
def blanked_length(data: Array, at: int, width: int, array_header: int) -> int:
    """Return the length to write for a primitive array.

    One that may be a short text gets the least that has its size, to hide a password's length.
    """
    code, length = data[at + ELEMENT_TYPE_AT[width]], u4(data, at + LENGTH_AT[width])
    if length > LONGEST_ROUNDED or code not in (BYTE, CHAR):
        return length  # type: ignore[no-any-return]
    size = array_header + length * VALUE_SIZES[code]
    next_smaller = (size - 1) // USUAL_ALIGNMENT * USUAL_ALIGNMENT
    return max((next_smaller - array_header) // VALUE_SIZES[code] + 1, 0)


@kernel
def count_references(
    data: Array, segments: Array, width: int, kind_table: Array,
    starts: Array, rules: Array, wanted: Array, counts: Array,
) -> None:  # fmt: skip
    """Count the fields and elements that refer to each object of the `id_table`."""
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            body, after = at + BODY_AT[width], scan.record_end(data, at, end, width)
            if data[at] == OBJECT_ARRAY:
                for element in range(body, after, width):
                    _count(wanted, scan.id_at(data, element, width), counts)
            elif data[at] == INSTANCE:
                kind = scan.kind_and_length(data, at, width, kind_table)[0]
                for offset in range(min(after - body, starts[kind + 1] - starts[kind])):
                    if rules[starts[kind] + offset] == REDIRECT:
                        _count(wanted, scan.id_at(data, body + offset + 1 - width, width), counts)
            at = after


@kernel
def _count(wanted: Array, own: int, counts: Array) -> None:
    index = scan.index_in(wanted, own)
    if index >= 0:
        counts[index] += 1


@kernel
def _put_id(out: Array, at: int, width: int, own: int) -> None:
    for byte in range(width):
        out[at + width - 1 - byte] = (own >> (8 * byte)) & 0xFF
