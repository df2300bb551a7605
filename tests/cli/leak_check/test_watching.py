"""What watching does to a check's answer. The program and its dumps are simulated."""

import pytest

from ddms_server.cli.leak_check import watching
from ddms_server.cli.leak_check.answer import answer_of_running
from ddms_server.cli.leak_check.check import Check
from ddms_server.cli.leak_check.interrupts import Interrupts
from ddms_server.model.errors import NotSupported
from ddms_server.model.lines import Line
from ddms_server.model.probes import NodeProbe
from ddms_server.model.sightings import Sightings
from tests.cli.leak_check import test_check
from tests.cli.leak_check.test_check import CountedCommand, Program, compare, healthy, leaky

world = test_check.world

IN_CODE = Line("shop.py", 1, "f", kind="uses")
SEEN = Line("shop.py", 2, "g", kind="adds", evidence="watched", count=5, seconds=1)


def compare_with_probes(program, runs):
    diff = compare(program, runs)
    for holder in diff.holders:
        holder.lines, holder.probe = [IN_CODE], NodeProbe(lines=[])
    return diff


@pytest.fixture
def check(world, monkeypatch):
    monkeypatch.setattr(watching, "_as_shown", lambda raw, *_: raw)

    def run(size, *, failure=None, seen=(SEEN,), rounds=None, spare_rounds=0):
        def watch_holders(probes, *, seconds, work):
            if failure:
                raise failure
            work()
            return [Sightings(list(seen), 1)]

        program = Program(world, size)
        program.watch_holders = watch_holders
        whole = Check(
            CountedCommand(("visit",), world),
            prepare=lambda dump: None,
            compare=compare_with_probes,
            interrupts=Interrupts(),
            rest=0,
            spare_rounds=spare_rounds,
        )
        answer = answer_of_running(whole, lambda: [program], rounds)
        return watching.with_watched_lines(answer, whole, asker=None).diff

    return run


def test_a_leak_is_watched_within_the_rounds_and_its_probe_is_not_shown(check, world):
    diff = check(leaky, rounds=8, spare_rounds=1)
    assert diff.holders[0].lines == [SEEN, IN_CODE]
    assert "probe" not in diff.to_json()["holders"][0]
    assert world.runs - 2 == 9


def test_a_healthy_program_is_left_alone(check):
    assert check(healthy, failure=AssertionError()).verdict == "steady"


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"failure": NotSupported("it cannot be watched")}, "it cannot be watched."),
        ({"failure": KeyboardInterrupt()}, "the check was interrupted."),
        ({"failure": KeyError()}, "internal error: KeyError()."),
        ({"seen": ()}, "could not tell which line adds."),
        ({"rounds": 4}, "give more --rounds."),
    ],
)
def test_a_failure_to_watch_only_adds_a_note(check, how, cause):
    diff = check(leaky, **how)
    assert (diff.verdict, diff.holders[0].lines) == ("growing", [IN_CODE])
    assert diff.notes[-1].endswith(cause)
