"""How the words that a user types pick a process."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from ddms_server.model.advice import on_linux
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.text import Address
from ddms_server.model.values import Process

MOST_NAMED = 8
LONGEST_NAME = 80


@dataclass(frozen=True)
class JdwpTarget:
    address: Address

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(Address.parse(text))

    def __str__(self) -> str:
        return f"jdwp:{self.address}"


@dataclass(frozen=True)
class AdbTarget:
    serial: str | None
    process: str

    @classmethod
    def parse(cls, text: str) -> Self:
        serial, _, process = text.rpartition("/")
        if not process or process.endswith(":"):
            raise InvalidRequest("it names no app")
        return cls(serial or None, process)

    def __str__(self) -> str:
        return f"adb:{self.serial}/{self.process}" if self.serial else f"adb:{self.process}"


@dataclass(frozen=True)
class PidTarget:
    pid: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not is_pid(text):
            raise InvalidRequest("it is not a pid")
        return cls(int(text))

    def __str__(self) -> str:
        return f"pid:{self.pid}"


@dataclass(frozen=True)
class InspectTarget:
    """`page` is the id of a browser's page, or a part of its title or address."""

    address: Address
    page: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        address, _, page = text.removeprefix("ws://").removeprefix("http://").partition("/")
        return cls(Address.parse(address), page.removeprefix("devtools/page/"))

    def __str__(self) -> str:
        return f"inspect:{self.address}/{self.page}" if self.page else f"inspect:{self.address}"


Target = JdwpTarget | AdbTarget | PidTarget | InspectTarget
"""A program that the daemon can go to, whether it is listed or not."""

_PARSERS: dict[str, Callable[[str], Target]] = {
    "jdwp": JdwpTarget.parse,
    "adb": AdbTarget.parse,
    "pid": PidTarget.parse,
    "inspect": InspectTarget.parse,
}
_EXAMPLES = (
    f"jdwp:127.0.0.1:5005, adb:com.example.app{on_linux(', pid:4211')} or inspect:127.0.0.1:9229"
)


def is_pid(text: str) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,8}", text))


def parse_target(text: str) -> Target | None:
    """None if `text` has no known prefix, and so can only name a listed process."""
    prefix, colon, rest = text.partition(":")
    if not colon or prefix not in _PARSERS:
        return None
    try:
        return _PARSERS[prefix](rest)
    except InvalidRequest:
        raise _not_a_target(text) from None


def require_target(text: str) -> Target:
    if target := parse_target(text):
        return target
    raise _not_a_target(text)


def target_or_pid(text: str) -> Target:
    """For a command. In settings, a bare number is more likely a port."""
    return PidTarget(int(text)) if is_pid(text) else require_target(text)


def _not_a_target(text: str) -> InvalidRequest:
    return InvalidRequest(f"{text!r} is not a target such as {_EXAMPLES}")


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


def matching(processes: Sequence[Process], pattern: str) -> list[Process]:
    """Those with that name or wildcard pattern, with their workers and numbered namesakes."""
    family = re.compile(re.escape(pattern) + r"(-[0-9]+)?(:.*)?", re.DOTALL)
    return [p for p in processes if family.fullmatch(p.name) or fnmatchcase(p.name, pattern)]


def describe(processes: Sequence[Process]) -> str:
    named = [
        f"{p.id} ({p.name[:LONGEST_NAME]}{f', pid {p.pid}' if p.pid else ''})"
        for p in processes[:MOST_NAMED]
    ]
    more = len(processes) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")
