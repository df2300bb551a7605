"""Places in the program's source, which a dump has as HPROF's stack frames and traces."""

from __future__ import annotations

import sys
from collections import deque
from types import CodeType, FrameType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator, Tuple

    from .shapes import Shape

    Place = Tuple[int, str, str, str, int]  # an id, a function, its variables, a file, a line

MOST_NAMES, LONGEST_NAMES = 256, 4096  # in a tuple and in a text; a longer constant is data
HIGHEST_LINE = 2**31 - 1  # that a record can have


def function_of(code: CodeType) -> str:
    """Return the function's name, which from 3.11 includes its class or outer function."""
    return getattr(code, "co_qualname", code.co_name)


def spelt_in(code: CodeType) -> str:
    """Return the names in the code and the code inside it, a `;`, and its literals that list names.

    By these a redactor knows the names of the source from those that were made from data.
    """
    names: set[str] = set()
    literals: set[str] = set()
    pending: list[Any] = [code]
    while pending:
        each = pending.pop()
        if type(each) is CodeType:
            names.update(each.co_names, each.co_varnames, each.co_cellvars, each.co_freevars)
            pending += each.co_consts
        elif type(each) is tuple:
            pending += each[:MOST_NAMES]
        elif type(each) is str and len(each) <= LONGEST_NAMES:
            words = each.replace(",", " ").split()
            literals.update(words if all(map(str.isidentifier, words)) else ())
    return f"{' '.join(names)};{' '.join(literals)}"


def of_code(shapes: dict[int, Shape]) -> Iterator[Place]:
    """Yield where each code object begins, and where each frame that no thread runs stopped."""

    def place(own: object, code: CodeType, line: int | None) -> Place:
        arguments = " ".join(code.co_varnames[: code.co_argcount])
        variables = f"{arguments};{' '.join(code.co_freevars)}"
        return id(own), function_of(code), variables, code.co_filename, line or 0

    for code in shapes[id(CodeType)].objects if id(CodeType) in shapes else ():
        yield place(code, code, code.co_firstlineno)
    for frame in shapes[id(FrameType)].objects if id(FrameType) in shapes else ():
        yield place(frame, frame.f_code, frame.f_lineno)


def of_bounded_deques(shapes: dict[int, Shape]) -> Iterator[Place]:
    """Yield a place for each deque that has a `maxlen`, as its line: an array has no fields."""
    maxlen_of = vars(deque)["maxlen"].__get__  # which runs no code of a subclass
    for shape in shapes.values():
        for each in shape.objects if type.__subclasscheck__(deque, shape.kind) else ():
            if maxlen := maxlen_of(each):
                yield id(each), "", "", "", min(maxlen, HIGHEST_LINE)


class Allocations:
    """Where tracemalloc saw objects made. Traces are numbered from `first_serial`.

    `serials` is by an object's id, and `traces` has the ids of each serial's places.
    """

    def __init__(self, first_serial: int) -> None:
        self.serials: dict[int, int] = {}
        self.traces: dict[int, list[int]] = {}
        self._first_serial = first_serial
        self._serial_of_stack: dict[tuple[tuple[str, int], ...], int] = {}
        self._place_ids: dict[tuple[str, int], int] = {}

    def add(self, objects: Iterable[Any], check: Callable[[], None]) -> None:
        stack_of = sys.modules["_tracemalloc"]._get_object_traceback
        for each in objects:
            if stack := stack_of(each):
                self.serials[id(each)] = self._serial_of_stack.get(stack) or self._add_trace(stack)
                if not len(self.serials) % 1024:
                    check()

    def places(self) -> Iterator[Place]:
        return ((own, "", "", file, line) for (file, line), own in self._place_ids.items())

    def _add_trace(self, stack: tuple[tuple[str, int], ...]) -> int:
        serial = self._serial_of_stack[stack] = self._first_serial + len(self.traces)
        ids = self._place_ids  # they are odd, as no object's address is
        self.traces[serial] = [ids.setdefault(place, 2 * len(ids) + 1) for place in stack]
        return serial
