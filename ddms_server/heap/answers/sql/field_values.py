"""The numbers, texts and flags that a field's objects stand for."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.columns import NO_TYPE, Column

MOST_TEXT_BYTES = 1 << 30  # of one column, in which a shared string is copied for each row

_EXACT_UP_TO = 2.0**53  # beyond this, a float lacks some whole numbers
_NULLS = (b"None", b"null", b"undefined")
_FLAGS = {b"True": True, b"true": True, b"False": False, b"false": False}


@dataclass(frozen=True)
class FieldValues:
    """A field's column, with NULL for a null. If it has ids still, `why_ids` says why."""

    column: Column
    why_ids: str | None = None
    has_only_objects: bool = False


class TextsById:
    """The table `strings` or `scalars`, for looking up many ids at once."""

    def __init__(self, ids: Array, texts: Column) -> None:
        assert texts.text is not None and texts.is_known is not None
        self._ids, self._bounds, self._whole = ids, texts.values, texts.text
        self.is_known = texts.is_known

    @cached_property
    def _order(self) -> Array:
        return self._ids.argsort(kind="stable")

    def rows_of(self, ids: Array) -> Array:
        """Return the row of each id, or -1."""
        if not len(self._ids):
            return np.full(len(ids), -1)
        rows = self._order.take(self._ids.searchsorted(ids, sorter=self._order), mode="clip")
        return np.where(self._ids[rows] == ids, rows, -1)

    def texts(self, rows: Array) -> list[bytes]:
        whole, starts, ends = self._whole.data, self._bounds[rows], self._bounds[rows + 1]
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [whole[start:end].tobytes() for start, end in spans]


def field_values(
    field: Column, *, strings: TextsById, scalars: TextsById, word_ids: Array
) -> FieldValues:
    """Return the values of a column of ids. `word_ids` are the scalars that count as texts."""
    assert field.is_known is not None
    ids, which = np.unique(field.values[field.is_known], return_inverse=True)
    texts = np.full(len(ids), b"", object)
    string_rows, scalar_rows = strings.rows_of(ids), scalars.rows_of(ids)
    is_unknown = np.zeros(len(ids), bool)
    for table, rows in ((strings, string_rows), (scalars, scalar_rows)):
        texts[rows >= 0] = table.texts(rows[rows >= 0])
        is_unknown[rows >= 0] = ~table.is_known[rows[rows >= 0]]

    is_text = (string_rows >= 0) | np.isin(ids, word_ids)
    is_plain = (scalar_rows >= 0) & ~is_text
    is_null = is_plain & np.isin(texts, _NULLS)
    is_flag = is_plain & np.isin(texts, list(_FLAGS))
    sorts = {
        "texts": is_text,
        "numbers": is_plain & ~is_null & ~is_flag,
        "booleans": is_flag,
        "objects": ~is_text & ~is_plain,
    }
    held = [name for name, is_of_sort in sorts.items() if is_of_sort.any()]

    has_value = field.is_known.copy()
    has_value[field.is_known] = ~is_null[which]
    as_ids = Column(field.values, has_value)
    if held == ["objects"]:
        return FieldValues(as_ids, "holds objects", has_only_objects=True)
    if len(held) > 1:
        return FieldValues(as_ids, f"holds {', '.join(held[:-1])} and {held[-1]}")
    if unknown := np.count_nonzero(is_unknown[which]):
        return FieldValues(as_ids, f"holds {held[0]}, and the dump lacks {unknown:,} of them")
    if not held:
        return FieldValues(Column(np.zeros(len(has_value), NO_TYPE), has_value))
    which = (np.cumsum(~is_null) - 1)[which[~is_null[which]]]
    try:
        return FieldValues(_column(held[0], texts[~is_null], which, has_value))
    except (ValueError, OverflowError):
        return FieldValues(as_ids, f"holds {held[0]} that do not fit in a column")


def _column(sort: str, texts: Array, which: Array, has_value: Array) -> Column:
    """Return a column whose rows with a value have `texts[which]`, read as that sort."""
    if sort == "texts":
        return _text_column(texts, which, has_value)
    distinct = np.array([_FLAGS[each] for each in texts]) if sort == "booleans" else _numbers(texts)
    values = np.zeros(len(has_value), distinct.dtype)
    values[has_value] = distinct[which]
    return Column(values, has_value)


def _numbers(texts: Array) -> Array:
    """Return integers, or else floats. Raises `OverflowError` if either would lose whole units."""
    with suppress(ValueError):
        return np.fromiter(map(int, texts), np.int64)
    floats = np.fromiter(map(float, texts), np.float64)
    for text in texts[np.abs(floats) >= _EXACT_UP_TO]:
        if Decimal(text.decode()) != Decimal(repr(float(text))):
            raise OverflowError
    return floats


def _text_column(texts: Array, which: Array, has_value: Array) -> Column:
    lengths = np.zeros(len(has_value) + 1, np.int64)
    lengths[1:][has_value] = np.fromiter(map(len, texts), np.int64)[which]
    if lengths.sum() > MOST_TEXT_BYTES:
        raise OverflowError
    return Column(lengths.cumsum(), has_value, np.frombuffer(b"".join(texts[which]), np.uint8))
