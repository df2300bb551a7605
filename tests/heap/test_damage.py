"""A damaged tag must never leave an answer that looks whole."""

import struct
import subprocess
import sys

import pytest

from ddms_server import BadDump, heap
from tests.support import needs, wire
from tests.support.art import Art, top_level

TELLING_TAGS = [0x00, 0x01, 0x02, 0x04, 0x05, 0x0C, 0x1C, 0x2C, 0x7F, 0xA0]


@pytest.fixture
def whole(tmp_path):
    """Its segments hold objects, nothing, only a root, objects again, and classes."""
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z")
    kept = art.bytes(b"kept")
    art.end_segment(), art.end_segment()
    art.root(kept), art.end_segment()
    art.root(art.new("android.app.Activity", mDestroyed=True))
    return art.save(tmp_path / "whole").read_bytes()


def verdict(path, data, at, tag):
    path.write_bytes(data[:at] + bytes([tag]) + data[at + 1 :])
    try:
        result = heap.histogram(path)
    except BadDump as error:
        return "noticed" if "at byte" in str(error) else str(error)
    return "noticed" if result.partial and result.notes else "unnoticed"


def unnoticed(tmp_path, data, records, tags):
    return [
        (at, own, tag)
        for at, own, _ in records
        for tag in tags
        if tag != own and verdict(tmp_path / "damaged", data, at, tag) != "noticed"
    ]


@pytest.mark.usefixtures("slow")
def test_every_value_of_a_segments_tag(tmp_path, whole):
    segments = [each for each in top_level(whole) if each[1] == 0x1C and each[2]]
    assert len(segments) == 4
    assert not unnoticed(tmp_path, whole, segments[:1], range(256))
    assert not unnoticed(tmp_path, whole, segments[1:], [*range(0x30), 0x7F, 0xA0, 0xFE, 0xFF])


def test_an_empty_segment_that_turns_into_an_end(tmp_path, whole):
    empty = [each for each in top_level(whole) if each[1:] == (0x1C, b"")]
    assert empty and not unnoticed(tmp_path, whole, empty, [0x01, 0x0C, 0x2C, 0x7F])


def test_the_tags_of_strings_and_of_loaded_classes(tmp_path, whole):
    names = [each for each in top_level(whole) if each[1] in (0x01, 0x02)]
    assert names and not unnoticed(tmp_path, whole, names, [*range(15), *TELLING_TAGS[-4:]])


@pytest.mark.parametrize("name", ["jdk17-aarch64.hprof.xz", "jdk6-x64-compressed-oops.hprof.xz"])
def test_the_tags_of_a_real_dump(tmp_path, name):
    data = needs.real_dump(name)
    records = list(top_level(data))
    heaps = [each for each in records if each[1] in (0x0C, 0x1C)]
    tags = [tag for tag in TELLING_TAGS if tag != 0x1C]
    assert not unnoticed(tmp_path, data, heaps, tags)
    assert not unnoticed(tmp_path, data, [each for each in records if each[1] == 1][:2], [0x7F])


def test_a_lost_end_between_two_dumps(tmp_path):
    data = needs.real_dump("jdk6-agent-two-dumps.hprof.xz")
    first_end = next(each for each in top_level(data) if each[1] == 0x2C)
    assert not unnoticed(tmp_path, data, [first_end], [0x1C, 0x7F])


def test_a_gate_fails_and_the_report_gives_the_offset(tmp_path, whole, ddms):
    at = [at for at, tag, _ in top_level(whole) if tag == 0x1C][3]  # the one with the leak
    verdict(tmp_path / "a", whole, at, 0x1D)
    said = ddms("analyze", tmp_path / "a", "--fail-on-leak", status=1)
    assert f"tag 0x1d at byte {at}" in said.stdout and "partial" in said.stderr
    assert "is partial" in ddms("why", tmp_path / "a", "byte[]").stderr


@pytest.mark.parametrize(
    ("record", "notes"),
    [
        (wire.record(0xA0, struct.pack(">Q", 10**12)), []),
        (wire.record(0x01, b"\x05\x12\x34\x56x"), []),  # a string that reads as a root
        (
            wire.record(0x77, b"a vendor's own"),
            ["Records of an unknown kind, left unread: 1, the first with tag 0x77 at byte 31."],
        ),
    ],
)
def test_harmless_records_leave_a_dump_whole(tmp_path, whole, record, notes):
    (tmp_path / "a").write_bytes(whole[:31] + record + whole[31:])
    result = heap.histogram(tmp_path / "a")
    assert (result.partial, result.notes) == (False, notes)


@pytest.mark.parametrize("size", [13, 19, 30, 31, 45])
def test_a_file_cut_before_its_heap_is_incomplete(tmp_path, whole, size):
    (tmp_path / "a").write_bytes(whole[:size])
    with pytest.raises(BadDump, match=f"incomplete: it ends at byte {size}"):
        heap.histogram(tmp_path / "a")


GROWTH = """
import resource, sys
from ddms_server import heap
def peak_after(path):
    heap.histogram(path)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before = peak_after(sys.argv[1])
print(peak_after(sys.argv[2]) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss differs")
def test_a_flood_of_junk_takes_no_memory_beyond_the_mapped_file(tmp_path, whole):
    junk = b"".join(wire.record(tag, b"") for tag in (0x00, 0x01, 0x02, 0x1C, 0x7F))
    junk += wire.record(0x01, b"\0\0\0\1")
    (flood := tmp_path / "flood").write_bytes(whole[:-9] + junk * 1_000_000 + wire.END)
    heap.histogram(flood)  # so that the program below compiles nothing
    growth = subprocess.check_output([sys.executable, "-c", GROWTH, tmp_path / "whole", flood])
    assert int(growth) < flood.stat().st_size + (8 << 20)
