"""Whose a file or a module is: the program's, a library's, or the platform's."""

import re
import sys

from ddms_server.heap.objects.origins import Origin

_PYTHON_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]")
_PYTHON_PLATFORM = re.compile(r"<frozen |.*[/\\](lib(64)?/python3[.\dt]*|Python\d+\\Lib)[/\\]")


def of_python_file(path: str) -> Origin:
    if _PYTHON_LIBRARY.search(path):
        return Origin.LIBRARY
    return Origin.PLATFORM if _PYTHON_PLATFORM.match(path) else Origin.OWN


def package_of_file(path: str) -> str:
    """Return the name by which a library's file is imported, up to its first dot; else ""."""
    _, *within = _PYTHON_LIBRARY.split(path)
    return re.split(r"[/\\.]", within[-1])[0] if within else ""


def of_python_module(name: str, path: str | None) -> Origin:
    """Return whose a module is. One with no file is built in, or made by a library."""
    if path:
        return of_python_file(path)
    if name.partition(".")[0] in (*sys.stdlib_module_names, "java", "ddms", "byte[]", "char[]"):
        return Origin.PLATFORM
    return Origin.OWN if name == "__main__" else Origin.LIBRARY
