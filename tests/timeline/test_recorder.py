"""The timeline's file, without a daemon."""

import json
import os
import struct

import pytest

from ddms_server.service.telemetry.journal import open_timeline
from ddms_server.timeline.layout import Filter, Kind, Subject
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion
from ddms_server.timeline.trace import trace_pieces

SIZE = 256 << 10
APP, OTHER = Subject("p1", 7, "app", "jvm"), Subject("p2", None, "other", "python")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "timeline.ring"


def events(region, **wanted):
    return [event for block in region.read(Filter(**wanted)) for event in block]


def fill(recorder, times):
    for time in times:
        recorder.sample(APP, time, None, 2, 1, None)


def test_the_bytes_of_version_1(path):
    with EventRegion.reserve(path, SIZE) as region:
        Recorder(region, "ring").sample(APP, 5, None, 30, 20, 10)
    data = path.read_bytes()
    assert len(data) == SIZE and path.stat().st_mode & 0o777 == 0o600
    assert data[:24] == b"DDMSTIME\1\0\0\0\3\0\0\0" + bytes(8)
    assert data[65536:][:98] == (
        struct.pack("<QIIq", 1, 98, 1, 5)
        + b"\x1a\0\0\0\0\0\0\0\7\0\0\0\0\0\0\0p1\0app\0jvm"
        + b"\x30\0\1\0\0\0\0\0"
        + struct.pack("<5q", 5, -1, 30, 20, 10)
    )


def test_restarts_use_up_no_blocks(path):
    for time in range(10):
        with EventRegion.reserve(path, SIZE) as region:
            Recorder(region, "ring").sample([APP, OTHER][time % 2], time, None, 2, 1, None)
            kept = [(event.time, event.subject) for event in events(region)]
    assert kept == list(enumerate([APP, OTHER] * 5))


@pytest.mark.parametrize("mode", ["ring", "startup"])
def test_a_full_timeline_counts_what_it_drops_and_clears(path, mode):
    with EventRegion.reserve(path, SIZE) as region:
        recorder = Recorder(region, mode)
        fill(recorder, range(50_000))
        kept = events(region)
        assert 2000 < len(kept) == 50_000 - region.dropped
        first = 0 if mode == "startup" else region.dropped
        assert [event.time for event in kept] == list(range(first, first + len(kept)))
        assert {event.subject for event in kept} == {APP}
        recorder.clear()
        assert (events(region), region.dropped) == ([], 0)
        fill(recorder, range(3000))
        assert len(events(region)) == 3000
    assert path.stat().st_size == SIZE


def test_filters_include_both_ends_and_overlapping_spans():
    with EventRegion.in_memory(SIZE) as region:
        recorder = Recorder(region, "ring")
        fill(recorder, range(10))
        recorder.note(Kind.DUMP, OTHER, 9, "id", "complete", "", lasted=4)
        assert [event.time for event in events(region, since=3, until=5)] == [3, 4, 5, 9]
        assert [event.time for event in events(region, since=3, until=4)] == [3, 4]
        assert len(events(region, process="7")) == len(events(region, process="app")) == 10
        assert [event.kind for event in events(region, process="p2")] == [Kind.DUMP]


def test_recording_during_a_read_repeats_nothing():
    with EventRegion.in_memory(SIZE) as region:
        recorder = Recorder(region, "ring")
        fill(recorder, range(4000))
        blocks = region.read(Filter())
        seen = next(blocks)
        fill(recorder, range(4000, 6000))
        times = [event.time for event in seen + [event for block in blocks for event in block]]
    assert times == sorted(set(times)) and times[-1] >= 3999


@pytest.mark.parametrize("new_size", [SIZE, 2 * SIZE, 4 * SIZE])
def test_reopening_at_any_size_keeps_the_newest(path, new_size):
    with EventRegion.reserve(path, 2 * SIZE) as region:
        fill(Recorder(region, "ring"), range(20_000))
    with EventRegion.reserve(path, new_size) as region:
        fill(Recorder(region, "ring"), range(20_000, 20_010))
        assert [event.time for event in events(region)] == list(range(region.dropped, 20_010))
        assert region.dropped < 19_000


@pytest.mark.parametrize("start", [b"", b"nonsense", b"DDMSTIME\2\0\0\0\3\0\0\0"])
def test_an_unreadable_file_is_kept_aside(path, start):
    content = start and start.ljust(SIZE, b"\0")
    path.write_bytes(content)
    with open_timeline(path, SIZE) as region:
        assert events(region) == []
    assert path.with_suffix(".old").read_bytes() == content


@pytest.mark.parametrize("left", [0, SIZE // 2])
def test_recording_goes_on_after_the_file_is_truncated(path, left):
    with EventRegion.reserve(path, SIZE) as region:
        recorder = Recorder(region, "ring")
        fill(recorder, range(3000))
        blocks = region.read(Filter())
        next(blocks)
        os.truncate(path, left)
        assert (list(blocks), events(region), region.dropped) == ([], [], 0)
        fill(recorder, range(3))
    with EventRegion.open(path, writable=False) as region:
        assert [event.time for event in events(region)] == [0, 1, 2]


def test_a_torn_block_costs_only_its_rest(path):
    with EventRegion.reserve(path, SIZE) as region:
        fill(Recorder(region, "ring"), range(3000))
        region.memory[69632:73728] = bytes(4096)
        times = [event.time for event in events(region)]
        assert times[:80] == list(range(80)) and times[-1] == 2999 and len(times) < 3000
        assert json.loads(b"".join(trace_pieces(region, Filter())))["traceEvents"]
