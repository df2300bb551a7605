"""What `diff` calls each of the leaks of one Node program."""

import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support import needs

PROGRAMS = Path(__file__).with_name("programs")


def three_dumps(program, folder):
    dumps = [folder / f"{number}.heapsnapshot" for number in range(3)]
    command = [needs.program("node"), PROGRAMS / program, *dumps]
    subprocess.run(command, check=True, capture_output=True)
    return dumps


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    return three_dumps("leaking.js", tmp_path_factory.mktemp("leaking"))


@pytest.fixture(scope="module")
def holders(dumps):
    return heap.diff(*dumps).holders


@pytest.mark.parametrize(
    ("words", "entries"),
    [
        (["Promise reactions of suspended waitAtGate", "in gate.opened"], 200),
        (["Promise reactions of function onSettled", "in never"], 200),
        (["the listeners of AbortSignal in shutdown"], 200),
        (["the listeners of EventTarget in page"], 200),
        (["function onExit", "process._events.exit"], 200),
        (["function poll", "the pending timers"], 200),
        (["createLogger.instances"], 200),
        (["Module.children"], 200),
        (["AsyncLocalStorage.getStore().spans"], 200),
        (["ordersById"], 200),
        (["ordersByName"], 200),
        (["memo in remember"], 200),
        (["visitors"], 200),
        (["sandboxes"], 4),
        (["transcript"], None),
        (["report.text"], None),
        (["minutes.text"], None),
    ],
)
def test_a_leak_is_named_once_with_its_entries(holders, words, entries):
    [found] = (each for each in holders if all(word in each.name for word in words))
    assert found.course == "growing"
    assert found.entries_delta == (entries and pytest.approx(entries, abs=1))


def test_a_collection_that_gains_small_integers_is_reported_with_no_wrong_count(tmp_path):
    holders = heap.diff(*three_dumps("numbers.js", tmp_path)).holders
    entries = {each.name: each.entries_delta for each in holders if each.course == "growing"}
    uncounted = dict.fromkeys(["seenIds", "timings", "flags", "hits", "mixedIds"])
    assert entries == uncounted | {"answered": 2000}


@pytest.mark.parametrize(
    ("variable", "class_name"),
    [("shutdown", "AbortController"), ("memo", "Map"), ("ordersById", "Map")],
)
def test_a_variable_is_shown_wherever_it_stands_in_a_name(dumps, variable, class_name):
    assert heap.Heap(dumps[-1]).show(variable).class_ == class_name


def test_the_global_object_has_its_name(holders):
    assert {each.name: each.entries_delta for each in holders}["globalThis"] == 200


@pytest.mark.parametrize("innocent", ["pollers", "notes", "module phrases", "handles", "console"])
def test_what_only_leads_to_a_leak_or_follows_it_is_not_listed(holders, innocent):
    assert [each.name for each in holders if innocent in each.name] == []
