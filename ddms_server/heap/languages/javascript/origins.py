"""Whose a script is: the program's, a library's, or the platform's."""

import re

from ddms_server.heap.objects.origins import Origin

_SCRIPT_LIBRARY = re.compile(r"(^|[/\\])(node_modules|oh_modules)[/\\]")
_SCRIPT_PLATFORM = re.compile(r"$|node:|internal/|native |extensions::|v8/|evalmachine")


def of_script(name: str) -> Origin:
    if _SCRIPT_PLATFORM.match(name):
        return Origin.PLATFORM
    return Origin.LIBRARY if _SCRIPT_LIBRARY.search(name) else Origin.OWN


def package_of_script(name: str) -> str:
    """Return the package that a library's script is in, such as `@vue/shared`; else ""."""
    _, *within = _SCRIPT_LIBRARY.split(name)
    if not within:
        return ""
    folders = re.split(r"[/\\]", within[-1])
    return "/".join(folders[:2]) if folders[0].startswith("@") else folders[0]
