"""Naming the addresses in stacks. It waits until a profile is wanted, and holds up no program."""

import re
import threading
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, dropwhile

from ddms_server.native.symbols.demangling import demangled
from ddms_server.native.symbols.dwarf import Call
from ddms_server.native.symbols.files import MappedFile, MappedFiles
from protocol.pprof import Module, ProfileFrame

_ALLOCATING = re.compile(r"operator new|(tc_)?(malloc|calloc|realloc)$|tc_new|AHeapProfile_")


@dataclass(eq=False, slots=True)
class CodeAddress:
    """An address in a process, which is `bias` above the same in its `file`.

    `frames` has what is there, innermost first, once it has been named.
    """

    address: int
    module: Module | None = None
    file: MappedFile | None = None
    bias: int = 0
    frames: tuple[ProfileFrame, ...] = ()


Stack = tuple[CodeAddress, ...]


def placeholder(text: str) -> Stack:
    """A stack that only says why there is none."""
    return (CodeAddress(0, frames=(ProfileFrame(text),)),)


UNKNOWN_STACK = placeholder("[cannot unwind]")


class Symbols:
    """Names the stacks of all the profiled programs, from their `files`. Any thread may use it."""

    def __init__(self) -> None:
        self.files = MappedFiles()
        self._naming = threading.Lock()

    def frames_of(self, stacks: Collection[Stack]) -> list[tuple[ProfileFrame, ...]]:
        """For each stack, without the allocator's entry point."""
        with self._naming:
            _name({each for each in set(chain.from_iterable(stacks)) if not each.frames})
        called = (chain.from_iterable([each.frames for each in stack]) for stack in stacks)
        return [
            tuple(dropwhile(lambda frame: _ALLOCATING.match(frame.function), frames))
            or UNKNOWN_STACK[0].frames
            for frames in called
        ]


def _name(locations: Collection[CodeAddress]) -> None:
    unknown = [Call(b"", b"", 0)]
    files = {each.file for each in locations if each.file}
    binaries = {file: file.binary for file in files if file.can_give_names()}
    calls = {}
    for each in locations:
        binary = binaries.get(each.file) if each.file else None
        calls[each] = binary.calls_at(each.address - each.bias) if binary else unknown
    names = demangled({call.function for found in calls.values() for call in found})
    for location, found in calls.items():
        location.frames = tuple(
            ProfileFrame(
                names[call.function] or _where(location),
                call.file.decode(errors="replace"),
                call.line,
                location.address,
                location.module,
                is_inlined=depth < len(found),
            )
            for depth, call in enumerate(found, 1)
        )


def _where(location: CodeAddress) -> str:
    if not (module := location.module):
        return "[unknown]"
    offset = location.address - module.start + module.offset
    return f"{module.path.rpartition('/')[2]}+{offset:#x}"
