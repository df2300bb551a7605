"""The class records of an HPROF dump as they stand in the file, where a name is a string's id."""

from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array, runs
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.offsets import LOADER_AT, MEMBERS_AT, SUPERCLASS_AT
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.grouping import starts_of

_COUNT_SIZE, _CONSTANT_INDEX_SIZE, _STATED_SIZE_SIZE = 2, 2, 4


class MemberRecords(NamedTuple):
    """The statics or the fields of all records. Record r's are `starts[r]` up to `starts[r + 1]`.

    `type_offsets` says where each one's type is. Its name's id comes before, and any value after.
    """

    starts: Array
    type_offsets: Array


class ClassRecords:
    """A column for each part of a record, in the file's order.

    `scan.tally` has checked that the records are whole, and their types known.
    """

    def __init__(self, records: Records) -> None:
        offsets, width = records.class_offsets, records.width
        self.ids = records.numbers(offsets + 1, width)
        self.superclass_ids = records.numbers(offsets + SUPERCLASS_AT[width], width)
        self.loader_ids = records.numbers(offsets + LOADER_AT[width], width)
        constants_at = offsets + MEMBERS_AT[width]
        stated_sizes = records.numbers(constants_at - _STATED_SIZE_SIZE, _STATED_SIZE_SIZE)
        self.stated_sizes = stated_sizes.astype(np.int32).clip(min=0)
        _, statics_at = _with_values(records, constants_at, key_size=_CONSTANT_INDEX_SIZE)
        self.statics, fields_at = _with_values(records, statics_at, key_size=width)
        self.fields = _fields(records, fields_at)


def _with_values(records: Records, lists_at: Array, key_size: int) -> tuple[MemberRecords, Array]:
    """Return the members in lists of keys, types and values, and where each list ends.

    Values vary in size, so this steps through all the lists side by side.
    """
    counts, value_sizes = records.numbers(lists_at, _COUNT_SIZE), tags.value_sizes(records.width)
    starts, ends = starts_of(counts), lists_at + _COUNT_SIZE
    type_offsets = np.zeros(starts[-1], np.int64)
    unfinished = np.arange(len(counts))
    for index in range(counts.max(initial=0)):
        unfinished = unfinished[counts[unfinished] > index]
        types_at = ends[unfinished] + key_size
        type_offsets[starts[unfinished] + index] = types_at
        ends[unfinished] = types_at + 1 + value_sizes[records.data[types_at]]
    return MemberRecords(starts, type_offsets), ends


def _fields(records: Records, lists_at: Array) -> MemberRecords:
    counts, width = records.numbers(lists_at, _COUNT_SIZE), records.width
    indexes = runs(np.zeros_like(counts), counts)
    first_types_at = np.repeat(lists_at + _COUNT_SIZE + width, counts)
    return MemberRecords(starts_of(counts), first_types_at + indexes * (width + 1))
