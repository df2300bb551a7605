"""A source map's `mappings`, decoded into arrays. A large one has millions of numbers.

No library does it: Sentry's `symbolic` has no wheel for Windows, and the others are not kept up.
"""

import string
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array

ABSENT = -1  # for a segment's source or name

_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_COMMA, _SEMICOLON, _INVALID = 64, 65, 255
_CODES = np.full(256, _INVALID, np.uint8)
_CODES[list(f"{_DIGITS},;".encode())] = range(_SEMICOLON + 1)
_DIGIT_BITS = 5
_GOES_ON = 1 << _DIGIT_BITS  # the bit of a digit which says that another follows
_MOST_DIGITS = 7  # of a 32-bit number
_FIELD_COUNTS = (1, 4, 5)  # a column; with a source, its line and column; and with a name
_COLUMN_BITS = 32


class Segments(NamedTuple):
    """For each piece of a script, where it is there and in a source. All counts are from 0.

    `keys` are made by `key_of`, from the line and the column in the script.
    """

    keys: Array
    sources: Array
    source_lines: Array
    source_columns: Array
    names: Array

    @property
    def lines(self) -> Array:
        return self.keys >> _COLUMN_BITS

    @property
    def columns(self) -> Array:
        return self.keys & ((1 << _COLUMN_BITS) - 1)

    @property
    def last_place(self) -> tuple[int, int]:
        return divmod(int(self.keys[-1]), 1 << _COLUMN_BITS)

    def covering(self, line: int, column: int) -> int | None:
        """Return the last segment of a line that begins at a column or before it, if any."""
        at = int(self.keys.searchsorted(key_of(line, column), "right")) - 1
        return at if at >= 0 and self.keys[at] >= key_of(line, 0) else None

    def beginning_at(self, line: int, column: int) -> int | None:
        """Return the segment that begins just there, if there is one."""
        at = self.covering(line, column)
        return at if at is not None and self.keys[at] == key_of(line, column) else None

    def moved(self, *, line: int, column: int, source: int, name: int) -> "Segments":
        """Return a section's segments, shifted by its place and by earlier sources and names."""
        return self._replace(
            keys=self.keys + np.where(self.lines == 0, key_of(line, column), key_of(line, 0)),
            sources=np.where(self.sources == ABSENT, ABSENT, self.sources + source),
            names=np.where(self.names == ABSENT, ABSENT, self.names + name),
        )


def key_of(line: int, column: int) -> int:
    """Return a number by which places sort."""
    return (line << _COLUMN_BITS) + column


def joined(parts: list[Segments]) -> Segments:
    """Return all the segments of one part or more, in the script's order."""
    whole = Segments(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
    if (np.diff(whole.keys) >= 0).all():
        return whole
    order = whole.keys.argsort(kind="stable")
    return Segments(*(each[order] for each in whole))


def decoded(mappings: str, *, source_count: int, name_count: int) -> Segments:
    """Return the segments in the order of their writing. Raises `ValueError` if they are bad."""
    codes = _CODES[np.frombuffer(f";{mappings};".encode(), np.uint8)]
    if (codes == _INVALID).any():
        raise ValueError("its `mappings` have a character that is no digit")
    starts, numbers = _numbers_in(codes)
    firsts = np.flatnonzero(codes[starts - 1] >= _COMMA)
    field_counts = np.diff(firsts, append=len(numbers))
    if not np.isin(field_counts, _FIELD_COUNTS).all():
        raise ValueError("its `mappings` have a segment of the wrong length")

    def field(index: int, *, below: int) -> Array:
        """Return one field of each segment. It is written as the difference from the last."""
        has_it = np.flatnonzero(field_counts > index)
        sums = numbers[firsts[has_it] + index].cumsum()
        if sums.min(initial=0) < 0 or sums.max(initial=-1) >= below:
            raise ValueError("its `mappings` lead to a source, a name or a place that cannot be")
        values = np.full(len(firsts), ABSENT, np.int32)
        values[has_it] = sums
        return values

    lines = np.flatnonzero(codes == _SEMICOLON).searchsorted(starts[firsts]) - 1
    return Segments(
        keys=(lines << _COLUMN_BITS) + _columns(lines, steps=numbers[firsts]),
        sources=field(1, below=source_count),
        source_lines=field(2, below=2**31),
        source_columns=field(3, below=2**31),
        names=field(4, below=name_count),
    )


def _numbers_in(codes: Array) -> tuple[Array, Array]:
    """Return where each number begins, and its value. The codes begin and end with a separator."""
    is_digit = codes < _COMMA
    goes_on = is_digit & (codes >= _GOES_ON)
    if (goes_on[:-1] & ~is_digit[1:]).any():
        raise ValueError("its `mappings` have a number that is cut short")
    starts = np.flatnonzero(is_digit[1:] & ~goes_on[:-1]) + 1
    values = (codes[starts] % _GOES_ON).astype(np.int64)
    longer = np.flatnonzero(goes_on[starts])
    for place in range(1, _MOST_DIGITS):
        digits = codes[starts[longer] + place].astype(np.int64)
        values[longer] |= digits % _GOES_ON << _DIGIT_BITS * place
        longer = longer[digits >= _GOES_ON]
    if len(longer):
        raise ValueError("its `mappings` have a number that is too large")
    is_negative = (values & 1).astype(bool)
    values >>= 1
    return starts, np.negative(values, out=values, where=is_negative)


def _columns(lines: Array, steps: Array) -> Array:
    """Return each segment's column, by summing the steps from the start of its line."""
    sums = steps.cumsum()
    firsts = np.flatnonzero(np.diff(lines, prepend=-1))
    columns = sums - np.repeat((sums - steps)[firsts], np.diff(firsts, append=len(lines)))
    if columns.min(initial=0) < 0 or columns.max(initial=0) >> _COLUMN_BITS:
        raise ValueError("its `mappings` lead to a column that cannot be")
    return np.asarray(columns)
