"""Where in its source a code object has instructions, by the tables of Python 3.8 to 3.15."""

from collections.abc import Iterator

# A line; and the columns of an expression that lies within it, or 0 and 0 if they are unknown.
Span = tuple[int, int, int]

_NO_LINE = 0x80  # in the table of 3.10
# The kinds of entry since 3.11, as CPython's InternalDocs/code_objects.md has them.
_ONE_LINE, _NO_COLUMNS, _LONG = 10, 13, 14


def spans_of_pairs(table: bytes, first_line: int) -> Iterator[Span]:
    """Yield the lines in a `co_lnotab`: pairs of a length of code, and the step after it."""
    line = first_line
    for length, step in zip(table[::2], table[1::2], strict=False):
        if length:
            yield line, 0, 0
        line += _signed_byte(step)
    yield line, 0, 0


def spans_of_ranges(table: bytes, first_line: int) -> Iterator[Span]:
    """Yield the lines in a `co_linetable` of 3.10: pairs of a length, and the step before it."""
    line = first_line
    for length, step in zip(table[::2], table[1::2], strict=False):
        if step != _NO_LINE:
            line += _signed_byte(step)
            if length:
                yield line, 0, 0


def spans_of_locations(table: bytes, first_line: int) -> Iterator[Span]:
    """Yield the line and columns of each entry in a `co_linetable` of 3.11 or later."""
    line, stream = first_line, iter(table)
    for head in stream:
        kind = head >> 3 & 15
        if kind < _ONE_LINE:
            rest = next(stream, 0)
            start = kind * 8 + (rest >> 4)
            yield line, start, start + (rest & 15)
        elif kind < _NO_COLUMNS:
            line += kind - _ONE_LINE
            yield line, next(stream, 0), next(stream, 0)
        elif kind == _NO_COLUMNS:
            line += _signed_number(stream)
            yield line, 0, 0
        elif kind == _LONG:
            line += _signed_number(stream)
            more_lines, start, end = _number(stream), _number(stream), _number(stream)
            has_columns = start and end and not more_lines
            yield (line, start - 1, end - 1) if has_columns else (line, 0, 0)


def _signed_byte(byte: int) -> int:
    return byte - 256 if byte >= 128 else byte


def _number(stream: Iterator[int]) -> int:
    """Read a number of up to 36 bits. Each byte has six of them, and a flag if more follow."""
    number = 0
    for shift in (0, 6, 12, 18, 24, 30):
        byte = next(stream, 0)
        number |= (byte & 63) << shift
        if not byte & 64:
            break
    return number


def _signed_number(stream: Iterator[int]) -> int:
    number = _number(stream)
    return -(number >> 1) if number & 1 else number >> 1
