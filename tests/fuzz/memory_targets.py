"""What is read of a process's memory: its mappings, and malloc's lists."""

import struct
from array import array

from ddms_server.files.runs import LeftDump
from ddms_server.local.accounting import glibc
from ddms_server.local.accounting.areas import Area
from ddms_server.service.runs.exit_facts import facts_of_exit
from tests.fuzz.registry import saved, target

ARENA_WORDS = 275


def _memory_notes(_):
    rows = "00000000 00:00 0  {}\nPss: 4 kB\nAnonymous: 8 kB\nSwap: 0 kB\nVmFlags: rd nr\n".format
    smaps = (
        f"1000-9000 rw-p {rows('')}9000-a000 rw-p {rows('[heap]')}b000-c000 rw-s {rows('/SYSV')}"
    )
    return [struct.pack(">qqq", 0x8000, 0x2000, 0x1000) + smaps.encode()]


@target(_memory_notes)
def memory_note(data, folder):
    """The copy of `smaps` that a JVM leaves beside its dump at exit."""
    path = saved(folder / "exit.hprof", b"")
    left = LeftDump(path, runtime="jvm", pid=7, name=None, is_of_oom=False)
    saved(left.memory_note, data)
    if facts := facts_of_exit(left):
        assert facts.account.process_bytes == sum(part.bytes for part in facts.account.parts)
    return bool(facts)


def _malloc_memory(_):
    """Return an arena at address 0, then a chunk of a bin, one of a fast bin, and the top."""
    words = [0] * ARENA_WORDS
    in_bin, in_fast_bin, top = (8 * (ARENA_WORDS + 4 * number) for number in range(3))
    for place in range(14, 268, 2):  # each empty bin links to itself
        words[place] = words[place + 1] = 8 * place - 16
    head, words[14], words[15] = words[14], in_bin, in_bin
    words[2], words[12], words[273] = in_fast_bin, top, 4096
    words += [0, 33, head, head, 0, 33, 0, 0, 0, 1025, 0, 0]
    return [array("Q", words).tobytes()]


@target(_malloc_memory)
def malloc_lists(data, folder):
    """A file stands for the memory of a process, which may be changing or corrupt."""
    libc = Area(0, 8 * ARENA_WORDS, "rw-p", "/lib/libc.so.6", flags=[], held_bytes=0)
    use = glibc.malloc_use(saved(folder / "mem", data), [libc])
    assert not use or min(use) >= 0
    return bool(use)
