import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import hprof
from protocol.hprof import Framing
from tests.support import needs, wire


def follow(data, step=1 << 20, **options):
    framing = Framing(**options)
    for start in range(0, len(data), step):
        framing.feed(memoryview(data)[start : start + step])
    return framing


@pytest.mark.parametrize("name", needs.HPROF_FILES)
def test_real_dumps_are_whole_to_their_last_byte(name):
    data = needs.real_dump(name)
    framing = follow(data, 4093, stop_at_android_end=True)
    assert (framing.is_hprof, framing.flaw, framing.size) == (True, None, len(data))
    assert follow(data[:-1]).flaw


@pytest.mark.parametrize("step", [1, 2, 5, 9, 10, 1000])
def test_a_dump_cut_anywhere_is_flawed(step):
    data = wire.hprof(segments=3, size=7)
    assert [cut for cut in range(len(data) + 1) if not follow(data[:cut], step).flaw] == [len(data)]


@pytest.mark.parametrize(
    ("cut", "words"),
    [
        (0, "empty"),
        (20, "header"),
        (31, "before the heap"),
        (-12, "inside an HPROF record"),
        (-9, "between heap segments"),
    ],
)
def test_the_flaw_says_where(cut, words):
    assert words in follow(wire.hprof()[:cut]).flaw


@pytest.mark.parametrize("step", [1, 4, 1000])
def test_only_android_dumps_stop_at_the_end_record(step):
    android, other = wire.hprof(minor=3), wire.hprof(minor=2)
    assert follow(android + b"next packet", step, stop_at_android_end=True).size == len(android)
    assert follow(other + b"next packet", step, stop_at_android_end=True).size == len(other) + 11
    assert follow(android + b"next packet", step).size == len(android) + 11


def test_the_end_record_may_carry_a_time():
    assert not follow(wire.hprof()[:-9] + b"\x2c\1\2\3\4\0\0\0\0").flaw


def test_an_end_record_inside_a_segment_is_only_data():
    data = wire.hprof_header() + wire.record(0x1C, wire.END)
    framing = follow(data, stop_at_android_end=True)
    assert not framing.stopped and framing.flaw


def test_a_second_dump_in_the_file_needs_its_own_end():
    data = wire.hprof(minor=2) + wire.record(0x1C, b"more")
    assert follow(data).flaw
    assert not follow(data + wire.END).flaw


@pytest.mark.parametrize(
    "data", [b"x", b"\x1f\x8b" + bytes(99), b"JAVA PROFILE 9.9.9\0" + bytes(9)]
)
def test_other_payloads_have_no_framing_to_break(data):
    framing = follow(data, 3)
    assert (framing.is_hprof, framing.flaw, framing.size) == (False, None, len(data))


@settings(derandomize=True, database=None)
@given(st.binary(min_size=9, max_size=9))
def test_the_fast_header_agrees_with_the_declared_one(data):
    declared = hprof.RECORD_HEADER.parse(data)
    assert hprof._TAG_AND_LENGTH.unpack(data) == (declared.tag, declared.length)
