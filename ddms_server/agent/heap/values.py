"""The values of dates, decimals and UUIDs, which lie in no object that a dump could refer to.

They are written as numbers, in fields that would otherwise be padding. A reader uses only the
type's own C getters and the members of its C structure.
"""

from __future__ import annotations

import sys

from ..interpreter import pointers, reflect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

WORD_MASK = 2**64 - 1


class ValueReader:
    """How to read the instances of a base class. This one finds nothing."""

    FIELD_COUNT = 0

    def __init__(self, base: type) -> None:
        self._attributes = reflect.named_items(reflect.class_dict(base))

    def words(self, instance: Any) -> list[int]:
        """Return a number of 64 bits for each field. They are zeros if it has no value yet."""
        try:
            return [number & WORD_MASK for number in self._numbers(instance)]
        except (AttributeError, LookupError, TypeError):
            return [0] * self.FIELD_COUNT

    def _numbers(self, instance: Any) -> Sequence[int]:
        return ()

    def _get(self, instance: Any, *names: str) -> list[Any]:
        """Return attributes as the base defines them, whatever a subclass has in their place."""
        return [self._attributes[name].__get__(instance, type(instance)) for name in names]


class _Date(ValueReader):
    """Its ordinal, which is 1 for the first day of year 1."""

    FIELD_COUNT = 1

    def _numbers(self, instance: Any) -> Sequence[int]:
        return [self._attributes["toordinal"](instance)]


class _Time(ValueReader):
    """The microseconds since midnight."""

    FIELD_COUNT = 1

    def _numbers(self, instance: Any) -> Sequence[int]:
        hour, minute, second, micro = self._get(instance, "hour", "minute", "second", "microsecond")
        return [((hour * 60 + minute) * 60 + second) * 1_000_000 + micro]


class _DateTime(_Time):
    """That of a date, and that of a time."""

    FIELD_COUNT = 2

    def __init__(self, base: type) -> None:
        super().__init__(base)
        self._date = _Date(reflect.bases(base)[1])

    def _numbers(self, instance: Any) -> Sequence[int]:
        return [*self._date.words(instance), *super()._numbers(instance)]


class _TimeDelta(ValueReader):
    """The days, and the microseconds beyond them."""

    FIELD_COUNT = 2

    def _numbers(self, instance: Any) -> Sequence[int]:
        days, seconds, micro = self._get(instance, "days", "seconds", "microseconds")
        return days, seconds * 1_000_000 + micro


class _TimeZone(ValueReader):
    """The seconds that it is ahead of UTC."""

    FIELD_COUNT = 1

    def _numbers(self, instance: Any) -> Sequence[int]:
        offset = self._attributes["utcoffset"](instance, None)
        delta = _TimeDelta(reflect.bases(type(offset))[-2])  # the one before `object`
        days, micro = delta._numbers(offset)
        return [days * 86_400 + micro // 1_000_000]


class _Decimal(ValueReader):
    """libmpdec's flags, exponent and count of words; then the lowest words, of 19 digits each.

    Its methods are not used, since they would give the thread a decimal context.
    """

    _FLAGS, _EXPONENT, _LENGTH, _DATA = 1, 2, 4, 6  # words of `PyDecObject`
    _MOST_WORDS = 4  # as many as the object itself has room for
    FIELD_COUNT = 3 + _MOST_WORDS

    def _numbers(self, instance: Any) -> Sequence[int]:
        flags = pointers.word(instance, self._FLAGS) & 0xFF
        length, data = pointers.word(instance, self._LENGTH), pointers.word(instance, self._DATA)
        digits = [
            pointers.word_at(data + at * pointers.WORD) if at < length else 0
            for at in range(self._MOST_WORDS)
        ]
        return [flags, pointers.word(instance, self._EXPONENT), length, *digits]


class _Uuid(ValueReader):
    """The two halves of its `int`, which is too large for a dump."""

    FIELD_COUNT = 2

    def __init__(self, base: type) -> None:
        self._slots = reflect.slot_getters(base)

    def _numbers(self, instance: Any) -> Sequence[int]:
        number = self._slots["int"](instance)
        return divmod(number, 2**64) if type(number) is int else (0, 0)


_OF_C_TYPES: dict[str, type[ValueReader]] = {
    "datetime.date": _Date,
    "datetime.time": _Time,
    "datetime.datetime": _DateTime,
    "datetime.timedelta": _TimeDelta,
    "datetime.timezone": _TimeZone,
}
if sys.version_info < (3, 16) and pointers.WORD == 8 and sys.byteorder == "little":
    _OF_C_TYPES["decimal.Decimal"] = _Decimal


def reader_for(kind: type) -> ValueReader | None:
    """Return the reader of the values of a type's instances, or None if there is none."""
    for base in reflect.bases(kind):
        name = reflect.name_of(base)
        if name == "uuid.UUID":
            return _Uuid(base)
        if name in _OF_C_TYPES and reflect.is_written_in_c(base):
            return _OF_C_TYPES[name](base)
    return None
