"""What the analysis may ask about the heap of a JavaScript program."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.language import Language
from ddms_server.heap.holders.leads import CodeReader
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.languages.javascript import collections, dom, v8_ids
from ddms_server.heap.languages.javascript.ark import ArkObjects
from ddms_server.heap.languages.javascript.bounds import fill_of
from ddms_server.heap.languages.javascript.columns import JavaScriptColumns
from ddms_server.heap.languages.javascript.compiled_code import compiled_code
from ddms_server.heap.languages.javascript.mechanisms import MECHANISMS
from ddms_server.heap.languages.javascript.memory_habits import HABITS
from ddms_server.heap.languages.javascript.names import JavaScriptWords
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.languages.javascript.places import JavaScriptPlaces
from ddms_server.heap.languages.javascript.roots import javascript_plan
from ddms_server.heap.languages.javascript.source_maps.objects import MappedObjects

if TYPE_CHECKING:  # these load LLVM
    from ddms_server.heap.formats.v8.model import Snapshot
    from ddms_server.heap.redaction.snapshot.rules import SnapshotRules


def _graphs_named_alike(heaps: list[JavaScriptObjects]) -> list[Graph]:
    from ddms_server.heap.languages.javascript.shapes import graphs_named_alike  # and LLVM

    return graphs_named_alike(heaps)


def _code_reader(owners: Owners, files: CodeFiles) -> CodeReader:
    from ddms_server.heap.languages.javascript.lines.reader import ScriptReader  # and its parser

    if isinstance(owners.objects, MappedObjects):
        return ScriptReader(owners.objects)
    return ScriptReader(MappedObjects(owners.objects.index, files))


def _snapshot_redaction(snapshot: "Snapshot") -> "SnapshotRules":
    from ddms_server.heap.languages.javascript.redaction.rules import JavaScriptRules

    return JavaScriptRules(snapshot)


# A snapshot leaves out the slots that hold small integers, so it shows no unused capacity.
JAVASCRIPT = Language(
    objects=JavaScriptObjects,
    columns=JavaScriptColumns,
    plan=javascript_plan,
    words=JavaScriptWords,
    leak_rules=lambda objects: ["detached DOM trees"] if dom.is_of_a_page(objects) else [],
    finished_parts=dom.detached_trees,
    keepsake_bytes=dom.KEEPSAKE_BYTES,
    bookkeeping=compiled_code,
    memory_habits=HABITS,
    has_lasting_ids=True,
    graphs_named_alike=_graphs_named_alike,
    snapshot_redaction=_snapshot_redaction,
)
V8 = replace(
    JAVASCRIPT,
    objects_with_code=MappedObjects,
    code_reader=_code_reader,
    places=JavaScriptPlaces,
    age=lambda objects: v8_ids.last_v8_id(objects.graph),
    share_ids=v8_ids.share_v8_ids,
    mechanisms=MECHANISMS,
    fill_of=fill_of,
    spare_room=lambda objects: collections.spare_room(objects.nodes),
)
ARK_TS = replace(JAVASCRIPT, objects=ArkObjects, graphs_named_alike=None)
