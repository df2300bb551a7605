"""Which class loaders are there for good, and which should have gone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import neg

import numpy as np

from ddms_server.heap.grouping import first_indexes
from ddms_server.heap.languages.java.class_names import without_address
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.namesakes import Namesakes
from ddms_server.heap.objects.interface import Ref, Value

FEWEST_COPIES = 3  # two loaders with the same classes are often meant to run side by side

_LOADER = "java.lang.ClassLoader"
_BUILT_IN = (
    "jdk.internal.loader.BuiltinClassLoader",
    "sun.misc.Launcher$AppClassLoader",
    "sun.misc.Launcher$ExtClassLoader",
    "org.springframework.boot.loader.LaunchedURLClassLoader",
    "org.springframework.boot.loader.launch.LaunchedClassLoader",
    "java.lang.BootClassLoader",
    "dalvik.system.PathClassLoader",
)
_OF_THE_PLATFORM = ("jdk.", "sun.", "com.sun.", "java.lang.", "dalvik.system.PathClassLoader")
_TOMCAT = (
    "org.apache.catalina.loader.WebappClassLoaderBase",
    "org.apache.catalina.loader.WebappClassLoader",
)
_TOMCAT_STOPPED = ("STOPPED", "DESTROYING", "DESTROYED", "FAILED")


def lasting(objects: JavaObjects) -> list[int]:
    """Return the loaders of the platform, of the main thread, and of running web applications."""
    found: list[Value] = [
        loader
        for loader in objects.instances_of(_LOADER)
        if any(objects.is_instance(loader, name) for name in (*_BUILT_IN, *_TOMCAT))
    ]
    nodes = objects.stacks.thread_nodes.tolist()
    for thread in (t for t in range(len(nodes)) if objects.name_of_thread(t) == "main"):
        found.append(objects.field(Ref(nodes[thread]), "contextClassLoader"))
        for frame in objects.stack_reader.stack(thread):
            kinds = objects.classes.named(frame.function.rpartition(".")[0])
            found += [Ref(objects.tables.loaders[kinds[0]])] if len(kinds) == 1 else []
    with_parents = set[int]()
    for loader in found:
        while type(loader) is Ref and loader >= 0 and loader not in with_parents:
            if _end_of(objects, loader):
                break
            with_parents.add(loader)
            loader = objects.field(loader, f"{_LOADER}#parent")
    return sorted(with_parents)


def has_own(objects: JavaObjects) -> bool:
    """Return whether there are loaders besides the platform's, and so any that could leak."""
    classes = set(map(objects.class_name, objects.instances_of(_LOADER)))
    return any(not name.startswith(_OF_THE_PLATFORM) for name in classes)


def finished(objects: JavaObjects, is_held: Callable[[int], bool]) -> Iterator[tuple[int, str]]:
    """Yield each loader that is held though it should have gone, with the sign of that."""
    route_of = objects.index.routes.route_of
    others, spared = [], set(lasting(objects))
    for loader in filter(is_held, objects.instances_of(_LOADER)):
        if end := _end_of(objects, loader):
            yield loader, end
        elif loader not in spared:
            others.append(loader)
    for copies, total in _copies(objects, others):
        if len(copies) == total:  # one is the current one, and it is likely to be held otherwise
            routes = Counter(map(route_of, copies))
            copies.remove(min(reversed(copies), key=lambda loader: routes[route_of(loader)]))
        yield from ((loader, "a superseded class loader") for loader in copies)


def pinned_bytes(objects: JavaObjects, path: list[int]) -> int:
    """Return the bytes held by the first object on a loader's path that is of one of its classes.

    A loader itself retains little. For a path to anything but a loader, it is 0.
    """
    loader, routes = path[-1], objects.index.routes
    if not objects.is_instance(Ref(loader), _LOADER):
        return 0

    def is_of_loader(node: int) -> bool:
        kind = objects.class_at(node) if objects.is_class(node) else objects.graph.kinds[node]
        return bool(node == loader or objects.tables.loaders[kind] == loader)

    first = next(filter(is_of_loader, path))
    return int(routes.heap_bytes[routes.route_of(first)])


def _copies(objects: JavaObjects, loaders: list[Ref]) -> Iterator[tuple[list[int], int]]:
    """Yield groups of loaders whose every class another has too, and how many have such classes."""
    kinds = np.flatnonzero(np.isin(objects.tables.loaders, loaders))
    names = [without_address(objects.classes.names[kind]) for kind in kinds.data]
    owners, name_numbers = objects.tables.loaders[kinds], Namesakes(names).firsts
    # A row for each name that a loader defines, in the order of the loaders.
    rows = first_indexes(owners.astype(np.int64) * len(names) + name_numbers)
    owners = owners[rows]
    # Copies have the same name, and loaders of the same class.
    loader_classes = objects.namesakes.firsts[objects.graph.kinds[owners]].astype(np.int64)
    keys = loader_classes * len(names) + name_numbers[rows]
    _, keys, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
    counts, groups = key_counts[keys], defaultdict[int, list[int]](list)
    for start, end in pairwise([*first_indexes(owners).tolist(), len(owners)]):
        own_counts = counts[start:end].tolist()
        if min(own_counts) > 1:
            their_names = map(names.__getitem__, rows[start:end].data)
            ranked = zip(map(neg, own_counts), their_names, keys[start:end].data, strict=True)
            *_, most_copied = min(ranked)
            groups[most_copied].append(int(owners[start]))
    totals = ((own, int(key_counts[key])) for key, own in groups.items())
    return ((own, total) for own, total in totals if total >= FEWEST_COPIES)


def _end_of(objects: JavaObjects, loader: Ref) -> str | None:
    if any(objects.is_instance(loader, name) for name in _TOMCAT):
        return "the class loader of a stopped application" if _is_stopped(objects, loader) else None
    is_closed = objects.field(loader, "java.net.URLClassLoader#ucp", "closed")
    return "a closed class loader" if is_closed else None


def _is_stopped(objects: JavaObjects, loader: Ref) -> bool:
    if objects.has_field(loader, "started"):  # before Tomcat 8
        return not objects.field(loader, "started")
    return objects.is_constant(objects.field(loader, "state"), *_TOMCAT_STOPPED)
