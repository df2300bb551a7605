"""Names for what only C code holds. Most of that is hooks, which the interpreter keeps."""

import numpy as np

from ddms_server.heap.arrays import largest_first
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.routes import name_hash
from ddms_server.heap.languages.python.objects import PythonObjects
from ddms_server.heap.objects.interface import Ref

AT_FORK, AT_EXIT = "hooks of os.register_at_fork", "hooks of atexit"
# The interpreter's lists of hooks have no name, so each is known by what the standard library has
# put in it.
STANDARD_FORK_HOOKS = (
    "_after_fork",
    "_after_at_fork_child_reinit_locks",
    "_acquireLock",
    "_releaseLock",
    "_prepareFork",
    "_afterFork",
)
_LANDMARKS = {
    **dict.fromkeys(STANDARD_FORK_HOOKS, AT_FORK),
    "search_function": "search functions of codecs.register",
}
_LIST = "builtins.list[]"
MOST_LISTS = 32  # of the longest are looked into; the interpreter has about ten
FIRST_HOOKS = 64  # are searched for a landmark; the standard library registers early
OTHER_EXIT_HOOKS = 12  # about as many as a program and its libraries register once


def tell_lists_apart(planner: Planner, objects: PythonObjects) -> None:
    """Give each of the interpreter's lists of hooks its own identity, so each is its own holder."""
    roots, _ = objects.roots()
    lists = roots[np.isin(objects.graph.kinds[roots], objects.classes.named(_LIST))]
    lengths = objects.graph.starts[lists + 1].astype(np.int64) - objects.graph.starts[lists]
    for node in lists[largest_first(lengths, MOST_LISTS)].tolist():
        if registry := _registry_of_list(objects, node):
            planner.identities[node] = name_hash(registry)


def registry_of(objects: PythonObjects, node: int, alike: int) -> str | None:
    """Return a name such as "hooks of atexit" for a root that the interpreter holds, or None.

    `alike` is the number of roots like this one.
    """
    if objects.class_name(node) == _LIST:
        return _registry_of_list(objects, node)
    # Before Python 3.14 these hooks are in a C array, and only their number tells of it.
    others = objects.figure("exit_hooks") - alike
    return AT_EXIT if 0 <= others <= OTHER_EXIT_HOOKS < alike else None


def _registry_of_list(objects: PythonObjects, node: int) -> str | None:
    entries = objects.graph.successors(node)
    first = [Ref(each) for each in entries[:FIRST_HOOKS].tolist()]
    if set(map(objects.class_name, first)) == {"builtins.tuple[]"}:
        others = objects.figure("exit_hooks") - len(entries)
        return AT_EXIT if 0 <= others <= OTHER_EXIT_HOOKS and objects.figure("exit_hooks") else None
    for hook in first:
        code = objects.code_of(hook)
        frame = code and objects.stack_reader.frame(objects.id_of(code))
        if frame and frame.function in _LANDMARKS:
            return _LANDMARKS[frame.function]
    # The agent has hooks for forks and no others. It leaves its own objects out, as nulls.
    has_gap = not objects.elements(node)[: len(entries)].all()
    return AT_FORK if has_gap and any(map(objects.code_of, first)) else None
