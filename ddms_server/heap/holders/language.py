"""What the analysis may ask about a language. Nothing outside its folder knows more of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.bounds import Fill
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import CodeReader
from ddms_server.heap.holders.mechanisms import MechanismTable
from ddms_server.heap.holders.memory_habits import MemoryHabits
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import NO_PLACES, Places
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.words import Link, Words
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.routes import Plan
from ddms_server.heap.objects.columns import Columns
from ddms_server.heap.objects.interface import Objects, Ref, UnusedBytes
from ddms_server.model.errors import InvalidRequest

if TYPE_CHECKING:  # these load LLVM
    from ddms_server.heap.formats.v8.model import Snapshot
    from ddms_server.heap.redaction.hprof.plan import HprofRules
    from ddms_server.heap.redaction.snapshot.rules import SnapshotRules

ItsObjects = TypeVar("ItsObjects", bound=Objects)

# An object whose life is over, and the sign of it, such as "a destroyed Activity".
Finished = tuple[int, str]

_NONE = np.zeros(0, np.int64)


def _nothing(*_: object) -> tuple[()]:
    return ()


def _refuse_redaction(*_: object) -> NoReturn:
    raise InvalidRequest("no rules say which parts of this dump are data, so it cannot be redacted")


@dataclass(frozen=True, kw_only=True)
class Language(Generic[ItsObjects]):
    """What a language can do. It needs the first four; each of the others adds to some answer.

    `languages/registry.py` says which runtime has which.
    """

    # The reader of single objects, which most of the others are given; and of many, for SQL.
    objects: Callable[[Index], ItsObjects]
    columns: Callable[[ItsObjects], Columns]
    # Where paths begin, and which references are followed last; and what their steps are called.
    plan: Callable[[Planner, ItsObjects], Plan]
    words: Callable[[ItsObjects], Words]

    # The sorts of object that can be certain to have leaked in this dump.
    leak_rules: Callable[[ItsObjects], Iterable[str]] = _nothing
    # Whether such a rule is blind to some classes, since they have minified names.
    needs_mapping: Callable[[ItsObjects], bool] = lambda objects: False
    # The objects whose life is over. It is given a test for whether a node is strongly held.
    finished: Callable[[ItsObjects, Callable[[int], bool]], Iterable[Finished]] = _nothing
    # More of them, which count only if they are not held through another leak.
    finished_parts: Callable[[ItsObjects], Iterable[Finished]] = _nothing
    # A program may keep one such object on purpose, if it retains fewer bytes than this.
    keepsake_bytes: int = 0
    # The bytes that the leak at a path's end keeps alive, if it may retain fewer.
    pinned_bytes: Callable[[ItsObjects, Sequence[Link]], int] = lambda objects, path: 0
    # The name of the platform's own leak that a path leads through, if there is one.
    known_leak: Callable[[ItsObjects, Sequence[Link]], str | None] = lambda objects, path: None
    # The known ways to leak, each with its proof.
    mechanisms: MechanismTable[ItsObjects] | None = None
    # The reader of objects that answers use, if the program's code has better names than a dump.
    objects_with_code: Callable[[Index, CodeFiles], ItsObjects] | None = None
    # The reader of the program's code, which finds the lines that use a holder.
    code_reader: Callable[[Owners, CodeFiles], CodeReader] | None = None
    # The finder of single places in that code, for the questions that must be quick.
    places: Callable[[Owners, CodeFiles], Places] = lambda owners, files: NO_PLACES
    # How full an object is, if it is a cache or a queue that declares a limit.
    fill_of: Callable[[ItsObjects, Ref], Fill | None] = lambda objects, node: None

    # The collections that are `empty` and `oversized`. None if a dump does not show their fill.
    unused_capacity: Callable[[ItsObjects], dict[str, UnusedBytes]] | None = None
    # The room that arrays and pools keep for later. Less it, a size rises evenly and not in steps.
    spare_room: Callable[[ItsObjects], UnusedBytes] = lambda objects: UnusedBytes(_NONE, _NONE)
    # The nodes that the runtime makes in order to run code, or to keep track of other objects.
    # More of them is warm-up or follows from something else, and is no leak.
    bookkeeping: Callable[[ItsObjects], Array] = lambda objects: _NONE
    # The node, the width and the height of each picture.
    bitmaps: Callable[[ItsObjects], Iterable[tuple[int, int, int]]] = _nothing
    # Whether an array of plain data is only the inside of its holder, and no object to programmers.
    hides_data_arrays: bool = False

    # How a healthy process uses memory outside its objects. None if its dumps have no account.
    memory_habits: MemoryHabits | None = None

    # A number that is higher in a later dump of the process, or 0 if there is none.
    age: Callable[[ItsObjects], int] = lambda objects: 0
    # Whether an object keeps its id from dump to dump; and whether two dumps bear that out.
    has_lasting_ids: bool = False
    share_ids: Callable[[Graph, Graph], bool] = lambda one, other: True
    # The graphs of several dumps with the last one's class names, if those depend on the dump.
    graphs_named_alike: Callable[[list[ItsObjects]], list[Graph]] | None = None

    # What stays of a redacted dump. Rules load LLVM, so these import them only when called.
    hprof_redaction: Callable[[], "HprofRules"] = _refuse_redaction
    snapshot_redaction: Callable[["Snapshot"], "SnapshotRules"] = _refuse_redaction
