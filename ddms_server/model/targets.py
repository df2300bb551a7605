"""How the words that a user types pick a process or a class."""

import fnmatch
import re
from collections.abc import Collection, Sequence

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.text import Address
from ddms_server.model.values import Process

ADB, JDWP = "adb:", "jdwp:"

MOST_NAMED = 8
MOST_NEAR = 5
LONGEST_NAME = 80


def choose(processes: Sequence[Process], target: str) -> Process | None:
    """An id comes before a name, a name before a pid, and a pid before an address."""
    for key in ("id", "name", "pid", "address"):
        values = ((process, getattr(process, key)) for process in processes)
        found = [process for process, value in values if value and str(value) == target]
        if len(found) > 1:
            raise InvalidRequest(f"{target!r} is ambiguous; use the id of one of {describe(found)}")
        if found:
            return found[0]
    return None


def dialled(target: str) -> str:
    """`target`, if it is of a kind that the daemon can go to."""
    if target.startswith(JDWP):
        Address.parse(target.removeprefix(JDWP))
    elif not target.startswith(ADB) or target.endswith((":", "/")):
        raise InvalidRequest(f"{target!r} is not a target such as jdwp:127.0.0.1:5005 or adb:NAME")
    return target


def describe(processes: Sequence[Process]) -> str:
    named = [
        f"{p.id} ({p.name[:LONGEST_NAME]}{f', pid {p.pid}' if p.pid else ''})"
        for p in processes[:MOST_NAMED]
    ]
    more = len(processes) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")


def classes_meant(wanted: str, names: Collection[str]) -> list[str]:
    """The class of that name, or else those whose name it is without the package.

    A `*` stands for any text. Python's containers, such as `builtins.list[]`, need no brackets.
    """
    if wanted in names:
        return [wanted]
    if "*" in wanted:
        pattern = wanted.replace("[", "[[]").replace("?", "[?]")  # which are part of names
        whole, ending = (re.compile(fnmatch.translate(p)) for p in (pattern, f"*[.$]{pattern}"))
        return [name for name in names if whole.match(name) or ending.match(name)]
    found = [name for name in names if name.endswith((f".{wanted}", f"${wanted}"))]
    containers = (f"{wanted}[]", f"builtins.{wanted}[]", f"collections.{wanted}[]")
    is_python = "ddms.PythonHeap" in names or "builtins.dict[]" in names
    return found or [name for name in containers if is_python and name in names]


def near_names(wanted: str, names: Collection[str]) -> str:
    """The end of a message: the names that a misspelt one may mean, if there are any."""
    from difflib import get_close_matches

    def last_word(name: str) -> str:
        return re.split(r"[.$]", name)[-1].lower()[:LONGEST_NAME]

    by_word: dict[str, list[str]] = {}
    for name in dict.fromkeys(filter(None, names)):
        by_word.setdefault(last_word(name), []).append(name)
    words = get_close_matches(last_word(wanted), by_word, cutoff=0.7)
    words += [word for word in by_word if len(wanted) > 3 and last_word(wanted) in word]
    near = [name[:200] for word in dict.fromkeys(words) for name in by_word[word]][:MOST_NEAR]
    return f"; did you mean {', '.join(near)}?" if near else ""
