"""Whose a script is: the program's, a library's, or the platform's."""

import re

from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin

_SCRIPT_LIBRARY = re.compile(r"(^|[/\\])(node_modules|oh_modules)[/\\]")
_SCRIPT_PLATFORM = re.compile(r"$|node:|internal/|native |extensions::|v8/|evalmachine")


def of_script(name: str) -> Origin:
    if _SCRIPT_PLATFORM.match(name):
        return Origin.PLATFORM
    return Origin.LIBRARY if _SCRIPT_LIBRARY.search(name) else Origin.OWN


def of_frame(frame: StackFrame) -> Origin:
    """Return whose code a place has. All that a library's script was built from is a library's."""
    built = frame.built_as
    return min(built.origin, of_script(built.file)) if built else of_script(frame.file or "")


def package_of_frame(frame: StackFrame) -> str:
    """Return the package that a place's source is in, or else its script; or else ""."""
    script = frame.built_as.file if frame.built_as else ""
    return package_of_script(frame.file or "") or package_of_script(script)


def package_of_script(name: str) -> str:
    """Return the package that a library's script is in, such as `@vue/shared`; else ""."""
    _, *within = _SCRIPT_LIBRARY.split(name)
    if not within:
        return ""
    folders = re.split(r"[/\\]", within[-1])
    return "/".join(folders[:2]) if folders[0].startswith("@") else folders[0]
