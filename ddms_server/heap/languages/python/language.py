"""What the analysis may ask about the heap of a Python program."""

from typing import TYPE_CHECKING

import numpy as np

from ddms_server.heap.holders.language import Language
from ddms_server.heap.languages.python import weak_containers
from ddms_server.heap.languages.python.bounds import fill_of
from ddms_server.heap.languages.python.columns import PythonColumns
from ddms_server.heap.languages.python.lines.reader import PythonCodeReader
from ddms_server.heap.languages.python.mechanisms import MECHANISMS
from ddms_server.heap.languages.python.memory_habits import HABITS
from ddms_server.heap.languages.python.names import PythonWords
from ddms_server.heap.languages.python.objects import PythonObjects
from ddms_server.heap.languages.python.places import PythonPlaces
from ddms_server.heap.languages.python.roots import python_plan
from ddms_server.heap.objects.hprof import capacity
from ddms_server.heap.objects.interface import UnusedBytes

if TYPE_CHECKING:  # these load LLVM
    from ddms_server.heap.redaction.hprof.plan import HprofRules

LEAST_FILL = 1 / 20  # so low, since the agent pads each array with nulls to the object's size

_RESIZABLE = ("builtins.list[]", "builtins.dict[]", "builtins.set[]", "collections.deque[]")


def _unused_capacity(objects: PythonObjects) -> dict[str, UnusedBytes]:
    kinds = [kind for name in _RESIZABLE for kind in objects.classes.named(name)]
    arrays = capacity.held_collections(objects, kinds)  # each is its own array
    sizes = objects.graph.sizes[arrays]
    is_empty = capacity.used_slots(objects.graph, arrays) == 0
    rows, spare_bytes = capacity.oversized(objects, arrays, sizes, least_fill=LEAST_FILL)
    return {
        "empty": UnusedBytes(arrays[is_empty], sizes[is_empty]),
        "oversized": UnusedBytes(arrays[rows], spare_bytes),
    }


def _spare_room(objects: PythonObjects) -> UnusedBytes:
    """Return the empty slots, but for those of weak containers, whose bytes do not count at all."""
    nodes, sizes = capacity.empty_slots(objects)
    counts = ~np.isin(nodes, weak_containers.followers(objects))
    return UnusedBytes(nodes[counts], sizes[counts])


def _hprof_redaction() -> "HprofRules":
    from ddms_server.heap.languages.python.redaction.rules import RULES

    return RULES


PYTHON = Language(
    objects=PythonObjects,
    columns=PythonColumns,
    plan=python_plan,
    words=PythonWords,
    mechanisms=MECHANISMS,
    fill_of=fill_of,
    unused_capacity=_unused_capacity,
    spare_room=_spare_room,
    bookkeeping=weak_containers.followers,
    hides_data_arrays=True,
    memory_habits=HABITS,
    age=lambda objects: objects.time_ms,
    has_lasting_ids=True,  # addresses, and no collector moves an object
    hprof_redaction=_hprof_redaction,
    code_reader=PythonCodeReader,
    places=PythonPlaces,
)
