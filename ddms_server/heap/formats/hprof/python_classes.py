"""Which of a Python's classes and modules last as long as the program does.

The agent lists every type as a root, for the sake of tools that know only Java. But a class that a
call has made is an object like any other, which lives for as long as something refers to it.
"""

import re
from collections import Counter, defaultdict

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof.class_table import ClassTable
from ddms_server.heap.grouping import sums_of

MODULE_SUFFIX = ".<module>"
# Modules whose names differ only in numbers. So many are made by a loop, as compiled templates are.
MANY_ALIKE = 24

_NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f_-]*")


def made_at_run_time(classes: ClassTable, root_ids: Array) -> Array:
    """Return the ids of the classes that no import leads to, and of modules that a loop made."""
    names, is_root = classes.names, np.isin(classes.ids, root_ids)
    modules = [k for k in np.flatnonzero(is_root).tolist() if names[k].endswith(MODULE_SUFFIX)]
    patterns = [_NUMBER.sub("*", names[module]) for module in modules]
    counts = Counter(patterns)
    imported = [m for m, own in zip(modules, patterns, strict=True) if counts[own] < MANY_ALIKE]
    # Only a built-in type has no `__module__` among its attributes.
    is_made = _has_static(classes, "__module__") & _has_static(classes, "__mro__")
    defined_in = _under_own_names(classes, is_made)
    namespaces = list(imported)
    while namespaces:
        for kind in defined_in.pop(namespaces.pop(), ()):
            is_made[kind] = False
            namespaces.append(kind)
    is_made[list(set(modules).difference(imported))] = True
    return np.asarray(classes.ids[is_made])


def _has_static(classes: ClassTable, name: str) -> Array:
    return sums_of(classes.is_named(classes.statics, name), classes.statics.starts) > 0


def _under_own_names(classes: ClassTable, is_type: Array) -> dict[int, list[int]]:
    """Return for each module or class the types that it has in a variable of the type's name."""
    holders, variables, ids = classes.static_references()
    held = classes.kinds_with_ids(ids)
    is_meant = (held >= 0) & is_type[held]
    columns = (column[is_meant].tolist() for column in (holders, variables, held))
    found = defaultdict[int, list[int]](list)
    for holder, variable, kind in zip(*columns, strict=True):
        if classes.names[kind].removesuffix("[]").endswith(f".{classes.member_names[variable]}"):
            found[holder].append(kind)
    return found
