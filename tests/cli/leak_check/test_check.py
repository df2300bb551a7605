"""The order of a check and its answer, with simulated processes and comparisons."""

import signal
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ddms_server.cli.leak_check.answer import answer_of_running
from ddms_server.cli.leak_check.check import Check
from ddms_server.cli.leak_check.interrupts import Interrupts
from ddms_server.cli.leak_check.workloads import Command, Traffic
from ddms_server.heap.answers.verdict import verdict_of
from ddms_server.heap.results import Diff, HolderGrowth
from ddms_server.local.activity import ProcessorTime
from ddms_server.model.courses import course_of
from ddms_server.model.errors import DdmsError
from ddms_server.model.values import HeapFigures

RUN_SECONDS = 0.101  # so that a step of the first series has 4 runs, and one of the longer 100


class World:
    """A simulated clock, and a count of runs. `events` happen at a run's or a dump's number."""

    def __init__(self):
        self.now, self.runs, self.dumps, self.events = 0.0, 0, 0, {}
        self.run_seconds = RUN_SECONDS

    def sleep(self, seconds):
        self.now += seconds

    def happen(self, *moment):
        self.events.pop(moment, lambda: None)()


@dataclass(frozen=True)
class CountedCommand(Command):
    world: World

    def do_round(self):
        self.world.sleep(self.world.run_seconds)
        self.world.runs += 1
        self.world.happen("run", self.world.runs)


class Program:
    """Its one holder has `size(world)` bytes, and it has worked for `work(world)` seconds."""

    def __init__(self, world, size, work=lambda world: world.runs / 1000, name="shop"):
        self.name, self.series, self.stored, self.has_ended = name, [], [], False
        self.figures = HeapFigures(
            time=datetime.now(UTC), max_bytes=None, size_bytes=0, allocated_bytes=0, objects=0
        )
        self.faint_parts = []
        self._world, self._size, self._work = world, size, work

    def dump(self):
        self._world.dumps += 1
        self._world.happen("dump", self._world.dumps)
        if self.has_ended:
            raise DdmsError("it has ended")
        world = self._world
        dump = SimpleNamespace(id=world.dumps, runs=world.runs, size=self._size(world))
        dump.time = datetime.fromtimestamp(world.now, UTC)
        self.series.append(dump)
        self.stored.append(dump)

    def end(self):
        self.has_ended = True

    def delete(self, dumps):
        self.stored = [each for each in self.stored if each not in dumps]

    def room(self):
        return None

    def processor_time(self):
        return ProcessorTime(self._work(self._world), {}) if self.series else None


def compare(program, runs):
    sizes = [dump.size for dump in program.series]
    diff = Diff(False, sizes[-1], sizes[-1] - sizes[0], ["python"] * len(sizes), [])
    diff.held_bytes_delta = diff.process_bytes_delta = diff.bytes_delta
    if (course := course_of(sizes, noise=1)) != "flat":
        holder = HolderGrowth("A", "0x1", [], "A", diff.bytes_delta, 1, 1, bytes=sizes)
        holder.course = course
        (diff.levelled_off if course == "levelled" else diff.holders).append(holder)
    diff.faint_parts = program.faint_parts
    diff.verdict, diff.verdict_text = verdict_of(diff)
    return diff


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(time, "sleep", world.sleep)
    monkeypatch.setattr(time, "monotonic", lambda: world.now)
    return world


def check(world, *programs, workload=None, rounds=None):
    interrupts = Interrupts()
    workload = workload or CountedCommand(("visit",), world)
    whole = Check(
        workload, prepare=lambda dump: None, compare=compare, interrupts=interrupts, rest=0
    )
    with interrupts.caught():
        return answer_of_running(whole, lambda: list(programs), rounds)


def healthy(world):
    return 5000


def leaky(world):
    return 1024 * world.runs


def fail():
    raise DdmsError("`visit` failed with status 7")


def test_a_healthy_program_needs_only_the_short_series(world):
    answer = check(world, program := Program(world, healthy))
    assert [dump.runs for dump in program.stored] == [2, 6, 10]
    assert answer.diff.verdict_text == "It does not leak: steady over 8 runs."
    assert answer.kept == []


def test_a_leak_is_confirmed_by_a_longer_series(world):
    answer = check(world, program := Program(world, leaky))
    assert [dump.runs for dump in program.stored] == [10, 110, 210]
    assert answer.diff.verdict_text == "It leaks: 1.0 KiB for each run, in all 200 runs."
    assert [dump.runs for dump in answer.kept] == [10, 210]


def test_a_faint_gain_gets_the_longer_series_and_no_more(world):
    program = Program(world, healthy)
    program.faint_parts = ["heap"]
    assert check(world, program).diff.verdict_text == "It does not leak: steady over 200 runs."


def test_the_pace_of_a_leak_counts_the_traffic_between_the_rounds(world):
    world.events = {("dump", number): lambda: world.sleep(5) for number in range(20)}
    program = Program(world, lambda world: int(1024 * world.now), work=lambda world: world.now)
    answer = check(world, program, workload=Traffic(5))
    assert answer.diff.verdict_text.startswith("It leaks: 5.0 KiB in each 5 s")


def test_a_leak_that_slows_the_program_does_not_prolong_the_check(world):
    world.events["run", 11] = lambda: setattr(world, "run_seconds", 1)
    assert check(world, Program(world, leaky)).finding.rounds == 22


@pytest.mark.parametrize("bound", [50, 130, 170])
def test_a_cache_that_fills_in_the_longer_series_passes(world, bound):
    answer = check(world, Program(world, lambda world: 1024 * min(world.runs, bound)))
    assert (answer.diff.verdict, answer.kept) == ("steady", [])


@pytest.mark.parametrize("rounds", [2, 3, 4, 7, 40, 1000])
def test_the_users_limit_of_rounds_holds(world, rounds):
    assert check(world, Program(world, leaky), rounds=rounds).diff.verdict == "growing"
    assert rounds - 1 <= world.runs - 2 <= rounds


@pytest.mark.parametrize(
    ("share", "verdict"), [(0, "unknown"), (0.0003, "unknown"), (0.001, "steady")]
)
def test_a_program_must_have_traffic_to_be_steady(world, share, verdict):
    program = Program(world, healthy, work=lambda world: share * world.now)
    assert check(world, program, workload=Traffic(5)).diff.verdict == verdict


def test_one_burst_of_housekeeping_is_no_traffic(world):
    program = Program(world, healthy, work=lambda world: 0.05 * (world.now > 8))
    assert "idle" in check(world, program, workload=Traffic(5)).diff.verdict_text


def test_a_command_must_reach_the_program(world):
    answer = check(world, Program(world, healthy, work=lambda world: 0))
    assert answer.diff.verdict == "unknown" and "right TARGET" in answer.diff.verdict_text


def test_a_dump_waits_for_work_in_flight(world):
    last_run = SimpleNamespace(at=-9.0)
    for run in (6, 10):
        world.events["run", run] = lambda: setattr(last_run, "at", world.now)

    def is_shipping(world):
        return world.now < last_run.at + 1

    def work(world):
        return world.runs + min(world.now - last_run.at, 1) / 100

    program = Program(world, lambda world: 1024 * world.runs * is_shipping(world), work)
    assert check(world, program).diff.verdict == "steady"
    assert [dump.size for dump in program.stored] == [0, 0, 0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
class TestSignals:
    @pytest.mark.parametrize("moment", [("run", 1), ("dump", 1), ("run", 4)])
    def test_before_two_dumps_there_is_no_answer(self, world, number, moment):
        world.events[moment] = lambda: signal.raise_signal(number)
        with pytest.raises(DdmsError, match="could not tell: the check was interrupted"):
            check(world, Program(world, leaky))

    @pytest.mark.parametrize(
        "moment", [("dump", 2), ("run", 9), ("dump", 3), ("run", 50), ("dump", 4), ("run", 200)]
    )
    def test_a_leak_that_is_not_confirmed_is_not_certain(self, world, number, moment):
        world.events[moment] = lambda: signal.raise_signal(number)
        answer = check(world, program := Program(world, leaky))
        assert answer.diff.verdict == "unknown" and "not confirmed" in answer.diff.verdict_text
        assert answer.diff.holders and all(dump in program.stored for dump in answer.kept)
        assert len(program.stored) == world.dumps  # none was broken off

    def test_half_a_series_is_no_pass(self, world, number):
        world.events["run", 9] = lambda: signal.raise_signal(number)
        answer = check(world, Program(world, healthy))
        assert (answer.diff.verdict, answer.kept) == ("unknown", [])

    def test_in_the_last_dump_the_answer_is_whole(self, world, number):
        world.events["dump", 5] = lambda: signal.raise_signal(number)
        assert check(world, Program(world, leaky)).diff.verdict == "growing"

    @pytest.mark.parametrize(("gap", "verdict"), [(1, "unknown"), (0.001, "growing")])
    def test_a_second_one_does_not_wait_unless_it_is_an_echo(self, world, number, gap, verdict):
        def signal_twice():
            signal.raise_signal(number)
            world.sleep(gap)
            signal.raise_signal(number)

        world.events["dump", 5] = signal_twice
        assert check(world, Program(world, leaky)).diff.verdict == verdict


def test_a_command_that_fails_early_is_an_error(world):
    world.events["run", 9] = fail
    with pytest.raises(DdmsError, match="status 7"):
        check(world, Program(world, healthy))


@pytest.mark.parametrize("moment", [("run", 50), ("dump", 5)])
def test_a_program_that_dies_of_its_leak_leaves_the_evidence(world, moment):
    program = Program(world, leaky)
    world.events[moment] = fail if moment[0] == "run" else program.end
    answer = check(world, program)
    assert answer.diff.verdict == "unknown" and "not confirmed" in answer.diff.verdict_text
    assert [dump.runs for dump in answer.kept] == [2, 10]


def test_only_the_workers_in_doubt_are_dumped_again(world):
    master = Program(world, healthy, work=lambda world: 0, name="master")
    answer = check(world, master, Program(world, leaky, name="worker"))
    assert answer.verdicts == {"master": "steady", "worker": "growing"}
    assert (answer.process, len(master.stored)) == ("worker", 3)


@pytest.mark.parametrize(("habit", "verdict"), [(healthy, "unknown"), (leaky, "growing")])
def test_a_worker_that_ends_is_no_pass_and_hides_no_leak(world, habit, verdict):
    ending = Program(world, healthy, name="first")
    world.events["run", 5] = ending.end
    answer = check(world, ending, Program(world, habit, name="second"))
    assert (answer.diff.verdict, answer.verdicts["first"]) == (verdict, "unknown")
    assert ("first could not be dumped" in answer.diff.verdict_text) == (habit is healthy)
