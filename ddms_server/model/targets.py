"""How the words that a user types pick a process."""

from collections.abc import Sequence

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.text import Address
from ddms_server.model.values import Process

ADB, JDWP = "adb:", "jdwp:"

MOST_NAMED = 8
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
