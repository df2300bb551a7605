"""Which of a Python's classes and modules last as long as the program does.

The agent lists every type as a root, for the sake of tools that know only Java. But a class that a
call has made is an object like any other, which lives for as long as something refers to it.
"""

import re
from collections import Counter

from ddms_server.heap.formats.hprof.classes import Class

MODULE_SUFFIX = ".<module>"
# Modules whose names differ only in numbers. So many are made by a loop, as compiled templates are.
MANY_ALIKE = 24

_NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f_-]*")


def made_at_run_time(classes: list[Class], root_ids: set[int]) -> list[int]:
    """Return the ids of the classes that no import leads to, and of modules that a loop made."""
    modules = [c for c in classes if c.name.endswith(MODULE_SUFFIX) and c.id in root_ids]
    patterns = [_NUMBER.sub("*", module.name) for module in modules]
    counts = Counter(patterns)
    imported = [m for m, own in zip(modules, patterns, strict=True) if counts[own] < MANY_ALIKE]
    # Only a built-in type has no `__module__` among its attributes.
    types = {c.id: c for c in classes if "__module__" in c.statics and "__mro__" in c.statics}
    namespaces = list(imported)
    while namespaces:
        for name, value in namespaces.pop().references():
            if value in types and types[value].name.removesuffix("[]").endswith(f".{name}"):
                namespaces.append(types.pop(value))
    return [*types, *(module.id for module in set(modules).difference(imported))]
