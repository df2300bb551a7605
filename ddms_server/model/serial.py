"""Nested dataclasses as JSON values, and back. A field such as `class_` has the key `class`."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

_PLAIN = (str, int, float, bool, NoneType)


def to_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return {name.rstrip("_"): to_json(item) for name, item in vars(value).items()}


def from_json(kind: Any, data: Any) -> Any:
    """`kind` is a type. Keys that it does not know are left out, and nothing else is checked."""
    return None if data is None else _reader(kind)(data)


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    if get_origin(kind) in (list, Sequence):
        return lambda items: [from_json(get_args(kind)[0], item) for item in items]
    if get_origin(kind) is UnionType:
        return partial(_read_one_of, list(filter(_is_compound, get_args(kind))))
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return lambda data: data
    hints = get_type_hints(kind)
    fields = [(f.name, f.name.rstrip("_"), hints[f.name]) for f in dataclasses.fields(kind)]
    return lambda data: kind(
        **{name: from_json(hint, data[key]) for name, key, hint in fields if key in data}
    )


def _is_compound(kind: Any) -> bool:
    return kind not in _PLAIN


def _read_one_of(kinds: list[Any], data: Any) -> Any:
    """Of several dataclasses, it is the first whose fields the data has."""
    for kind in kinds[:-1]:
        if all(field.name.rstrip("_") in data for field in dataclasses.fields(kind)):
            return from_json(kind, data)
    return from_json(kinds[-1], data) if kinds else data
