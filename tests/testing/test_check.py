"""The rounds of a check, with a simulated clock, counters and dumps."""

import pytest

from ddms_server.testing import check, counters, dumps
from ddms_server.testing.check import LeakCheck
from ddms_server.testing.outcome import Outcome, terms_of

MIB = 1 << 20


class Simulation:
    """Work that takes `each` seconds, and keeps `kept_after(repeats)` bytes."""

    def __init__(self, monkeypatch):
        self.repeats, self.dumped_at, self.verdicts = 0, [], ["growing"]
        monkeypatch.setattr(check, "monotonic", lambda: self.repeats * self.each)
        monkeypatch.setattr(check.memory, "headroom", lambda: None)
        monkeypatch.setattr(counters, "_bytearrays", list)
        monkeypatch.setattr(counters, "_figures", lambda: (0, self.kept_after(self.repeats), 0))
        monkeypatch.setattr(dumps.DumpSeries, "take", lambda _: self.dumped_at.append(self.repeats))
        monkeypatch.setattr(dumps.DumpSeries, "__len__", lambda _: len(self.dumped_at))
        monkeypatch.setattr(dumps.DumpSeries, "judge", lambda *_: Outcome(self.verdicts.pop(0)))

    def run(self, kept_after, each=0.001):
        self.kept_after, self.each = kept_after, each
        leak_check = LeakCheck(terms_of(ignore=(), seconds=30))
        for _ in leak_check.repeats():
            self.repeats += 1
        return leak_check.outcome


@pytest.fixture
def work(monkeypatch):
    return Simulation(monkeypatch)


@pytest.mark.parametrize(("each", "repeats"), [(1e-6, 2048), (1 / 1024, 253), (2, 6)])
def test_clean_work_passes_after_three_short_rounds(work, each, repeats):
    assert work.run(lambda _: 0, each).verdict == "steady"
    assert (work.repeats, work.dumped_at) == (repeats, [])


def test_a_cache_of_thousands_is_filled_and_needs_no_dump(work):
    assert work.run(lambda repeats: 100 * min(repeats, 3000)).verdict == "steady"
    assert work.dumped_at == []


def test_memory_that_is_freed_meanwhile_hides_no_leak(work):
    assert work.run(lambda repeats: 16 * repeats - 99 * min(repeats, 200)).verdict == "growing"


@pytest.mark.parametrize(("kept", "each"), [(8, 0.001), (16, 1), (2 * MIB, 0.01)])
def test_a_leak_gets_three_dumps_at_even_steps_within_the_time_and_memory(work, kept, each):
    assert work.run(lambda repeats: kept * repeats, each).verdict == "growing"
    first, second, third = work.dumped_at
    assert third - second == second - first
    assert work.repeats * each <= 30
    assert work.repeats * kept <= 512 * MIB


@pytest.mark.parametrize(
    ("period", "kept", "each"), [(100, 1000, 0.001), (100, 10 * MIB, 0.001), (1000, 9000, 1e-6)]
)
def test_a_leak_in_batches_has_one_between_any_two_dumps(work, period, kept, each):
    assert work.run(lambda repeats: repeats // period * kept, each).verdict == "growing"
    first, second, third = work.dumped_at
    assert third - second == second - first >= period


def test_one_late_gain_needs_no_dump(work):
    assert work.run(lambda repeats: MIB * (repeats > 100)).verdict == "steady"
    assert work.dumped_at == []


def test_an_unknown_verdict_gets_two_more_dumps_and_stays_unknown(work):
    work.verdicts = ["unknown"] * 3
    assert work.run(lambda repeats: 16 * repeats).verdict == "unknown"
    assert len(work.dumped_at) == 5


def test_work_that_is_too_slow_is_not_passed(work):
    outcome = work.run(lambda _: 0, each=8)
    assert outcome.verdict == "unknown"
    assert "At 8 s a run, it is too slow" in outcome.text


def test_a_refused_dump_is_no_pass(work, monkeypatch):
    def refuse(_):
        raise dumps.NoAnswer("no dump could be taken")

    monkeypatch.setattr(dumps.DumpSeries, "take", refuse)
    assert work.run(lambda repeats: 16 * repeats) == (
        "unknown",
        "Its memory does not come to rest, and no dump could be taken.",
    )
