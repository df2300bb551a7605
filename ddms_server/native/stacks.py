"""From registers and a raw stack to named frames. Of the stack, only addresses are kept."""

import os
import re
import struct
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple

from ddms_server.native.ledger import Stack
from ddms_server.native.libdw import Dwfl
from ddms_server.native.toolchain import LIBRARY_PREFIX
from protocol.heapprofd import ARM64, X86_64, Malloc
from protocol.pprof import Frame, Module

LARGEST_MAP = 64 << 20
MOST_REMEMBERED = 50_000
MOST_SHAPES = 64
UNKNOWN_STACK = (Frame("[cannot unwind]"),)

_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) ..(.). ([0-9a-f]+) \S+ \d+ +(/.*)$", re.MULTILINE)
_ALLOCATOR = re.compile(rf"/({LIBRARY_PREFIX}|libtcmalloc|(lib)?heapprofd_)[^/]*$")
_ALLOCATING = re.compile(r"operator new|(tc_)?(malloc|calloc|realloc)$|tc_new|AHeapProfile_")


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


class Stacks:
    """Unwinding is slow, and most stacks have been seen before.

    A stack is the same as an earlier one if it starts from the same registers, and the words that
    unwinding turned on are the same: return addresses, and saved pointers into the stack. Where
    those words lie is its shape.
    """

    def __init__(self, maps_fd: int) -> None:
        self._maps_fd = maps_fd
        self._dwfl = Dwfl()
        self._modules: list[Module] = []
        self._frames: dict[int, Frame] = {}
        self._shapes: dict[tuple[int, ...], dict[struct.Struct, dict[tuple[int, ...], Stack]]] = {}
        self._remembered = 0
        self.read_map()

    def close(self) -> None:
        self._dwfl.close()

    def has_program(self) -> bool:
        """False once it has ended, or made way for another by exec."""
        with suppress(OSError):
            return bool(os.pread(self._maps_fd, 1, 0))
        return False

    def read_map(self) -> bool:
        """Take in libraries that were loaded or unloaded, and say whether there were any."""
        text = bytearray()
        with suppress(OSError):
            while len(text) < LARGEST_MAP and (
                piece := os.pread(self._maps_fd, 1 << 20, len(text))
            ):
                text += piece
        files = list(_files_with_code(bytes(text)))
        modules = sorted((module for *_, code in files for module in code), key=lambda m: m.start)
        if modules == self._modules or not self.has_program():
            return False
        self._dwfl.report(file[:3] for file in files)
        kept = {*modules, *self._modules} == {*modules}
        self._frames = {pc: frame for pc, frame in self._frames.items() if kept and frame.module}
        self._modules = modules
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
            any(pc not in self._frames and not self._module_at(pc) for pc in pcs)
            and self.read_map()
        ):
            pcs, words = self._unwind(arch, registers, record)
        stack = tuple(dropwhile(_is_allocator, map(self._frame_at, pcs))) or UNKNOWN_STACK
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

        return self._dwfl.unwind(registers[: arch.numbered], registers[arch.pc], read_word), words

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

    def _module_at(self, pc: int) -> Module | None:
        place = bisect(self._modules, pc, key=lambda module: module.start)
        return module if place and pc < (module := self._modules[place - 1]).end else None

    def _frame_at(self, pc: int) -> Frame:
        if pc not in self._frames:
            function, file, line = self._dwfl.describe(pc)
            if (module := self._module_at(pc)) and not function:
                function = (
                    f"{module.path.rpartition('/')[2]}+{pc - module.start + module.offset:#x}"
                )
            self._frames[pc] = Frame(function or "[unknown]", file, max(line, 0), pc, module)
        return self._frames[pc]


def _files_with_code(maps: bytes) -> Iterator[tuple[bytes, int, int, list[Module]]]:
    for path, group in groupby(_MAPPING.findall(maps), key=lambda row: row[4]):
        rows = [(int(a, 16), int(b, 16), int(offset, 16), x) for a, b, x, offset, _ in group]
        name = path.decode(errors="replace")
        if code := [Module(name, *row[:3]) for row in rows if row[3] == b"x"]:
            # A library that is also mapped as data begins at the last offset 0 before its code.
            starts = [row[0] for row in rows if row[2] == 0 and row[0] <= code[0].start]
            yield path, max(starts, default=rows[0][0]), rows[-1][1], code


def _is_allocator(frame: Frame) -> bool:
    in_library = frame.module and _ALLOCATOR.search(frame.module.path)
    return bool(in_library or _ALLOCATING.match(frame.function))
