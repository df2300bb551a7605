"""What Android's classes say: who should be dead, and who holds native memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ddms_server.heap.index.hprof import HprofGraph

WATCHERS = ("leakcanary.KeyedWeakReference", "com.squareup.leakcanary.KeyedWeakReference")
_OLD_FRAGMENTS = ("android.app.Fragment", "android.support.v4.app.Fragment")


def finished_objects(graph: HprofGraph) -> Iterator[tuple[int, str]]:
    for node in graph.instances_of("android.app.Activity"):
        if graph.fields(node).get("mDestroyed"):
            yield node, "a destroyed Activity"
    for name in (*_OLD_FRAGMENTS, "androidx.fragment.app.Fragment"):
        for node in graph.instances_of(name):
            if _is_destroyed_fragment(graph, node):
                yield node, "a destroyed Fragment"
    if (running := _running_services(graph)) is not None:
        for node in graph.instances_of("android.app.Service"):
            if node not in running:
                yield node, "a destroyed Service"
    for name in WATCHERS:
        for fields in map(graph.fields, graph.instances_of(name)):
            if fields.get("referent") is not None and fields.get("retainedUptimeMillis") != -1:
                yield fields["referent"], "watched by LeakCanary"


def native_sizes(graph: HprofGraph) -> Counter[int]:
    """The bytes that each object has registered with a `NativeAllocationRegistry`."""
    sizes = Counter[int]()
    for cleaner in graph.instances_of("sun.misc.Cleaner"):
        owner, size = (
            follow(graph, cleaner, "referent"),
            follow(graph, cleaner, "thunk", "this$0", "size"),
        )
        if owner is not None and size:
            sizes[owner] += int(size) & ~1  # the lowest bit is a flag
    return sizes


def bitmaps(graph: HprofGraph) -> Iterator[tuple[int, int, int]]:
    for node in graph.instances_of("android.graphics.Bitmap"):
        fields = graph.fields(node)
        yield node, fields.get("mWidth", 0), fields.get("mHeight", 0)


def follow(graph: HprofGraph, node: Any, *names: str) -> Any:
    for name in names:
        is_node = type(node) is int and 0 <= node < graph.root
        node = graph.fields(node).get(name) if is_node else None
    return node


def _is_destroyed_fragment(graph: HprofGraph, node: int) -> bool:
    fields = graph.fields(node)
    for name in ("state", "mState"):
        state = follow(graph, node, "mLifecycleRegistry", name)
        if state is not None and state == graph.static(graph.label(state), "DESTROYED"):
            return True
    # One that was never attached has no manager either, but has had no callback.
    return fields.get("mFragmentManager", 0) is None and bool(fields.get("mCalled"))


def _running_services(graph: HprofGraph) -> set[int] | None:
    thread = graph.static("android.app.ActivityThread", "sCurrentActivityThread")
    services = follow(graph, thread, "mServices")
    if services is None:
        return None
    found, pending = set[int](), [services]
    while pending:
        for node in set(graph.successors(pending.pop()).tolist()) - found:
            found.add(node)
            if graph.label(node).startswith(("java.util.", "java.lang.Object[]")):
                pending.append(node)
    return found
