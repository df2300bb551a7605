"""Dividing a process's memory by what /proc shows."""

import json
import subprocess
import sys

import psutil
import pytest
import trio

from ddms_server.local.accounting.areas import areas_in
from ddms_server.local.accounting.glibc import MallocUse
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.process import LocalProcess
from ddms_server.model.memory_account import MemoryPart
from tests.support.daemon import until

KIB, MIB = 1 << 10, 1 << 20

FRAGMENTED = """
import ctypes, json, os, sys, threading
kept = []
def fragment():
    blocks = [b"x" * (600 + number % 4000) for number in range(6000)]
    kept.extend([*blocks[::3], b"x" * (33 << 20)])
worker = threading.Thread(target=fragment)
worker.start(); worker.join(); fragment()
while len(os.listdir("/proc/self/task")) > 1:  # a thread frees its cache after `join` has returned
    os.sched_yield()
class Info(ctypes.Structure):
    _fields_ = [("figures", ctypes.c_int * 10)]
mallinfo = ctypes.CDLL(None).mallinfo
mallinfo.restype = Info
figures = mallinfo().figures
print(json.dumps({"in_arenas": figures[7], "mapped": figures[4]}), flush=True)
sys.stdin.read()
"""


def mapping(span, permissions="rw-p", file="", *, kib=0, pss=0, swap=0, flags="ac"):
    return (
        f"{span} {permissions} 00000000 00:00 0      {file}\n"
        f"Rss: 99999 kB\nPss: {pss} kB\nAnonymous: {kib} kB\nSwap: {swap} kB\nSwapPss: 7 kB\n"
        f"VmFlags: rd {flags} \n"
    )


def survey_of(*mappings):
    return Survey(areas_in("".join(mappings)))


def test_areas_are_told_apart_by_their_shape():
    account = survey_of(
        mapping("00400000-00500000", "r-xp", "/usr/bin/a shop"),
        mapping("00500000-00510000", file="/usr/bin/a shop", kib=1),
        mapping("01000000-01100000", file="[heap]", kib=100, swap=20),
        mapping("7f0000000000-7f0000100000", kib=200, flags="nr"),
        mapping("7f0000100000-7f0004000000", "---p", flags="nr"),
        mapping("7f0004000000-7f0004040000", kib=5, flags="nr"),  # V8's page, aligned by chance
        mapping("7f1000000000-7f1000001000", "---p", flags=""),
        mapping("7f1000001000-7f1000801000", kib=40),
        mapping("7f2000000000-7f2000001000", "---p", flags="nr"),  # reserved, and no guard
        mapping("7f2000001000-7f2000801000", kib=6),
        mapping("7f3000000000-7f3000100000", "rwxp", kib=8),
        mapping("7f4000000000-7f4000100000", "rw-s", "/dev/zero (deleted)", pss=3),
        mapping("7f5000000000-7f5000100000", "rw-s", "/data/table.db", pss=900),
        mapping("7ffd00000000-7ffd00100000", file="[stack]", kib=4),
    ).account()
    sizes = {part.name: part.bytes // KIB for part in account.parts}
    assert sizes == {"malloc": 320, "threads": 44, "other": 11, "code": 9, "shared": 3}
    assert account.process_bytes == 387 * KIB


def test_an_allocators_figures_are_cut_to_what_is_resident():
    survey = survey_of(
        mapping("01000000-02000000", file="[heap]", kib=1000),
        mapping("7f0000001000-7f0100000000", kib=500),
    )
    survey.malloc = MallocUse(in_arenas=300 * KIB, mapped=4000 * MIB)
    assert survey.settle_malloc() == 4000 * MIB - 500 * KIB
    assert survey.account().parts == [MemoryPart("malloc", 1500 * KIB, unused_bytes=700 * KIB)]


def test_a_webassembly_memory_is_no_arena_of_mallocs():
    survey = survey_of(
        mapping("7f0080000000-7f0081000000", kib=9000, flags="nr"),
        mapping("7f0081000000-7f0280000000", "---p", flags="nr"),
    )
    assert survey.account().parts == [MemoryPart("other", 9000 * KIB)]


def test_an_arena_that_went_on_in_plain_mappings_is_still_mallocs():
    survey = survey_of(
        mapping("01000000-01100000", file="[heap]", kib=1024),
        mapping("7f0000001000-7f0001001000", kib=5000),
    )
    survey.malloc = MallocUse(in_arenas=4 * MIB, mapped=0)
    survey.settle_malloc()
    assert survey.account().parts[0] == MemoryPart("malloc", 4 * MIB, unused_bytes=0)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_mallocs_lists_are_read_as_malloc_itself_reads_them():
    command = [sys.executable, "-S", "-c", FRAGMENTED]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        own = json.loads(program.stdout.readline())
        # Until it waits, chunks move from bin to bin, and one may be counted in both.
        until(lambda: psutil.Process(program.pid).status() == psutil.STATUS_SLEEPING)
        with LocalProcess(program.pid) as process:
            survey = trio.run(Survey.of, process)
    assert survey.malloc.mapped == own["mapped"] >= 66 * MIB
    assert survey.malloc.in_arenas == pytest.approx(own["in_arenas"], abs=100 * KIB)
    survey.settle_malloc()
    malloc = survey.account().parts[0]
    assert malloc.name == "malloc"
    assert malloc.unused_bytes > 10 * MIB
