from dataclasses import replace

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
    assert [each.line for each in merged_lines(in_code, Sightings(sighted, 1))] == [2, 1, 9, 3]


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


def test_a_librarys_line_moves_up_if_the_call_that_leads_to_it_was_sampled():
    reached = replace(read(4, "adds"), callers=[Place("shop.py", 9, "main")])
    in_code = [read(1, "adds"), read(2, "adds"), read(3, "adds"), reached, read(9, "adds")]
    merged = merged_lines(in_code, Sightings([seen(9, "allocates", 16)], seconds=1))
    assert [each.line for each in merged] == [9, 4, 1, 2, 3]
