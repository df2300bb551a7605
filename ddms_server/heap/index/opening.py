"""Getting a dump's index: from its kept parts, which loads no LLVM, or else by a build."""

from ddms_server.heap.index.index import PARTS, Index, Planning
from ddms_server.heap.index.indexed_dump import IndexedDump


def open_index(dump: IndexedDump, planning: Planning) -> Index:
    if index := _kept_index(dump):
        return index
    with dump.building():
        if index := _kept_index(dump):  # made while we waited
            return index
        from ddms_server.heap.index.building.whole import build_index
        from ddms_server.system import memory

        index = build_index(dump, planning)
        memory.give_back_freed()
        return index


def _kept_index(dump: IndexedDump) -> Index | None:
    parts = {name: dump.load(name) for name in PARTS}
    return Index(dump, parts) if all(parts.values()) else None
