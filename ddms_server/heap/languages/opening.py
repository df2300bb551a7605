"""Opening a dump in the words of its language."""

from collections.abc import Sequence
from pathlib import Path

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.opening import open_index
from ddms_server.heap.index.routes import Plan
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.languages.registry import language_of


def code_files_of(dump: IndexedDump, roots: Sequence[Path] = ()) -> CodeFiles:
    """Return the code of a dump's program. `roots` are where the user has said that it is."""
    return CodeFiles(roots, dump.facts, source_maps=dump.source_maps)


def open_owners(dump: IndexedDump, code: CodeFiles | None = None) -> Owners:
    """Return who holds each object of a dump. Its index is built first, unless that is kept.

    The `code` may give better names. The index never depends on it.
    """
    language = language_of(dump.histogram.runtime)

    def plan(index: Index, is_reachable: Array, room: Workspace) -> Plan:
        objects = language.objects(index)
        return language.plan(Planner(objects, is_reachable, room), objects)

    index = open_index(dump, plan)
    if code and language.objects_with_code:
        return Owners(language.words(language.objects_with_code(index, code)))
    return Owners(language.words(language.objects(index)))
