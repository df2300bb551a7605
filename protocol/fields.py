"""The field types that DDM chunks need and construct lacks."""

from collections.abc import Callable
from typing import Any

from construct import (
    Bytes,
    Check,
    Construct,
    ExprAdapter,
    FocusedSeq,
    GreedyBytes,
    Int32ub,
    Rebuild,
    Select,
    len_,
    this,
)


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", errors="replace")


def units_of(field: str) -> "Construct[Any, Any]":
    """The length of a text field in UTF-16 code units, which is not its `len`."""
    return Rebuild(Int32ub, lambda chunk: len(_utf16(chunk[field])) // 2)


def text_of(units_field: str) -> "Construct[Any, Any]":
    """UTF-16 text. Lone surrogates become U+FFFD, since they can be neither stored nor shown."""
    return ExprAdapter(
        Bytes(lambda chunk: chunk[units_field] * 2),
        lambda data, _: data.decode("utf-16-be", errors="replace"),
        lambda text, _: _utf16(text),
    )


TEXT = FocusedSeq("text", "units" / units_of("text"), "text" / text_of("units"))

FOUR_LETTERS: "Construct[Any, Any]" = ExprAdapter(
    Bytes(4), lambda data, _: data.decode("latin-1"), lambda text, _: text.encode("latin-1")
)

# Swallowing the rest keeps a cut-off field from being misread as the fields after it.
_ABSENT: "Construct[Any, Any]" = ExprAdapter(GreedyBytes, lambda *_: None, lambda *_: b"")


def tail(field: "Construct[Any, Any]") -> "Construct[Any, Any]":
    """A field that older releases do not send: None once the bytes have run out."""
    return Select(field, _ABSENT)


def counted(item: "Construct[Any, Any]", most: int) -> "Construct[Any, Any]":
    """A u4 count and that many items, as a tuple."""
    array = FocusedSeq(
        "entries",
        "count" / Rebuild(Int32ub, len_(this.entries)),
        Check(this.count <= most),
        "entries" / item[this.count],
    )
    return ExprAdapter(array, lambda entries, _: tuple(entries), lambda entries, _: entries)


def record(make: Callable[..., Any], layout: "Construct[Any, Any]") -> "Construct[Any, Any]":
    """`layout`, parsed to and built from a dataclass with the same field names."""
    names = make.__annotations__
    return ExprAdapter(
        layout,
        lambda parsed, _: make(**{name: parsed[name] for name in names}),
        lambda value, _: vars(value),
    )
