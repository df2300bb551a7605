"""Where the caches and queues of Python keep their limits, and their entries."""

from collections.abc import Callable

from ddms_server.heap.holders.bounds import Fill, fill_of_store, own_limit
from ddms_server.heap.holders.mechanisms import first_entries
from ddms_server.heap.languages.python.objects import ITEMS, MODULE_SUFFIX, PythonObjects
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.heap.objects.origins import Origin

_Reader = Callable[[PythonObjects, Ref], Fill | None]

_DICT, _ORDERED_DICT = "builtins.dict", "collections.OrderedDict"
# A module, its dict, and the constant at which that is trimmed.
_MODULES_CACHES = (("re", "_cache", "_MAXCACHE"), ("re", "_cache2", "_MAXCACHE2"))
# The attributes in which the classes of cachetools have something for each entry.
_CACHETOOLS_STORES = ("_Cache__", "_FIFOCache__", "_LRUCache__", "_RRCache__", "_TTLCache__")


def _number(objects: PythonObjects, value: Value) -> int:
    """Return the value of an int; 0 for anything else, such as None."""
    is_int = type(value) is Ref and objects.class_name(value) == "builtins.int"
    return objects.number(value, "value") if is_int else 0


def _attributes(*, limit: str, store: str) -> _Reader:
    """Return the reader of a class that has its limit and its collection in these attributes."""

    def read(objects: PythonObjects, node: Ref) -> Fill | None:
        most = _number(objects, objects.field(node, limit))
        return fill_of_store(objects, objects.field(node, store), limit=most)

    return read


def _buffering_handler(objects: PythonObjects, handler: Ref) -> Fill | None:
    """Return the fill of a handler that is sure to empty its buffer, as a subclass may not."""
    target = objects.field(handler, "target")
    has_target = type(target) is Ref and objects.class_name(target) != "builtins.NoneType"
    name = objects.class_name(handler).removeprefix("logging.handlers.")
    if name == "BufferingHandler" or (name == "MemoryHandler" and has_target):
        return _attributes(limit="capacity", store="buffer")(objects, handler)
    return None


def _cachetools(objects: PythonObjects, cache: Ref) -> Fill | None:
    limit = _number(objects, objects.field(cache, "_Cache__maxsize"))
    load = _number(objects, objects.field(cache, "_Cache__currsize"))
    fill = fill_of_store(objects, objects.field(cache, "_Cache__data"), limit=limit, load=load)
    own = (each.value for each in objects.fields(cache) if each.name.startswith(_CACHETOOLS_STORES))
    stores = [each for each in own if type(each) is Ref and _is_collection(objects, each)]
    return fill and fill._replace(stores=stores)


def _lru_cache(objects: PythonObjects, wrapper: Ref) -> Fill | None:
    """Return the fill of a wrapper that is written in C. It holds the results itself."""
    parameters = _free_variables(objects, objects.field(wrapper, "cache_parameters"))
    limit = _number(objects, parameters.get("maxsize"))
    for item in reversed(_items(objects, wrapper)) if limit else ():  # its dict is near the end
        links = first_entries(objects, item) if objects.class_name(item) == f"{_DICT}[]" else []
        if links and objects.class_name(links[0][1]) == "functools._lru_list_elem":
            fill = fill_of_store(objects, item, limit=limit)
            return fill and fill._replace(stores=[wrapper, item])
    return Fill(entries=0, load=0, limit=limit, stores=[wrapper])


def _pure_lru_cache(objects: PythonObjects, function: Ref) -> Fill | None:
    if not objects.field(function, "cache_parameters"):
        return None
    variables = _free_variables(objects, function)
    limit = _number(objects, variables.get("maxsize"))
    return fill_of_store(objects, variables.get("cache"), limit=limit)


def _deque(objects: PythonObjects, deque: Ref) -> Fill | None:
    return fill_of_store(objects, deque, limit=objects.maxlen_of(deque))


def _modules_cache(objects: PythonObjects, table: Ref) -> Fill | None:
    for module, name, limit in _MODULES_CACHES:
        if objects.static(module + MODULE_SUFFIX, name) == table:
            most = _number(objects, objects.static(module + MODULE_SUFFIX, limit))
            return fill_of_store(objects, table, limit=most)
    return None


_READERS: dict[str, _Reader] = {
    "functools._lru_cache_wrapper": _lru_cache,
    "builtins.function": _pure_lru_cache,
    "collections.deque": _deque,
    _DICT: _modules_cache,
    "queue.Queue": _attributes(limit="maxsize", store="queue"),
    "asyncio.queues.Queue": _attributes(limit="_maxsize", store="_queue"),
    "logging.handlers.BufferingHandler": _buffering_handler,
    "cachetools.Cache": _cachetools,
    "cachetools.cache.Cache": _cachetools,
}


def fill_of(objects: PythonObjects, node: Ref) -> Fill | None:
    """Return how full the object is, if it is a cache or a queue that declares a limit."""
    if objects.is_class(node):
        return None
    readers = (_READERS[name] for name in _classes_of(objects, node) if name in _READERS)
    fills = (read(objects, node) for read in readers)
    return next(filter(None, fills), None) or _of_own_class(objects, node)


def _of_own_class(objects: PythonObjects, node: Ref) -> Fill | None:
    """Return the fill of a cache that the program wrote itself, or None.

    Its class must extend `dict` or wrap one, and have an attribute named like a limit.
    """
    if objects.origin_of(int(objects.graph.kinds[node])) != Origin.OWN:
        return None
    fields = [each for each in objects.fields(node) if each.name not in ("__dict__", ITEMS)]
    held = [node, *(each.value for each in fields)]
    stores = [each for each in held if type(each) is Ref and _is_collection(objects, each)]
    if len(stores) != 1 or _DICT not in (classes := _classes_of(objects, stores[0])):
        return None
    numbers = [(each.name, _number(objects, each.value)) for each in fields]
    class_name = objects.class_name(node).rpartition(".")[2]
    limit = own_limit(class_name, numbers, is_ordered=_ORDERED_DICT in classes)
    return fill_of_store(objects, stores[0], limit=limit) if limit else None


def _classes_of(objects: PythonObjects, node: Ref) -> list[str]:
    return objects.base_names(int(objects.graph.kinds[node]))


def _is_collection(objects: PythonObjects, node: Ref) -> bool:
    return objects.is_collection(int(objects.graph.kinds[node]))


def _items(objects: PythonObjects, node: Value) -> list[Ref]:
    """Return what the node refers to without a name."""
    array = objects.field(node, ITEMS)
    return list(map(Ref, objects.graph.successors(array).tolist())) if type(array) is Ref else []


def _free_variables(objects: PythonObjects, function: Value) -> dict[str, Value]:
    """Return the values that a function has captured, by name."""
    if type(function) is not Ref or (code := objects.code_of(function)) is None:
        return {}
    signature = objects.stack_reader.signature(objects.id_of(code)) or ""
    names = signature.partition(";")[2].split()
    cells = [cell for _, cell in first_entries(objects, objects.field(function, "__closure__"))]
    values = [objects.field(cell, "cell_contents") for cell in cells]
    return dict(zip(names, values, strict=True)) if len(names) == len(values) else {}
