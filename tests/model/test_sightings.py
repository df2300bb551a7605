from dataclasses import replace

import pytest

from ddms_server.model.lines import Line, Place
from ddms_server.model.sightings import Sightings, merged_lines


def read(number, kind):
    return Line("shop.py", number, "f", kind=kind, text=f"text {number}")


def seen(number, kind, count):
    evidence = "sampled" if kind == "allocates" else "watched"
    return Line("shop.py", number, "f", kind=kind, evidence=evidence, count=count)


def test_what_was_seen_to_add_comes_first_and_what_never_added_last():
    in_code = [read(1, "adds"), read(2, "adds"), read(3, "adds"), read(4, "removes")]
    sighted = [seen(1, "adds", 0), seen(4, "removes", 0), seen(3, "adds", 7), seen(9, "adds", 2)]
    merged = merged_lines(in_code, Sightings(sighted, seconds=2.5))
    assert [(each.line, each.count, each.seconds, each.text) for each in merged] == [
        (3, 7, 2.5, "text 3"),
        (9, 2, 2.5, None),
        (2, None, None, "text 2"),
        (4, 0, 2.5, "text 4"),
        (1, 0, 2.5, "text 1"),
    ]


def test_a_sample_leads_only_if_the_code_has_its_line_too():
    in_code = [read(1, "adds"), read(2, "adds"), read(3, "uses")]
    sighted = [seen(9, "allocates", 8), seen(2, "allocates", 3)]
    assert [each.line for each in merged_lines(in_code, Sightings(sighted, 1))] == [2, 1, 3, 9]


def test_a_line_that_only_the_code_shows_to_allocate_follows_those_that_add():
    merged = merged_lines([read(1, "adds"), read(2, "allocates")], Sightings([], seconds=1))
    assert [each.line for each in merged] == [1, 2]


def test_a_mere_caller_gives_way_to_a_line_that_the_watch_could_not_see():
    callers = [replace(seen(number, "adds", 5), through="put") for number in (8, 9)]
    sighted = Sightings([seen(1, "adds", 5), *callers], seconds=1)
    merged = merged_lines([read(1, "adds"), read(2, "adds")], sighted)
    assert [each.line for each in merged] == [1, 8, 2, 9]
    merged = merged_lines([read(1, "adds"), read(2, "adds"), read(9, "adds")], sighted)
    assert [each.line for each in merged] == [1, 8, 9, 2]


def sampled(number, kind="adds", *, caller=None):
    callers = [Place("shop.py", caller, "main")] if caller else []
    return Line("shop.py", number, "f", kind=kind, evidence="sampled", count=5, callers=callers)


@pytest.mark.parametrize(
    ("kinds", "samples", "first"),
    [
        ("adds adds uses", [sampled(8, "allocates"), sampled(9, "allocates")], [1, 2, 3]),
        ("adds uses uses uses", [sampled(4, "allocates")], [1, 2, 3]),
        ("adds adds adds", [sampled(1, caller=2), sampled(2), sampled(8), sampled(9)], [1, 2, 3]),
        ("adds adds adds adds", [sampled(1, caller=4), sampled(4), sampled(9)], [1, 4, 2]),
        ("adds adds uses", [sampled(9)], [9, 1, 3]),
        ("adds adds allocates", [sampled(3, "allocates"), sampled(2)], [2, 3, 1]),
        ("adds removes uses", [sampled(8, "allocates"), sampled(9, "allocates")], [1, 8, 3]),
        ("uses uses uses", [sampled(8, "allocates"), sampled(9, "allocates")], [8, 1, 2]),
    ],
    ids=[
        "factories win no place",
        "nor does a factory that uses the holder",
        "nor do other calls, once a suspect is borne out",
        "a missed call wins one",
        "it takes that of an unsampled line that can add",
        "a sampled line that adds leads its factory",
        "a factory replaces a line that removes",
        "and wins one place if no line adds",
    ],
)
def test_samples_leave_the_codes_suspects_among_the_first_three(kinds, samples, first):
    in_code = [read(number, kind) for number, kind in enumerate(kinds.split(), start=1)]
    merged = merged_lines(in_code, Sightings(samples, seconds=1))
    assert [each.line for each in merged[:3]] == first
