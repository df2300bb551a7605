"""The calls at an address, inlined ones too, from a file's DWARF.

DWARF is a tree of *entries*. At the top are the *units*, one for each source file. A unit has its
functions, and a function has the calls that were inlined into it, each with its address ranges and
the line that it was called from. libdw would search a whole unit for each address. We sort the
ranges below an entry the first time that an address falls into it, so a later address costs one
bisection for each level, and what no address falls into is never read.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from ctypes import CFUNCTYPE, byref, c_int, c_uint64, c_void_p, create_string_buffer, string_at
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from ddms_server.native import libdw

DEEPEST = 200

_TAG_BLOCK, _TAG_INLINED_CALL, _TAG_FUNCTION, _TAG_NAMESPACE = 0x0B, 0x1D, 0x2E, 0x39
_ORIGIN, _SPECIFICATION, _CALL_FILE, _CALL_LINE = 0x31, 0x47, 0x58, 0x59
_LINKAGE_NAME, _OLD_LINKAGE_NAME = 0x6E, 0x2007
_LANGUAGES_WITH_SCOPES = {0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B}  # the versions of C++
_ENTRY_SIZE = 32  # of a `Dwarf_Die`, which begins with the address of its bytes

Entry = bytes  # a copy of one. libdw may note its abbreviation there, so it is shared with nothing
T = TypeVar("T")


class Call(NamedTuple):
    """`function` is mangled if the compiler gave it such a name."""

    function: bytes
    file: bytes
    line: int


class Ranges(Generic[T]):
    """Values by ranges of addresses, which do not overlap."""

    def __init__(self, ranges: Iterable[tuple[int, int, T]]) -> None:
        self._ranges = sorted(ranges, key=lambda each: each[0])
        self._starts = [start for start, _, _ in self._ranges]

    def at(self, address: int) -> T | None:
        if place := bisect(self._starts, address):
            _, end, value = self._ranges[place - 1]
            return value if address < end else None
        return None


class _Reader:
    """libdw's calls on entries. Their results pass through its buffers: not for two threads."""

    def __init__(self) -> None:
        self.dw = libdw.load()
        self._entry = create_string_buffer(_ENTRY_SIZE)
        self._attribute = create_string_buffer(_ENTRY_SIZE)
        self._words = [c_uint64() for _ in range(3)]
        self._word_addresses = list(map(byref, self._words))

    def children(self, parent: Entry) -> list[tuple[int, Entry]]:
        """Each with its tag."""
        dw, entry, found = self.dw, self._entry, []
        entry.raw = parent
        status = dw.dwarf_child(entry, entry)
        while status == 0:
            found.append((dw.dwarf_tag(entry), entry.raw))
            status = dw.dwarf_siblingof(entry, entry)
        return found

    def ranges(self, entry: Entry) -> list[tuple[int, int]]:
        """Code that the linker has dropped begins at 0 or 1, and is left out."""
        _, start, end = self._words
        found, offset = [], 0
        while (offset := self.dw.dwarf_ranges(entry, offset, *self._word_addresses)) > 0:
            if 1 < start.value < end.value:
                found.append((start.value, end.value))
        return found

    def number(self, entry: Entry, name: int) -> int | None:
        attribute = self.dw.dwarf_attr(entry, name, self._attribute)
        is_there = self.dw.dwarf_formudata(attribute, self._word_addresses[0]) == 0
        return self._words[0].value if is_there else None

    def text(self, entry: Entry, name: int) -> bytes | None:
        """Its own, or that of its declaration."""
        attribute = self.dw.dwarf_attr_integrate(entry, name, self._attribute)
        return self.dw.dwarf_formstring(attribute) or None

    def referred(self, entry: Entry, name: int) -> Entry | None:
        attribute = self.dw.dwarf_attr(entry, name, self._attribute)
        return self._entry.raw if self.dw.dwarf_formref_die(attribute, self._entry) else None

    def unit_of(self, entry: Entry) -> Entry:
        self.dw.dwarf_diecu(entry, self._entry, None, None)
        return self._entry.raw


class _Names:
    """GCC gives no mangled name to what is private to a file, as lambdas are. We build one."""

    def __init__(self, reader: _Reader) -> None:
        self._reader = reader
        self._children: dict[int, tuple[list[int], list[tuple[int, Entry]]]] = {}
        self._known: dict[int, bytes] = {}

    def of(self, entry: Entry, *, has_scopes: bool) -> bytes:
        reader = self._reader
        if mangled := reader.text(entry, _LINKAGE_NAME) or reader.text(entry, _OLD_LINKAGE_NAME):
            return mangled
        if not has_scopes:
            return reader.dw.dwarf_diename(entry) or b""
        declared = self._declaration(entry)
        if (place := _place_of(declared)) not in self._known:
            self._known[place] = b"::".join(self._path_to(declared))
        return self._known[place]

    def _declaration(self, entry: Entry) -> Entry:
        for name in (_ORIGIN, _ORIGIN, _SPECIFICATION):  # with link-time optimisation, two origins
            entry = self._reader.referred(entry, name) or entry
        return entry

    def _path_to(self, wanted: Entry, depth: int = 0) -> list[bytes]:
        """An entry lies between its parent and that one's next sibling."""
        reader, place = self._reader, _place_of(wanted)
        entry, path = reader.unit_of(wanted), list[bytes]()
        while _place_of(entry) != place and len(path) + depth < DEEPEST:
            if _place_of(entry) not in self._children:
                found = reader.children(entry)
                self._children[_place_of(entry)] = [_place_of(each) for _, each in found], found
            places, children = self._children[_place_of(entry)]
            if not (index := bisect(places, place)):
                break
            tag, entry = children[index - 1]
            if tag == _TAG_FUNCTION and (declared := self._declaration(entry)) != entry:
                path = self._path_to(declared, depth + 10)
            elif name := reader.dw.dwarf_diename(entry):
                path.append(name)
            elif tag != _TAG_BLOCK:
                path.append(b"(anonymous namespace)" if tag == _TAG_NAMESPACE else b"{lambda}")
        return path


class _Scope:
    """A function, or a call that was inlined."""

    def __init__(self, unit: "_Unit", entry: Entry) -> None:
        self._unit, self._entry = unit, entry

    @cached_property
    def name(self) -> bytes:
        return self._unit.names.of(self._entry, has_scopes=self._unit.has_scopes)

    @cached_property
    def called_from(self) -> tuple[bytes, int]:
        number = self._unit.reader.number
        return self._unit.file(number(self._entry, _CALL_FILE)), number(
            self._entry, _CALL_LINE
        ) or 0

    @cached_property
    def inlined(self) -> "Ranges[_Scope]":
        reader, found, parents = self._unit.reader, [], [self._entry]
        while parents:
            for tag, entry in reader.children(parents.pop()):
                if tag == _TAG_BLOCK:
                    parents.append(entry)
                elif tag == _TAG_INLINED_CALL:
                    scope = _Scope(self._unit, entry)
                    found += [(start, end, scope) for start, end in reader.ranges(entry)]
        return Ranges(found)


class _Unit:
    """With split DWARF, `lines` is the skeleton, and `code` the unit in the other file."""

    def __init__(self, reader: _Reader, names: _Names, lines: Entry, code: Entry) -> None:
        self.reader, self.names = reader, names
        self._lines, self._code = lines, code

    @cached_property
    def has_scopes(self) -> bool:
        return self.reader.dw.dwarf_srclang(self._code) in _LANGUAGES_WITH_SCOPES

    @cached_property
    def functions(self) -> Ranges[_Scope]:
        found: list[tuple[int, int, _Scope]] = []

        def add(address: int, _: int) -> int:
            if ranges := self.reader.ranges(entry := string_at(address, _ENTRY_SIZE)):
                scope = _Scope(self, entry)
                found.extend((start, end, scope) for start, end in ranges)
            return 0

        self.reader.dw.dwarf_getfuncs(
            self._code, CFUNCTYPE(c_int, c_void_p, c_void_p)(add), None, 0
        )
        return Ranges(found)

    def line_at(self, address: int) -> tuple[bytes, int]:
        dw, number = self.reader.dw, c_int()
        if not (row := dw.dwarf_getsrc_die(self._lines, address)):
            return b"", 0
        dw.dwarf_lineno(row, byref(number))
        return dw.dwarf_linesrc(row, None, None) or b"", max(number.value, 0)

    def file(self, index: int | None) -> bytes:
        if index is None or not self._files:
            return b""
        return self.reader.dw.dwarf_filesrc(self._files, index, None, None) or b""

    @cached_property
    def _files(self) -> int | None:
        files = c_void_p()
        self.reader.dw.dwarf_getsrcfiles(self._lines, byref(files), None)
        return files.value


class Dwarf:
    """`handle` is libdw's. Not for two threads at once."""

    def __init__(self, handle: Any) -> None:
        self._units = Ranges(_units_in(handle))

    def calls_at(self, address: int) -> list[Call]:
        """Innermost first; the last is the function that has the code. Its name may be empty."""
        if not (unit := self._units.at(address)):
            return []
        scopes, scope = list[_Scope](), unit.functions.at(address)
        while scope and len(scopes) < DEEPEST:
            scopes.append(scope)
            scope = scope.inlined.at(address)
        calls, place = [], unit.line_at(address)
        for scope in reversed(scopes):
            calls.append(Call(scope.name, *place))
            place = scope.called_from
        return calls or [Call(b"", *place)]


def _units_in(handle: Any) -> Iterator[tuple[int, int, _Unit]]:
    """By their own ranges, since Clang leaves out the table that libdw would use."""
    names = _Names(reader := _Reader())
    last, top, split = c_void_p(), *(create_string_buffer(_ENTRY_SIZE) for _ in range(2))
    while reader.dw.dwarf_get_units(handle, last, byref(last), None, None, top, split) == 0:
        unit = _Unit(reader, names, top.raw, split.raw if _place_of(split.raw) else top.raw)
        for start, end in reader.ranges(top.raw):
            yield start, end, unit


def _place_of(entry: Entry) -> int:
    return int.from_bytes(entry[:8], "little")
