"""Where the caches of JavaScript keep their limits, and their entries.

A snapshot has small integers only if it was taken with numeric values. Without them, only a limit
that is the length of an array can be read.
"""

from collections.abc import Callable

import numpy as np

from ddms_server.heap.formats.v8.edges import ELEMENT
from ddms_server.heap.holders.bounds import Fill
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.objects.interface import Ref

LONGEST_NUMBER = 16  # digits, which is all that a double holds exactly

_INDEX_ARRAYS = ("Uint8Array", "Uint16Array", "Uint32Array")
_ARRAY_HEADER, _SLOT = 16, 8  # bytes; with compressed pointers they are less


def _properties(objects: JavaScriptObjects, node: Ref) -> dict[str, Ref]:
    """Return an object's properties, private ones without their `#`."""
    fields = objects.fields(node)
    return {each.name.lstrip("#"): each.value for each in fields if type(each.value) is Ref}


def _number(objects: JavaScriptObjects, node: Ref | None) -> int:
    """Return the value of a whole number; 0 if the snapshot lacks it."""
    is_number = node is not None and objects.nodes.type_name(node) == "number"
    text = objects.text(node, LONGEST_NUMBER) if node and is_number else None
    return int(text) if text and text.isdecimal() else 0


def _lru_cache(objects: JavaScriptObjects, own: dict[str, Ref]) -> Fill | None:
    """Return the fill of an `lru-cache` of version 7 or later.

    With a `max`, it makes its arrays at full length, so their length gives the limit.
    """
    stores = [own[name] for name in ("keyMap", "keyList", "valList") if name in own]
    if len(stores) != 3 or "next" not in own:
        return None
    slots = objects.nodes.inner(own["valList"], "elements")
    if not slots or objects.nodes.name(own["next"]) not in _INDEX_ARRAYS:
        return None
    edges = objects.nodes.edges(own["valList"])
    recorded = edges.targets[edges.types == ELEMENT]
    slot_count = (int(objects.tables.own_sizes[slots]) - _ARRAY_HEADER) // _SLOT
    limit = max(slot_count, len(recorded))
    # Its map hides an entry whose key is a small integer, but a free slot has null or undefined.
    keys = objects.nodes.edges(own["keyList"])
    is_free = np.isin(keys.targets[keys.types == ELEMENT], objects.nodes.of_type("hidden"))
    entries = limit - int(is_free.sum())
    return Fill(entries, entries, limit, stores)


def _quick_lru(objects: JavaScriptObjects, own: dict[str, Ref]) -> Fill | None:
    """Return the fill of its two maps, each of which takes `maxSize` entries."""
    if "cache" not in own or "oldCache" not in own:
        return None
    stores = [own["cache"], own["oldCache"]]
    entries = sum(objects.entry_count(each) or 0 for each in stores)
    return Fill(entries, entries, 2 * _number(objects, own.get("maxSize")), stores)


def _tiny_lru(objects: JavaScriptObjects, own: dict[str, Ref]) -> Fill | None:
    if not own.keys() >= {"items", "first", "last"}:
        return None
    entries = _number(objects, own.get("size"))
    return Fill(entries, entries, _number(objects, own.get("max")), stores=[own["items"]])


_READERS: dict[str, Callable[[JavaScriptObjects, dict[str, Ref]], Fill | None]] = {
    "LRUCache": _lru_cache,
    "QuickLRU": _quick_lru,
    "LRU": _tiny_lru,
}


def fill_of(objects: JavaScriptObjects, node: Ref) -> Fill | None:
    """Return how full the object is, if it is a cache that declares a limit."""
    classes = objects.nodes.constructors(node) if objects.nodes.type_name(node) == "object" else []
    read = next((_READERS[name] for name in classes if name in _READERS), None)
    return read(objects, _properties(objects, node)) if read else None
