"""What Android's classes say: who should be dead, and who holds native memory."""

from collections import Counter
from collections.abc import Iterator

from ddms_server.heap.objects.base import Ref
from ddms_server.heap.objects.hprof import HprofObjects

WATCHERS = ("leakcanary.KeyedWeakReference", "com.squareup.leakcanary.KeyedWeakReference")
_OLD_FRAGMENTS = ("android.app.Fragment", "android.support.v4.app.Fragment")


def finished_objects(objects: HprofObjects) -> Iterator[tuple[int, str]]:
    """Objects whose life is over, with the sign of it. Any that is strongly held has leaked."""
    for node in objects.instances_of("android.app.Activity"):
        if objects.field(node, "mDestroyed"):
            yield node, "a destroyed Activity"
    for name in (*_OLD_FRAGMENTS, "androidx.fragment.app.Fragment"):
        for node in objects.instances_of(name):
            if _is_destroyed_fragment(objects, node):
                yield node, "a destroyed Fragment"
    if (running := _running_services(objects)) is not None:
        for node in objects.instances_of("android.app.Service"):
            if node not in running:
                yield node, "a destroyed Service"
    for name in WATCHERS:
        for watcher in objects.instances_of(name):
            watched = objects.field(watcher, "referent")
            if type(watched) is Ref and objects.field(watcher, "retainedUptimeMillis") != -1:
                yield watched, "watched by LeakCanary"


def native_sizes(objects: HprofObjects) -> Counter[int]:
    """The bytes that each object has registered with a `NativeAllocationRegistry`."""
    sizes = Counter[int]()
    for cleaner in objects.instances_of("sun.misc.Cleaner"):
        owner = objects.field(cleaner, "referent")
        size = objects.field(cleaner, "thunk", "this$0", "size")
        if type(owner) is Ref and type(size) is int and size:
            sizes[owner] += size & ~1  # the lowest bit is a flag
    return sizes


def bitmaps(objects: HprofObjects) -> Iterator[tuple[int, int, int]]:
    """Each node with its width and height."""
    for node in objects.instances_of("android.graphics.Bitmap"):
        yield node, objects.number(node, "mWidth"), objects.number(node, "mHeight")


def _is_destroyed_fragment(objects: HprofObjects, node: Ref) -> bool:
    for name in ("state", "mState"):
        state = objects.field(node, "mLifecycleRegistry", name)
        if type(state) is Ref and state == objects.static(objects.label(state), "DESTROYED"):
            return True
    # One that was never attached has no manager either, but has had no callback.
    manager = "mFragmentManager"
    has_no_manager = objects.has_field(node, manager) and objects.field(node, manager) is None
    return has_no_manager and bool(objects.field(node, "mCalled"))


def _running_services(objects: HprofObjects) -> set[int] | None:
    thread = objects.static("android.app.ActivityThread", "sCurrentActivityThread")
    if type(services := objects.field(thread, "mServices")) is not Ref:
        return None
    found, pending = set[int](), [int(services)]
    while pending:
        for node in set(objects.graph.successors(pending.pop()).tolist()) - found:
            found.add(node)
            if objects.label(node).startswith(("java.util.", "java.lang.Object[]")):
                pending.append(node)
    return found
