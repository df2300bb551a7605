"""How sizes, durations and addresses are typed and shown."""

import re
from typing import NamedTuple, Self

from ddms_server.model.errors import InvalidRequest

_QUANTITY = re.compile(r"\s*(\d{1,20}(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*", re.ASCII)
_ADDRESS = re.compile(r"(?:(?:\[([^\]\s]+)\]|([^:\s/]*)):)?(\d{1,5})", re.ASCII)

# A bare letter is binary, as in -Xmx512m.
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    return int(_quantity(text, _BYTES, "a size such as 300MB, 1.5GiB or 4096"))


def parse_duration(text: str) -> float:
    return _quantity(text, _SECONDS, "a duration such as 30, 500ms, 10m or 2h")


def _quantity(text: str, units: dict[str, int] | dict[str, float], wanted: str) -> float:
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in units:
        raise InvalidRequest(f"{text!r} is not {wanted}")
    return float(match[1]) * units[match[2]]


def format_size(size: float) -> str:
    if abs(size) < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):  # noqa: B007
        size /= 1024
        if abs(size) < 1024:
            break
    return f"{size:.1f} {unit}"


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot drive a terminal or a log."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """HOST:PORT, [IPV6]:PORT, or a port alone for loopback."""
        match = _ADDRESS.fullmatch(text.strip())
        if not match or int(match[3]) > 65535:
            raise InvalidRequest(f"{text!r} is not an address such as 127.0.0.1:8750 or [::1]:8750")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
