"""The one codec between dataclasses and JSON values, which follows their declared types.

A field's key is its name, less a trailing underscore, unless its metadata gives another `key`.
One whose metadata says that it is `rare` is left out while it is None.
A `datetime` is written as ISO 8601, and a `Path` as text.

It is our own because importing msgspec or cattrs would add 15 to 30 ms to every command.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin, get_type_hints

LARGEST_NUMBER = 2**62 - 1  # so that the sum of two still fits in 64 bits

_BEYOND_ANY_FIGURE = 2**64
_PLAIN = (str, NoneType, int, float)

T = TypeVar("T")
_Reader = Callable[[Any], Any]


class Serializable:
    """A dataclass that can be written as JSON, and read back."""

    def to_json(self) -> dict[str, Any]:
        return cast(dict[str, Any], to_json(self))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return from_json(cls, data)


class SelfWriting(ABC):
    """A value that is no dataclass, and knows its own JSON."""

    @abstractmethod
    def to_json(self) -> Any: ...


class DeclaredField:
    """A dataclass's field. `types` has the members of its union, or else its only type."""

    def __init__(self, field: dataclasses.Field[Any], hint: Any) -> None:
        self.name, self.default, self.metadata = field.name, field.default, field.metadata
        self.key: str = field.metadata.get("key", field.name.rstrip("_"))
        self.is_rare: bool = field.metadata.get("rare", False)
        self.is_required = field.default is field.default_factory is dataclasses.MISSING
        self.hint = hint
        self.types = get_args(hint) if _is_union(hint) else (hint,)
        self.read = _reader_for(hint)


_known_fields: dict[type, list[DeclaredField]] = {}


def fields_of(kind: type) -> list[DeclaredField]:
    """Return a dataclass's fields. Its types are looked into only once."""
    if kind not in _known_fields:
        hints = get_type_hints(kind)
        _known_fields[kind] = [DeclaredField(f, hints[f.name]) for f in dataclasses.fields(kind)]
    return _known_fields[kind]


def iso_time(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def to_json(value: Any) -> Any:
    """Return the value as lists, dicts and plain values, which `json.dumps` can write."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return iso_time(value)
    if isinstance(value, PurePath):
        return str(value)
    if type(value) not in _known_fields and isinstance(value, SelfWriting):
        return value.to_json()
    data = {}
    for field in fields_of(type(value)):
        item = getattr(value, field.name)
        if item is None and field.is_rare:
            continue
        data[field.key] = item if isinstance(item, _PLAIN) else to_json(item)  # most need no call
    return data


def from_json(kind: type[T], data: dict[str, Any]) -> T:
    """Return the dataclass that `to_json` wrote. Keys that a later release added are ignored."""
    values = {}
    for field in fields_of(kind):
        if field.key in data:
            item = data[field.key]
            values[field.name] = field.read(item) if field.read and item is not None else item
    return kind(**values)


def check(kind: type, data: dict[str, Any], subject: str) -> None:
    """Raise `ValueError` unless a user's data fits a dataclass of plain fields and lists.

    A value must have its field's first type, or be null if the field may be None. A text may not
    be blank, nor a number negative. The message calls the data `subject`.
    """
    for field in fields_of(kind):
        if field.key in data:
            _check_value(field, data[field.key])
        elif field.is_required:
            raise ValueError(f"{subject} needs `{field.key}`")
    if unknown := data.keys() - {field.key for field in fields_of(kind)}:
        raise ValueError(f"{subject} has no `{min(unknown)[:80]}`")


def fits(hint: Any, value: Any) -> bool:
    """Return whether a user's JSON has the shape of a type, with all that this is made of.

    A number must be finite, and have no more than 64 bits.
    """
    if _is_union(hint):
        return any(fits(member, value) for member in get_args(hint))
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    if get_origin(hint) is list:
        return isinstance(value, list) and all(fits(get_args(hint)[0], item) for item in value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return isinstance(value, dict) and all(
            fits(field.hint, value[field.key]) if field.key in value else not field.is_required
            for field in fields_of(hint)
        )
    if type(value) in (int, float) and not abs(value) < _BEYOND_ANY_FIGURE:  # as NaN is not
        return False
    return type(value) is hint or (hint is float and type(value) is int)


def _check_value(field: DeclaredField, value: Any) -> None:
    if value is None and NoneType in field.types:
        return
    if get_origin(field.hint) is list:
        if not fits(field.hint, value):
            raise ValueError(f"`{field.key}` must be a list of {get_args(field.hint)[0].__name__}")
        return
    wanted, is_number = field.types[0], type(value) in (int, float)
    if type(value) is not wanted and not (is_number and wanted is float):
        raise ValueError(f"`{field.key}` must be of the type {wanted.__name__}")
    if isinstance(value, str) and not value.strip():
        raise ValueError(f"`{field.key}` is empty")
    if is_number and not 0 <= value <= LARGEST_NUMBER:
        raise ValueError(f"`{field.key}` is out of range")


def _is_union(hint: Any) -> bool:
    return get_origin(hint) in (UnionType, Union)


def _reader_for(hint: Any) -> _Reader | None:
    """Return the function that makes this type from JSON, or None if JSON has it as it is."""
    if hint is datetime:
        return datetime.fromisoformat
    if hint is Path:
        return Path
    if get_origin(hint) in (list, Sequence):
        read = _reader_for(get_args(hint)[0])
        return (lambda items: [None if i is None else read(i) for i in items]) if read else list
    if _is_union(hint):
        kinds = [kind for kind in get_args(hint) if _reader_for(kind)]
        if len(kinds) > 1:
            return lambda data: from_json(_first_that_fits(kinds, data), data)
        return _reader_for(kinds[0]) if kinds else None
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return lambda data: from_json(hint, data)
    return None


def _first_that_fits(kinds: list[Any], data: dict[str, Any]) -> Any:
    """Return the first dataclass all of whose keys the data has, or else the last."""
    for kind in kinds[:-1]:
        if all(field.key in data for field in fields_of(kind)):
            return kind
    return kinds[-1]
