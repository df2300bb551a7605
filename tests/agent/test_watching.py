import json
import subprocess
from pathlib import Path

import pytest

from ddms_server import agent
from tests.support.child import pythons

CASES = """
aliases library task subclass other_threads not_found unharmed debugged timed_out forked twice
then_a_call bystander sliced after_slices dropped deep debugged_later audited
"""


@pytest.fixture(scope="module", params=pythons())
def results(request):
    """Return what each case gave. The program itself sees that each leaves nothing behind."""
    program = Path(__file__).parent / "programs" / "watched.py"
    command = [request.param, program, Path(agent.__file__).parent, *CASES.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_lines_are_counted_through_aliases_and_only_for_the_holder(results):
    assert results["aliases"] == {
        "lines": [
            ["adds", 30, "alias"],
            ["adds", 10, "direct"],
            ["removes", 1, "delete"],
            ["removes", 0, "expire"],
        ],
        "notes": [],
        "is_whole": True,
    }


def test_a_line_that_adds_and_then_calls_a_function_is_seen(results):
    assert results["then_a_call"]["lines"] == [["adds", 5, "inner"]]


def test_a_librarys_line_has_its_stack_up_to_the_programs_own(results):
    assert results["library"]["lines"] == [["adds", 5, "weakref.py", "call"]]


def test_the_line_that_started_the_event_loop_is_no_tasks_caller(results):
    assert results["task"]["lines"] == [["adds", 1, "locks.py"]]


def test_a_length_of_the_programs_own_is_never_asked_for(results):
    assert results["subclass"]["lines"] == []


def test_the_thread_that_adds_is_named_and_not_one_that_waits(results):
    [(kind, times, mark)] = results["other_threads"]["lines"]
    assert (kind, mark) == ("adds", "add") and 10 < times <= 20


def test_a_line_that_adds_elsewhere_is_not_credited_with_what_a_thread_added_unheard(results):
    assert (results["bystander"]["lines"], results["bystander"]["is_whole"]) == ([], False)


def test_a_part_of_the_work_gives_no_whole_count_and_no_never(results):
    [(kind, times, mark)] = results["sliced"]["lines"]
    assert (kind, mark, results["sliced"]["is_whole"]) == ("adds", "alias", False) and times < 2000


def test_a_watch_hears_what_an_earlier_one_switched_off(results):
    assert results["after_slices"]["lines"] == [["adds", 3000, "fill"]]


def test_a_container_that_the_program_drops_is_freed_and_its_counts_are_not_whole(results):
    expected = {"lines": [["adds", 1, "log"]], "notes": [], "is_whole": False, "is_freed": True}
    assert results["dropped"] == expected


def test_a_recursion_goes_as_deep_as_without_us(results):
    assert results["deep"] == {"lost": 0}


def test_a_debugger_that_takes_our_place_leaves_the_counts_short(results):
    seen = results["debugged_later"]
    assert seen["is_whole"] == (len(seen["lines"]) == 3)  # which it is with `sys.monitoring`


def test_an_audit_hook_ends_a_watch_and_bars_the_next(results):
    assert results["audited"]["has_ended"] and "audit hooks" in results["audited"]["next"]


def test_without_a_container_the_lines_of_the_code_are_counted(results):
    assert results["not_found"]["lines"] == [["adds", 4, "alias"], ["removes", 0, "expire"]]


def test_locals_and_a_signals_exception_are_as_without_us(results):
    assert results["unharmed"] == {"names": ["a", "b"], "caught": 20}


def test_a_debugger_keeps_its_events(results):
    assert results["debugged"] == {"events": ["call", "line", "return"] * 2, "is_kept": True}


def test_a_forked_worker_is_not_watched(results):
    assert results["forked"] == {"status": 0}


def test_one_watch_at_a_time(results):
    assert results["twice"] == {"second": "another check is watching it"}
