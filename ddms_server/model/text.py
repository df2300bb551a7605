"""How texts, sizes, durations and addresses are typed and shown."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self, TypeVar

from ddms_server.model.errors import InvalidRequest

_QUANTITY = re.compile(r"\s*(\d{1,20}(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*", re.ASCII)
_ADDRESS = re.compile(r"(?:(?:\[([\w.:%-]+)\]|([\w.-]*)):)?([0-9]{1,5})")

# A bare letter is binary, as in -Xmx512m.
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {"ms": 0.001, "": 1} | {
    word: seconds
    for seconds, words in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for word in words.split()
}
_DURATION_PART = re.compile(r"(?<=[a-z])\s*(?=\d)")
SHORTEST_PACE = 0.01
TIMELINE_SIZES = range(256 << 10, (1 << 30) + 1)
SMALLEST_THRESHOLD = 1024

_Text = TypeVar("_Text", str, str | None)


def cut_to(longest: int, text: _Text) -> _Text:
    """With a mark, if it was longer."""
    return text[:longest] + "\N{HORIZONTAL ELLIPSIS}" if text and len(text) > longest else text


def parse_size(text: str) -> int:
    if (size := _quantity(text, _BYTES)) is None:
        raise InvalidRequest(f"{text!r} is not a size such as 300MB, 1.5GiB or 4096")
    return int(size)


def parse_timeline_size(text: str) -> int:
    if (size := parse_size(text)) not in TIMELINE_SIZES:
        raise InvalidRequest(f"{text!r} is not a size from 256KiB to 1GiB")
    return size


def parse_duration(text: str) -> float:
    texts = _DURATION_PART.split(text.lower())
    parts = [_quantity(part, _SECONDS) for part in texts]
    if None in parts or (len(parts) > 1 and texts[-1].strip()[-1].isdigit()):  # is 1h30 minutes?
        raise InvalidRequest(f"{text!r} is not a duration such as 30, 500ms, 10m or 1h30m")
    return sum(filter(None, parts))


def parse_moment(text: str) -> datetime:
    """A duration means that long ago. A time with no zone is local."""
    try:
        if not re.match(r"\s*\d{4}-", text):
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (InvalidRequest, ValueError, OverflowError, OSError):
        raise InvalidRequest(
            f"{text!r} is not a time such as 10m (ago) or 2030-01-31T08:00"
        ) from None


def parse_pace(text: str) -> float:
    """The seconds between samples, or 0 for none."""
    seconds = 0 if text.strip().lower() in ("off", "never", "false") else parse_duration(text)
    if 0 < seconds < SHORTEST_PACE:
        raise InvalidRequest(f"{text!r} is too often; the limit is every 10ms")
    return seconds


def _quantity(text: str, units: dict[str, int] | dict[str, float]) -> float | None:
    match = _QUANTITY.fullmatch(" ".join(text.lower().split()))
    return float(match[1]) * units[match[2]] if match and match[2] in units else None


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "min"):
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{seconds / _SECONDS[unit]:g} {unit}"
    return f"{seconds:g} s"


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


class Threshold(NamedTuple):
    """A size, or a percentage of a heap's limit."""

    amount: float
    is_percent: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip().endswith("%"):
            percent = _quantity(text.strip()[:-1], {"": 1})
            if not percent or percent >= 100:
                raise InvalidRequest(f"{text!r} is not a percentage between 0% and 100%")
            return cls(percent, True)
        size = _quantity(text, _BYTES)
        if size is None or (size < SMALLEST_THRESHOLD and text.strip()[-1].isdigit()):
            raise InvalidRequest(f"{text!r} is not a percentage or a size, such as 75% or 300MB")
        return cls(int(size), False)

    def in_bytes(self, limit: int | None) -> float | None:
        if not self.is_percent:
            return self.amount
        return limit * self.amount / 100 if limit else None

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.is_percent else format_size(self.amount)


class Address(NamedTuple):
    host: str
    port: int

    @property
    def dialable(self) -> "Address":
        """Where to reach what listens here: loopback, in place of "every interface"."""
        loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}
        return self._replace(host=loopback.get(self.host, self.host))

    @classmethod
    def parse(cls, text: str) -> Self:
        """HOST:PORT, [IPV6]:PORT, or a port alone for loopback."""
        match = _ADDRESS.fullmatch(text.strip())
        if not match or int(match[3]) > 65535:
            raise InvalidRequest(f"{text!r} is not an address such as 127.0.0.1:8750 or [::1]:8750")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
