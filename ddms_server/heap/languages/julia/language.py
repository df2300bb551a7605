"""What the analysis may ask about the heap of a Julia program."""

from typing import TYPE_CHECKING

from ddms_server.heap.holders.language import Language
from ddms_server.heap.languages.julia.names import JuliaWords
from ddms_server.heap.languages.julia.objects import JuliaColumns, JuliaObjects
from ddms_server.heap.languages.julia.roots import julia_plan

if TYPE_CHECKING:  # these load LLVM
    from ddms_server.heap.formats.v8.model import Snapshot
    from ddms_server.heap.redaction.snapshot.rules import SnapshotRules


def _snapshot_redaction(snapshot: "Snapshot") -> "SnapshotRules":
    from ddms_server.heap.languages.julia.redaction import JuliaRules

    return JuliaRules(snapshot)


JULIA = Language(
    objects=JuliaObjects,
    columns=JuliaColumns,
    plan=julia_plan,
    words=JuliaWords,
    has_lasting_ids=True,  # addresses, and no collector moves an object
    snapshot_redaction=_snapshot_redaction,
)
