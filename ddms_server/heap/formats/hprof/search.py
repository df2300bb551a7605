"""Finding a few objects of an HPROF dump without building its graph.

Each search is one pass over the heap, and takes memory only for what it finds.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import scan, tags
from ddms_server.heap.formats.hprof.offsets import (
    BODY_AT,
    BODY_SIZE_AT,
    ELEMENT_TYPE_AT,
    ELEMENTS_AT,
    INSTANCE_CLASS_AT,
)
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.hprof.scan import id_at, index_in, record_end
from ddms_server.heap.kernels.jit import NumberList, kernel


def objects_with_ids(records: Records, ids: Iterable[int]) -> Array:
    """The offsets of their records, in the file's order. An id that names nothing is left out."""
    return _search(records, ids, by_class=False)


def instances_of(records: Records, class_ids: Iterable[int]) -> Array:
    """The offsets of the instances of exactly these classes."""
    return _search(records, class_ids, by_class=True)


def instances_with(records: Records, class_id: int, offset: int, values: Array) -> Array:
    """Return the offsets of a class's instances that have one of the values in a field.

    The field is at `offset`, and has the size of an id.
    """
    table = scan.id_table(values)
    return _found_by(_find_by_field, records, class_id, offset, table)


def short_arrays(records: Records, most_bytes: int) -> Array:
    """Return the ids of the primitive arrays whose elements take no more than this."""
    return _found_by(_find_short_arrays, records, most_bytes)


def are_texts_blank(records: Records) -> bool:
    """Return whether there are arrays of bytes or characters, and all have only zeros."""
    return _are_texts_blank(records.data, records.segments, records.width)


def classes_of(records: Records, instances: Array) -> Array:
    """The class id of each instance."""
    return records.numbers(instances + INSTANCE_CLASS_AT[records.width], records.width)


def field_values(records: Records, instances: Array, offset: Array | int, size: int) -> Array:
    """A field of 4 or 8 bytes in each instance; 0 where the record is too short to have it."""
    fields = instances + BODY_AT[records.width] + offset
    is_there = records.numbers(instances + BODY_SIZE_AT[records.width], 4) >= offset + size
    values = np.zeros(len(instances), np.int64)
    values[is_there] = records.numbers(fields[is_there], size)
    return values


def heap_name_ids(records: Records) -> list[int]:
    """The strings that name Android's heaps."""
    if not records.tags[tags.HEAP_INFO]:
        return []
    return list(set(_found_by(_find_heap_names, records).tolist()))


def _search(records: Records, ids: Iterable[int], *, by_class: bool) -> Array:
    wanted = np.array(list(set(ids) - {0}), np.int64)
    if not len(wanted):
        return wanted
    return _found_by(_find, records, scan.id_table(wanted), by_class)


def _found_by(search: Callable[..., None], records: Records, *criteria: Array | int) -> Array:
    """Return the numbers that one of the kernels below finds."""
    found = NumberList()
    search(records.data, records.segments, records.width, *criteria, found)
    return found.array()


@kernel
def _find(
    data: Array, segments: Array, width: int, wanted: Array, by_class: bool, found: NumberList
) -> None:
    id_offset = INSTANCE_CLASS_AT[width] if by_class else 1
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            has_id = data[at] == tags.INSTANCE if by_class else scan.is_object(data[at])
            if has_id and index_in(wanted, id_at(data, at + id_offset, width)) >= 0:
                found.append(at)
            at = record_end(data, at, end, width)


@kernel
def _find_by_field(
    data: Array, segments: Array, width: int,
    class_id: int, offset: int, wanted: Array, found: NumberList,
) -> None:  # fmt: skip
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            field, after = at + BODY_AT[width] + offset, record_end(data, at, end, width)
            if (
                data[at] == tags.INSTANCE
                and field + width <= after
                and id_at(data, at + INSTANCE_CLASS_AT[width], width) == class_id
                and index_in(wanted, id_at(data, field, width)) >= 0
            ):
                found.append(at)
            at = after


@kernel
def _find_short_arrays(
    data: Array, segments: Array, width: int, most_bytes: int, found: NumberList
) -> None:
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            after = record_end(data, at, end, width)
            if data[at] == tags.PRIMITIVE_ARRAY and after - at - ELEMENTS_AT[width] <= most_bytes:
                found.append(id_at(data, at + 1, width))
            at = after


@kernel
def _are_texts_blank(data: Array, segments: Array, width: int) -> bool:
    has_any = False
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            after = record_end(data, at, end, width)
            is_array = data[at] == tags.PRIMITIVE_ARRAY
            if is_array and data[at + ELEMENT_TYPE_AT[width]] in (tags.BYTE, tags.CHAR):
                for element in range(at + ELEMENTS_AT[width], after):
                    if data[element]:
                        return False
                    has_any = True
            at = after
    return has_any


@kernel
def _find_heap_names(data: Array, segments: Array, width: int, found: NumberList) -> None:
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if data[at] == tags.HEAP_INFO:
                found.append(id_at(data, at + 5, width))
            at = record_end(data, at, end, width)
