"""The plan for a JVM or an Android app."""

import re
import sys
from functools import partial

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.holders import hprof_roots
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.root_names import FINALIZER_QUEUE, THREAD_LOCAL
from ddms_server.heap.index.routes import Plan, Role, Tier, field_hash
from ddms_server.heap.languages.java import (
    clojure,
    loaders,
    made_classes,
    native,
    netty,
    origins,
    other_collections,
    references,
)
from ddms_server.heap.languages.java.android import framework_leaks
from ddms_server.heap.languages.java.class_names import without_address, without_serials
from ddms_server.heap.languages.java.collections import SHAPES
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.origins import Origin

_PART_OF_COLLECTION = re.compile(
    r"(java\.util|sun\.util|com\.google\.common\.(cache|collect))\..*"
    r"\$\w*(Node|Entry|TreeBin|Index|Link|Segment|CounterCell|ValueReference)(\[\])?"
    r"|java\.lang\.ThreadLocal\$ThreadLocalMap\$Entry(\[\])?"
    rf"|({other_collections.PARTS})(\[\])?"
)
# Their arrays count as parts of them.
_WRAPPERS = (
    "java.lang.String",
    "java.lang.AbstractStringBuilder",
    "java.nio.HeapByteBuffer",
    "java.io.ByteArrayOutputStream",
    "java.math.BigInteger",
    "java.util.BitSet",
    "java.util.concurrent.atomic.AtomicReferenceArray",
)
# Android's threads whose locals are gone a moment later.
_BUSY_THREADS = ("main", "FinalizerWatchdogDaemon", "LeakCanary-Heap-Dump")


def java_plan(planner: Planner, objects: JavaObjects) -> Plan:
    """Return where the paths to holders begin, and which of them come first."""
    lasting = [each for each in loaders.lasting(objects) if planner.is_reachable[each]]
    is_made = made_classes.made_at_run_time(objects, lasting)
    made_kinds = made_classes.made_by_program(objects, is_made)
    names = _lasting_names(objects, is_made)
    wrappers = set(objects.classes.family(*_WRAPPERS, *SHAPES))
    planner.classify(partial(_role, objects, wrappers), lambda kind: without_address(names[kind]))

    clojure.start_at_vars(planner, objects)
    hprof_roots.start_at_classes(planner, objects, is_lasting=~is_made, known_as=names)
    planner.start_at(lasting, Tier.INTERNAL, "class loader", only=True)
    hprof_roots.start_at_threads(planner, objects, partial(_tier_of_local, objects))
    _start_at_thread_locals(planner, objects)
    _postpone_framework_leaks(planner, objects)
    netty.gather_chunks(planner, objects)
    weak_keys = made_classes.classes_and_loaders(objects, made_kinds, lasting)
    made_classes.charge_side_tables(planner, objects, weak_keys)

    planner.add(*references.soft(objects), Tier.SOFT, field_hash("referent"))
    planner.start_at(references.awaiting_finalizer(objects), Tier.FINALIZER, FINALIZER_QUEUE)
    return planner.finish(hprof_roots.ROOT_TIERS, native.native_sizes(objects, made_kinds))


def _lasting_names(objects: JavaObjects, is_made: Array) -> list[str]:
    """Return for each kind a name that it shares with those that stand for it in other dumps."""
    names = list(map(other_collections.lasting_name, objects.classes.names))
    for kind in np.flatnonzero(is_made).data:
        names[kind] = sys.intern(without_serials(names[kind]))  # most are then the same
    return names


def _role(objects: JavaObjects, wrappers: set[int], kind: int) -> Role:
    name = objects.classes.names[kind]
    if name in other_collections.WHOLE_OR_BRANCH:
        return Role.WRAPPER
    if branch := other_collections.BRANCHES.get(name):
        return Role.PART if branch.entry else Role.BRANCH
    if _PART_OF_COLLECTION.fullmatch(name):
        return Role.PART
    if name.endswith("[]"):
        return Role.ARRAY
    if kind == tags.CLASS_KIND:
        return Role.RECORD
    return Role.WRAPPER if kind in wrappers else Role.PLAIN


def _tier_of_local(objects: JavaObjects, thread: str, frame: StackFrame | None, node: int) -> Tier:
    if thread in _BUSY_THREADS and objects.runtime == "android":
        return Tier.PASSING
    if frame and origins.of_java_class(frame.function) != Origin.OWN:
        return Tier.LIBRARY_LOCAL
    is_own = origins.of_java_class(objects.class_name(node)) == Origin.OWN
    return Tier.OWN_LOCAL_OBJECT if is_own else Tier.OWN_LOCAL


def _start_at_thread_locals(planner: Planner, objects: JavaObjects) -> None:
    """Begin paths at the values of each `ThreadLocal`, under the name of the field that has it."""
    by_key: dict[Ref | None, list[int]] = {}
    for _, key, value in references.thread_locals(objects):
        by_key.setdefault(key, []).append(value)
    by_name: dict[str, list[int]] = {}
    for key, values in by_key.items():
        by_name.setdefault(references.name_of_thread_local(objects, key), []).extend(values)
    for name, values in sorted(by_name.items()):
        planner.start_at(values, Tier.THREAD_LOCAL, THREAD_LOCAL + name)


def _postpone_framework_leaks(planner: Planner, objects: JavaObjects) -> None:
    """Follow Android's own leaks late, so a path takes one only if the app is not at fault too."""
    graph = objects.graph
    for holders, field, is_leak in framework_leaks.references_in(objects):
        tier = Tier.KNOWN_LEAK if is_leak else Tier.PASSING
        if field is None:
            planner.start_at(holders, tier, "JNI global", only=True)
        else:
            sources, edges = graph.edges_from(holders)
            is_meant = graph.field_hashes[edges] == field_hash(field)
            planner.postpone((sources[is_meant], edges[is_meant]), tier)
