"""Where the caches and queues of Java keep their limits, and their entries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ddms_server.heap.holders.bounds import Fill, fill_of_store, own_limit
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.heap.objects.origins import Origin

_Reader = Callable[[JavaObjects, Ref], Fill | None]

_ORDERED_MAP = "java.util.LinkedHashMap"
_GUAVAS_STORES = ("table", "accessQueue", "writeQueue")
_CAPTURED = "val$"  # begins the field in which an anonymous class has a local variable


@dataclass(frozen=True)
class _Fields:
    """Reads a cache's fill from the fields named here. `limit` may be a chain, as `a.b` is.

    `store` has the collection; without it, the object is the collection itself. `entries` has the
    count, where the store cannot be listed. `load` has the total weight, where entries are weighed.
    """

    limit: str
    store: str = ""
    entries: str = ""
    load: str = ""

    def __call__(self, objects: JavaObjects, cache: Ref) -> Fill | None:
        def number(chain: str) -> int:
            return objects.number(cache, *chain.split("."))

        store = objects.field(cache, self.store) if self.store else cache
        limit = number(self.limit)
        if self.entries and type(store) is Ref:
            return Fill(number(self.entries), number(self.entries), limit, stores=[store])
        load = number(self.load) if self.load else None
        return fill_of_store(objects, store, limit=limit, load=load)


def _ring(array: str) -> _Reader:
    """Return the reader of a queue whose entries are in an array that is never replaced."""

    def read(objects: JavaObjects, queue: Ref) -> Fill | None:
        slots = objects.field(queue, array)
        if type(slots) is not Ref:
            return None
        ids = objects.elements(slots)
        entries = int((ids != 0).sum())
        return Fill(entries, entries, limit=len(ids), stores=[slots])

    return read


def _guava(objects: JavaObjects, cache: Ref) -> Fill | None:
    """Return the sum over the segments. Without a weigher, each entry weighs 1."""
    array = objects.field(cache, "segments")
    if type(array) is not Ref:
        return None
    segments = list(objects.values(array, objects.elements(array)))
    insides = [array, *(objects.field(each, name) for each in segments for name in _GUAVAS_STORES)]
    return Fill(
        entries=sum(objects.number(each, "count") for each in segments),
        load=sum(objects.number(each, "totalWeight") for each in segments),
        limit=objects.number(cache, "maxWeight"),
        stores=[each for each in insides if type(each) is Ref],
    )


def _caffeine(objects: JavaObjects, cache: Ref) -> Fill | None:
    """Return the fill of a cache. Only one that evicts by size has a `maximum`."""
    limit, load = objects.number(cache, "maximum"), objects.number(cache, "weightedSize")
    return fill_of_store(objects, objects.field(cache, "data"), limit=limit, load=load)


def _spring(objects: JavaObjects, cache: Ref) -> Fill | None:
    """Return the fill of a cache. Spring 5 has another name for its limit, and a queue of keys."""
    limit = objects.number(cache, "capacity") or objects.number(cache, "sizeLimit")
    fill = fill_of_store(objects, objects.field(cache, "cache"), limit=limit)
    keys = objects.field(cache, "queue")
    return fill._replace(stores=[*fill.stores, keys]) if fill and type(keys) is Ref else fill


_ANDROID_CACHE = _Fields("maxSize", store="map", load="size")
_COMMONS_MAP = _Fields("maxSize", store="data", entries="size")
_READERS: dict[str, _Reader] = {
    "java.util.concurrent.ArrayBlockingQueue": _ring("items"),
    "java.util.concurrent.LinkedBlockingQueue": _Fields("capacity"),
    "java.util.concurrent.LinkedBlockingDeque": _Fields("capacity"),
    "android.util.LruCache": _ANDROID_CACHE,
    "android.support.v4.util.LruCache": _ANDROID_CACHE,
    "androidx.collection.LruCache": _ANDROID_CACHE,
    "com.google.common.cache.LocalCache": _guava,
    "com.google.common.collect.EvictingQueue": _Fields("maxSize", store="delegate"),
    "com.github.benmanes.caffeine.cache.BoundedLocalCache": _caffeine,
    "org.apache.commons.collections.map.LRUMap": _COMMONS_MAP,
    "org.apache.commons.collections4.map.LRUMap": _COMMONS_MAP,
    "org.apache.commons.collections4.queue.CircularFifoQueue": _ring("elements"),
    "com.fasterxml.jackson.databind.util.LRUMap": _Fields("_maxEntries", store="_map"),
    # From Jackson 2.14, this is the `_map` of the one above.
    "com.fasterxml.jackson.databind.util.internal.PrivateMaxEntriesMap": _Fields(
        "capacity.value", store="data"
    ),
    "org.springframework.util.ConcurrentLruCache": _spring,
}


def fill_of(objects: JavaObjects, node: Ref) -> Fill | None:
    """Return how full the object is, if it is a cache or a queue that declares a limit."""
    if objects.is_class(node):
        return None
    if objects.is_object_array(node):
        return _of_static_table(objects, node)
    classes = _classes_of(objects, node)
    for at, name in enumerate(classes):
        if name in _READERS:
            is_plain = not _collections_in(objects, node, declared_by=classes[:at])
            return _READERS[name](objects, node) if is_plain else None
    return _of_own_class(objects, node)


def _of_static_table(objects: JavaObjects, array: Ref) -> Fill | None:
    """Return the fill of a static array that serves as a fixed-size hash cache, or None.

    It has gaps, unlike a list's array, and no chains, unlike a map's. Those two have no limit,
    since larger arrays replace them.
    """
    holder, ids = int(objects.index.routes.holders[array]), objects.elements(array)
    used = np.flatnonzero(ids)
    if holder == objects.graph.root or not objects.is_class(holder) or not len(used):
        return None
    [first] = objects.values(array, ids[used[:1]])
    may_chain = type(first) is Ref and any(each.name == "next" for each in objects.fields(first))
    if may_chain or used[-1] - used[0] < len(used):
        return None
    return Fill(len(used), len(used), limit=len(ids), stores=[array])


def _of_own_class(objects: JavaObjects, node: Ref) -> Fill | None:
    """Return the fill of a cache that the program wrote itself, or None.

    Its class must extend `LinkedHashMap` or wrap one map, and have a field named like a limit.
    """
    kinds = objects.classes.lineage(int(objects.graph.kinds[node]))
    own = [objects.classes.names[kind] for kind in kinds if objects.origin_of(kind) == Origin.OWN]
    stores = _collections_in(objects, node, declared_by=own)
    if _ORDERED_MAP in _classes_of(objects, node):
        stores.append(node)
    if not own or len(stores) != 1:
        return None
    [store] = stores
    contents = objects.contents(store)
    if not contents or not contents.has_keys:
        return None
    numbers = [
        (name.removeprefix(_CAPTURED), value)
        for name, value in _fields(objects, node, declared_by=own)
        if type(value) is int
    ]
    is_ordered = _ORDERED_MAP in _classes_of(objects, store)
    limit = own_limit(own[0].rpartition(".")[2], numbers, is_ordered=is_ordered)
    return fill_of_store(objects, store, limit=limit) if limit else None


def _classes_of(objects: JavaObjects, node: Ref) -> list[str]:
    lineage = objects.classes.lineage(int(objects.graph.kinds[node]))
    return [objects.classes.names[kind] for kind in lineage]


def _fields(objects: JavaObjects, node: Ref, *, declared_by: list[str]) -> list[tuple[str, Value]]:
    slots = objects.classes.slots(int(objects.graph.kinds[node]))
    return [
        (slot.name, objects.field(node, f"{slot.declarer}#{slot.name}"))
        for slot in slots
        if slot.declarer in declared_by
    ]


def _collections_in(objects: JavaObjects, node: Ref, *, declared_by: list[str]) -> list[Ref]:
    """Return the collections in those of a node's fields that the given classes declare."""
    values = (value for _, value in _fields(objects, node, declared_by=declared_by))
    return [value for value in values if type(value) is Ref and _is_store(objects, value)]


def _is_store(objects: JavaObjects, node: Ref) -> bool:
    """Return whether it is an array or a collection that can be read, and no view."""
    kind = int(objects.graph.kinds[node])
    is_no_view = objects.is_object_array(node) or objects.is_of_collection_class(kind)
    return is_no_view and objects.is_collection(kind)
