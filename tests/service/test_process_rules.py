"""Rules about a process's memory and its cgroup, and the parts in a sample."""

import pytest

from ddms_server import HeapFigures
from ddms_server.model.memory_account import MemoryAccount, MemoryPart
from ddms_server.model.text import Threshold
from ddms_server.model.values import now
from ddms_server.service.history.parts_outline import PartsOutline
from ddms_server.service.rules.triggers import BLIND_SAMPLES, NoProcessMemory, Trigger
from ddms_server.service.settings import Rule

MIB = 1 << 20


def sample(heap=20, heap_limit=100, process=300, cgroup=None):
    """Return figures from mebibytes, of a process that may have 1,000."""
    return HeapFigures(
        time=now(),
        max_bytes=heap_limit and heap_limit * MIB,
        size_bytes=None,
        allocated_bytes=heap * MIB,
        objects=None,
        process_bytes=process and process * MIB,
        process_limit_bytes=1000 * MIB,
        cgroup_bytes=cgroup and cgroup * MIB,
    )


def trigger(above, **rule):
    return Trigger(Rule(name="rule", above=Threshold.parse(above), **rule), now=0)


@pytest.mark.parametrize(
    ("above", "measure", "figures", "reason"),
    [
        ("75%", "heap", sample(cgroup=900), "its cgroup holds 900.0 MiB, above 75% of 1000.0 MiB"),
        ("75%", "heap", sample(cgroup=700), None),
        ("75%", "heap", sample(process=5, cgroup=900), None),
        ("75%", "heap", sample(process=900), None),
        ("75%", "heap", sample(heap_limit=None, process=900), "900.0 MiB is above 75% of 1000.0"),
        ("200MiB", "heap", sample(cgroup=900), None),
        ("200MiB", "process", sample(), "the process's 300.0 MiB is above 200.0 MiB"),
        ("25%", "process", sample(), "the process's 300.0 MiB is above 25% of 1000.0 MiB"),
    ],
)
def test_what_a_threshold_is_held_against(above, measure, figures, reason):
    given = trigger(above, measure=measure).check(1, figures)
    assert given.startswith(reason) if reason else given is None


def test_a_cgroup_that_stays_full_fires_once_and_hides_no_leak_in_the_heap():
    rule = trigger("75%")
    assert rule.check(1, sample(cgroup=900))
    rule.fire(1)
    assert rule.check(2, sample(cgroup=900)) is None
    assert rule.check(3, sample(heap=80, cgroup=900)) == "80.0 MiB is above 75% of 100.0 MiB"


def test_samples_come_sooner_as_the_cgroup_fills():
    rule = trigger("75%")
    rule.check(0, sample(cgroup=450))
    rule.check(2, sample(cgroup=650))
    assert rule.next_sample_within == pytest.approx(0.5)


def test_growth_can_be_that_of_the_process():
    rule = Trigger(Rule(name="rule", growth=30 * MIB, over=4, measure="process"), now=0)
    reasons = [rule.check(time, sample(process=300 + 10 * time)) for time in range(1, 6)]
    assert reasons[-1].startswith("it grew by 40.0 MiB")


def test_a_rule_that_cannot_see_the_process_says_so():
    rule = trigger("200MB", measure="process")
    for time in range(BLIND_SAMPLES):
        assert rule.check(time, sample(process=None)) is None
    with pytest.raises(NoProcessMemory):
        rule.check(9, sample(process=None))


def test_parts_add_up_to_a_later_total():
    heap, malloc = MemoryPart("heap", 60 * MIB, 20 * MIB), MemoryPart("malloc", 40 * MIB)
    account = MemoryAccount(100 * MIB, [heap, malloc])
    assert account.at_total(100 * MIB + 4096) == account
    assert account.at_total(110 * MIB).parts == [heap, malloc, MemoryPart("unsorted", 10 * MIB)]
    halves = [MemoryPart("heap", 30 * MIB, 10 * MIB), MemoryPart("malloc", 20 * MIB)]
    assert account.at_total(50 * MIB) == MemoryAccount(50 * MIB, halves)


def test_the_history_of_parts_is_stored_whole():
    outline = PartsOutline()
    outline.add(1000, 100, [MemoryPart("heap", 60, unused_bytes=20), MemoryPart("other", 40)])
    assert PartsOutline.from_json(outline.to_json()).samples() == {
        "process": [(1000, 100, 80)],
        "heap": [(1000, 60, 40)],
        "other": [(1000, 40, 40)],
    }
