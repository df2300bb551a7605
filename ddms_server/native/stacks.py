"""From registers and a raw stack to the addresses of its calls. Nothing else of it is kept."""

import os
import re
import struct
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple

from ddms_server.native.symbols.files import FileId, MappedFile, MappedFiles
from ddms_server.native.symbols.naming import UNKNOWN_STACK, CodeAddress, Stack
from ddms_server.native.toolchain import LIBRARY_PREFIX
from ddms_server.native.unwinder import Unwinder
from protocol.heapprofd import ARM64, X86_64, Malloc
from protocol.pprof import Module

LARGEST_MAP = 64 << 20
MOST_REMEMBERED = 50_000
MOST_SHAPES = 64

_MAPPING = re.compile(rb"(?m)^([0-9a-f]+)-([0-9a-f]+) ..(.). ([0-9a-f]+) (\S+) (\d+) +(/.*)$")
_ALLOCATOR = re.compile(rf"/({LIBRARY_PREFIX}|libtcmalloc|(lib)?heapprofd_)[^/]*$")


class _MappedCode(NamedTuple):
    """An executable mapping, with its file if that can be read."""

    module: Module
    file: MappedFile | None


class _LoadedFile(NamedTuple):
    """A file with code, and the addresses that all its mappings cover."""

    id: FileId
    start: int
    end: int
    code: list[Module]


class _Registers(NamedTuple):
    layout: struct.Struct
    numbered: int  # how many of them DWARF has numbers for
    pc: int
    frame: int
    stack: int


_ARCHS = {
    X86_64: _Registers(struct.Struct("<17Q"), numbered=17, pc=16, frame=6, stack=7),
    ARM64: _Registers(struct.Struct("<33Q"), numbered=32, pc=32, frame=29, stack=31),
}


class StackCache:
    """Unwinding is slow, and most stacks have been seen before.

    A stack is the same as an earlier one if it starts from the same registers, and the words that
    unwinding turned on are the same: return addresses, and saved pointers into the stack. Where
    those words lie is its shape.
    """

    def __init__(self, maps_fd: int, pid: int, files: MappedFiles) -> None:
        self._maps_fd, self._pid, self._files = maps_fd, pid, files
        self._unwinder = Unwinder()
        self._code: list[_MappedCode] = []
        self._locations: dict[int, CodeAddress] = {}
        self._shapes: dict[tuple[int, ...], dict[struct.Struct, dict[tuple[int, ...], Stack]]] = {}
        self._remembered = 0
        self.read_map()

    def close(self) -> None:
        self._unwinder.close()
        self._code = []
        self._locations.clear()
        self._forget()

    @property
    def files(self) -> set[MappedFile]:
        """The files with code, as of the last `read_map`."""
        return {each.file for each in self._code if each.file}

    def has_program(self) -> bool:
        """False once it has ended, or made way for another by exec."""
        with suppress(OSError):
            return bool(os.pread(self._maps_fd, 1, 0))
        return False

    def read_map(self) -> bool:
        """Take in the libraries that came, went or changed, and say whether any did."""
        text = bytearray()
        with suppress(OSError):
            while len(text) < LARGEST_MAP and (
                piece := os.pread(self._maps_fd, 1 << 20, len(text))
            ):
                text += piece
        loaded = [
            (each, self._files.open(each.id, self._pid)) for each in _files_with_code(bytes(text))
        ]
        code = [_MappedCode(module, file) for each, file in loaded for module in each.code]
        code.sort(key=_start_of)
        if code == self._code or not self.has_program():
            return False
        self._unwinder.report(
            (file.lasting_path, each.start, each.end) for each, file in loaded if file
        )
        if not {*self._code} <= {*code}:  # another library may now be where one was
            self._locations.clear()
        self._locations = {pc: each for pc, each in self._locations.items() if each.module}
        self._code = code
        self._forget()
        return True

    def of(self, record: Malloc) -> Stack:
        if (arch := _ARCHS.get(record.arch)) is None:
            return UNKNOWN_STACK
        registers, base, memory = (
            arch.layout.unpack_from(record.registers),
            record.stack_pointer,
            record.stack,
        )
        frame = registers[arch.frame] - base
        frame = frame if 0 <= frame <= len(memory) else -1  # else it is no frame pointer
        start = (registers[arch.pc], registers[arch.stack], base, frame, len(memory))
        for shape, known in self._shapes.get(start, {}).items():
            if stack := known.get(shape.unpack_from(memory)):
                return stack
        pcs, words = self._unwind(arch, registers, record)
        if (
            any(pc not in self._locations and not self._code_at(pc) for pc in pcs)
            and self.read_map()
        ):
            pcs, words = self._unwind(arch, registers, record)
        stack = tuple(dropwhile(_is_allocator, map(self._location_of, pcs))) or UNKNOWN_STACK
        returns = {pc + 1 for pc in pcs} | {*pcs}
        turning = {
            at: word
            for at, word in sorted(words.items())
            if word in returns or 0 <= word - base <= len(memory)
        }
        self._remember(start, turning, stack)
        return stack

    def _unwind(
        self, arch: _Registers, registers: tuple[int, ...], record: Malloc
    ) -> tuple[list[int], dict[int, int]]:
        """The frames' addresses, and each word that was read by its offset."""
        words: dict[int, int] = {}

        def read_word(address: int) -> int | None:
            at = address - record.stack_pointer
            if at % 8 or not 0 <= at <= len(record.stack) - 8:
                return None
            return words.setdefault(at, int.from_bytes(record.stack[at : at + 8], "little"))

        return self._unwinder.unwind(
            registers[: arch.numbered], registers[arch.pc], read_word
        ), words

    def _remember(self, start: tuple[int, ...], turning: dict[int, int], stack: Stack) -> None:
        if self._remembered >= MOST_REMEMBERED:
            self._forget()
        self._remembered += 1
        form = "<" + "".join(f"{at - last - 8}xQ" for last, at in pairwise([-8, *turning]))
        shapes = self._shapes.setdefault(start, {})
        shape = next((each for each in shapes if each.format == form), None) or struct.Struct(form)
        shapes.setdefault(shape, {})[tuple(turning.values())] = stack
        if len(shapes) > MOST_SHAPES:
            del shapes[next(iter(shapes))]

    def _forget(self) -> None:
        self._shapes.clear()
        self._remembered = 0

    def _code_at(self, pc: int) -> _MappedCode | None:
        place = bisect(self._code, pc, key=_start_of)
        return code if place and pc < (code := self._code[place - 1]).module.end else None

    def _location_of(self, pc: int) -> CodeAddress:
        if pc not in self._locations:
            self._locations[pc] = self._locate(pc)
        return self._locations[pc]

    def _locate(self, pc: int) -> CodeAddress:
        if not (code := self._code_at(pc)):
            return CodeAddress(pc)
        if code.file:
            self._files.keep(code.file)
        if not (code.file and code.file.binary):
            return CodeAddress(pc, code.module)
        module = code.module._replace(build_id=code.file.binary.build_id)
        return CodeAddress(pc, module, code.file, bias=self._unwinder.bias_at(pc))


def _start_of(code: _MappedCode) -> int:
    return code.module.start


def _files_with_code(maps: bytes) -> Iterator[_LoadedFile]:
    for (device, inode, path), group in groupby(_MAPPING.findall(maps), key=lambda row: row[4:]):
        rows = [(int(a, 16), int(b, 16), int(offset, 16), x) for a, b, x, offset, *_ in group]
        file = FileId.listed_as(path, device, int(inode))
        name = file.path.decode(errors="replace")
        if code := [Module(name, *row[:3]) for row in rows if row[3] == b"x"]:
            # A library that is also mapped as data begins at the last offset 0 before its code.
            starts = [row[0] for row in rows if row[2] == 0 and row[0] <= code[0].start]
            yield _LoadedFile(file, max(starts, default=rows[0][0]), rows[-1][1], code)


def _is_allocator(location: CodeAddress) -> bool:
    return bool(location.module and _ALLOCATOR.search(location.module.path))
