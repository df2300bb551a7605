"""The verdict on memory that no dump shows. The comparison of the dumps is simulated."""

import pytest

from ddms_server import heap
from ddms_server.testing.counters import Gain
from ddms_server.testing.judge import judge
from ddms_server.testing.outcome import terms_of


@pytest.mark.parametrize(
    ("used_bytes", "object_bytes", "ignore", "verdict"),
    [
        pytest.param([9600, 9600], 0, (), "growing", id="a chunk for each repeat"),
        pytest.param([9600, 9600], 0, "malloc", "steady", id="ignored"),
        pytest.param([9600, 9600], 12_000, (), "steady", id="objects own it"),
        pytest.param([90_000, 0], 0, (), "steady", id="a table has doubled"),
        pytest.param([4000, 4000], 0, (), "unknown", id="even, but small"),
        pytest.param([90_000, 9600], 0, (), "unknown", id="large, but uneven"),
    ],
)
def test_what_only_the_allocators_count(monkeypatch, used_bytes, object_bytes, ignore, verdict):
    steady = heap.Diff(False, 1 << 20, object_bytes, runtimes=["python"] * 3, classes=[])
    steady.held_bytes_delta = object_bytes
    monkeypatch.setattr(heap, "diff", lambda *paths, **options: steady)
    outcome, _ = judge(
        paths=["a", "b", "c"],
        repeats=200,
        gains=[Gain(blocks=0, used_bytes=each, private_bytes=0) for each in used_bytes],
        terms=terms_of(ignore=ignore, seconds=1),
    )
    assert outcome.verdict == verdict
