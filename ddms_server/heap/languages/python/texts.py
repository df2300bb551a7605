"""What Python prints for bytes, and for dates, decimals and UUIDs, which a dump has as numbers."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from itertools import count, takewhile
from uuid import UUID

from ddms_server.heap.objects.byte_texts import text_of_bytes
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Ref, Value

LONGEST_ZONE = 100  # characters; the longest name of a time zone has about 30

_DIGITS_IN_WORD = 19
_IS_NEGATIVE = 1  # of libmpdec's flags; those that follow mark what is no finite number
_SPECIAL_NUMBERS = {2: "Infinity", 4: "NaN", 8: "sNaN"}


def literal_of_bytes(objects: HprofObjects, contents: Value, most: int) -> str:
    """Return bytes as Python prints them; but UTF-8 text keeps its letters, as in `b'café'`."""
    start = objects.characters(contents, most).encode("latin-1", "replace")
    if type(contents) is not Ref or start.isascii() or b"\0" in start:
        return repr(start)
    text = text_of_bytes(objects.elements(contents), most)
    return f"b{text!r}" if text else repr(start)


def text_of_value(objects: HprofObjects, node: Ref, base_names: list[str]) -> str | None:
    """Return an object's text, or None if it is of another class or the agent wrote no value."""
    spell = next(filter(None, map(_SPELLERS.get, base_names)), None)
    if not spell or not (numbers := _numbers_of(objects, node)):
        return None
    with suppress(ArithmeticError, TypeError, ValueError):  # from a damaged dump
        text = spell(*numbers)
        return text and text + _zone_of(objects, node)
    return None


def _numbers_of(objects: HprofObjects, node: Ref) -> list[int]:
    names = (f"<value {at}>" for at in count())
    present = takewhile(lambda name: objects.has_field(node, name), names)
    return [objects.number(node, name) for name in present]


def _zone_of(objects: HprofObjects, node: Ref) -> str:
    """Return what follows a time: its offset, or its zone's name or class. A naive one has none."""
    zone = objects.field_or_missing(node, "tzinfo")
    if zone is None or (type(zone) is Ref and objects.class_name(zone) == "builtins.NoneType"):
        return ""
    if type(zone) is not Ref:
        return " (missing)"
    name = objects.text(zone, LONGEST_ZONE) or objects.class_name(zone)
    if objects.class_name(zone) == "datetime.timezone":
        return name.removeprefix("UTC") or "+00:00"
    return f" {name}"


def _date(ordinal: int) -> str:
    return str(date.fromordinal(ordinal))


def _time(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, 1_000_000)
    minutes, second = divmod(seconds, 60)
    hour, minute = divmod(minutes, 60)
    return str(time(hour, minute, second, fraction))


def _decimal(flags: int, exponent: int, length: int, *words: int) -> str | None:
    sign = "-" if flags & _IS_NEGATIVE else ""
    for flag, name in _SPECIAL_NUMBERS.items():
        if flags & flag:
            return sign + name
    if not 0 < length <= len(words):
        return None
    digits = "".join(f"{word % 2**64:0{_DIGITS_IN_WORD}}" for word in reversed(words))
    return str(Decimal(f"{sign}{digits}E{exponent}"))


def _uuid(high: int, low: int) -> str:
    return str(UUID(int=high % 2**64 << 64 | low % 2**64))


_SPELLERS: dict[str, Callable[..., str | None]] = {
    "datetime.date": _date,
    "datetime.time": _time,
    "datetime.datetime": lambda ordinal, microseconds: f"{_date(ordinal)} {_time(microseconds)}",
    "datetime.timedelta": lambda days, microseconds: str(timedelta(days, 0, microseconds)),
    "datetime.timezone": lambda seconds: str(timezone(timedelta(seconds=seconds))),
    "decimal.Decimal": _decimal,
    "uuid.UUID": _uuid,
}
