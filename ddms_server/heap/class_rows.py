"""The rows of a histogram or an analysis, kept by column, and made only when they are read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from ddms_server.heap.arrays import Array, joined
from ddms_server.heap.grouping import first_indexes
from ddms_server.heap.namesakes import Namesakes
from ddms_server.heap.results import ClassRow, Histogram
from ddms_server.model.serial import SelfWriting

Row = TypeVar("Row", bound=ClassRow)
Result = TypeVar("Result", bound=Histogram)

_SURROGATES = "surrogatepass"  # a JavaScript name may have half of a pair


class ClassRows(Sequence[Row], SelfWriting, Generic[Row]):
    """`spans` gives each name's part of `text`, and `figures` has a column for each other field."""

    def __init__(self, row_type: type[Row], text: Array, spans: Array, figures: Array) -> None:
        self._row_type, self._text, self._spans, self.figures = row_type, text, spans, figures

    @classmethod
    def of(cls, row_type: type[Row], names: Iterable[str], *figures: Array) -> Self:
        text, spans = joined(name.encode("utf-8", _SURROGATES) for name in names)
        return cls(row_type, text, spans, np.array(figures, np.int64))

    def names(self) -> Iterator[str]:
        text, (starts, ends) = self._text.tobytes(), self._spans.T
        spans = zip(starts.data, ends.data, strict=True)
        return (text[start:end].decode("utf-8", _SURROGATES) for start, end in spans)

    def column(self, field: str) -> Array:
        return np.asarray(self.figures[self._keys.index(field) - 1])

    def picked(self, rows: Array | slice) -> "ClassRows[Row]":
        return ClassRows(self._row_type, self._text, self._spans[rows], self.figures[:, rows])

    def widened(self, row_type: type[Any], column: Array) -> "ClassRows[Any]":
        """Return these as rows of a type that has one more field."""
        return ClassRows(row_type, self._text, self._spans, np.vstack([self.figures, column]))

    def to_json(self) -> list[dict[str, Any]]:
        keys = self._keys
        return [dict(zip(keys, row, strict=True)) for row in self._tuples()]

    def to_part(self) -> dict[str, Array]:
        return {"text": self._text, "spans": self._spans, "figures": self.figures}

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[Row]:
        return (self._row_type(*row) for row in self._tuples())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return list(self.picked(index))
        return next(iter(self.picked(np.array([index]))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or len(self) != len(other):
            return False
        return all(ours == theirs for ours, theirs in zip(self, other, strict=True))

    __hash__ = None  # type: ignore[assignment]

    @property
    def _keys(self) -> list[str]:
        return [field.name for field in fields(self._row_type)]

    def _tuples(self) -> Iterator[tuple[Any, ...]]:
        return zip(self.names(), *(column.data for column in self.figures), strict=True)


def rows_by_name(
    names: list[str], namesakes: Namesakes, *, counts: Array, sizes: Array
) -> ClassRows[ClassRow]:
    """Return a row for each name that has objects, largest first. The arguments are by kind."""
    kinds = np.flatnonzero(counts)
    groups = namesakes.firsts[kinds]
    totals = np.zeros((2, len(names)), np.int64)
    np.add.at(totals[0], groups, counts[kinds])
    np.add.at(totals[1], groups, sizes[kinds])
    groups = groups[np.sort(first_indexes(groups))]
    groups = groups[(-totals[1, groups]).argsort(kind="stable")]
    return ClassRows.of(ClassRow, map(names.__getitem__, groups.data), *totals[:, groups])


def by_column(rows: Sequence[ClassRow]) -> ClassRows[ClassRow]:
    """Return the rows of a histogram of objects as columns, if they are not that already."""
    if isinstance(rows, ClassRows):
        return rows
    figures = np.array([(row.instances, row.shallow_bytes) for row in rows]).reshape(-1, 2)
    return ClassRows.of(ClassRow, (row.name for row in rows), *figures.T)


def differing(tables: list[ClassRows[Row]], *, and_named: Iterable[str]) -> list[list[Row]]:
    """Return the rows of each table, without those that are the same in all and are not named."""
    first, *others = tables
    namesakes = Namesakes(first.names())
    matches = [namesakes.firsts_of(each.names()) for each in others]
    times_alike = np.zeros(len(first) + 1, np.int32)  # the last is for "not in the first"
    for other, in_first in zip(others, matches, strict=True):
        rows = np.flatnonzero(in_first >= 0)
        is_alike = (other.figures[:, rows] == first.figures[:, in_first[rows]]).all(axis=0)
        times_alike[in_first[rows[is_alike]]] += 1
    is_kept = times_alike < len(others)
    is_kept[namesakes.firsts_of(and_named)] = True
    masks = [is_kept[:-1], *(is_kept[in_first] for in_first in matches)]
    return [list(each.picked(mask)) for each, mask in zip(tables, masks, strict=True)]


def with_listed_rows(result: Result) -> Result:
    """Return the result with its classes in a plain list, as a user's program gets it."""
    return replace(result, classes=list(result.classes))


def to_part(result: Histogram) -> dict[str, Any]:
    """Return a result as the index keeps it: JSON, but for rows that are columns."""
    if not isinstance(result.classes, ClassRows):
        return result.to_json()
    return replace(result, classes=[]).to_json() | {"columns": result.classes.to_part()}


def from_part(result_type: type[Result], row_type: type[ClassRow], part: dict[str, Any]) -> Result:
    """Return the result that `to_part` was given."""
    result = result_type.from_json(part)
    if "columns" in part:
        result.classes = ClassRows(row_type, **part["columns"])
    return result
