"""The order of a check: warm up, take a short series of dumps, and confirm it with a long one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ddms_server.cli.leak_check.activity import Activity
from ddms_server.cli.leak_check.interrupts import Interrupts
from ddms_server.cli.leak_check.pauses import pause_words
from ddms_server.cli.leak_check.schedule import (
    MOST_RUNS,
    MOST_STEPS,
    STEPS,
    WARM_UP_RUNS,
    WATCHED_SECONDS,
    Schedule,
)
from ddms_server.cli.leak_check.subject import Subject
from ddms_server.cli.leak_check.workloads import Command, Workload
from ddms_server.cli.render import output
from ddms_server.model.courses import EVEN
from ddms_server.model.errors import DdmsError
from ddms_server.model.probes import LONGEST_WATCH, Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff

# Compares a process's series. It is given the runs in each step, or None for traffic.
Compare = Callable[[Subject, int | None], "Diff"]


@dataclass
class Finding:
    """The comparison of a process's latest series, which spans so many `rounds`.

    It `is_final` once the check has no more doubt of it.
    """

    dumps: list[Dump]
    diff: "Diff"
    rounds: int
    is_final: bool = False

    @property
    def round_bytes(self) -> float:
        """Return what each round has gained, in all that is growing or may be."""
        from ddms_server.heap.answers.verdict import gain_of

        return (gain_of(self.diff, "growing") + gain_of(self.diff, "unsettled")) / self.rounds


class Check:
    """Runs a check's steps. `findings` has each process's answer so far, in case it is cut short.

    `failures` says why a process was given up, and `was_idle` that the first series saw no work.
    `prepare` is given each dump whose comparison must wait for more work.
    `rest` is how many seconds to wait after the work of each step, before its dumps.
    `spare_rounds` are kept for `watch`, beside the most that `run` is given.
    """

    def __init__(
        self,
        workload: Workload,
        *,
        prepare: Callable[[Dump], None],
        compare: Compare,
        interrupts: Interrupts,
        rest: float,
        spare_rounds: int = 0,
    ) -> None:
        self.workload = workload
        self.subjects: list[Subject] = []
        self.findings: dict[Subject, Finding] = {}
        self.failures: dict[Subject, str] = {}
        self.was_idle = False
        self._prepare, self._compare = prepare, compare
        self._interrupts, self._rest = interrupts, rest
        self._activity = Activity()
        self._in_doubt: list[Subject] = []
        self._rounds_done, self._step = 0, 1
        self._spare_rounds = spare_rounds
        self._most_rounds: int | None = None

    def run(self, find_subjects: Callable[[], list[Subject]], most_rounds: int | None) -> None:
        """Check until every finding is final. Raises `KeyboardInterrupt` and `DdmsError`."""
        self._most_rounds = most_rounds
        self.subjects = find_subjects()  # so that a wrong target is refused before any run
        for subject in self.subjects:
            output.say(f"each dump of {subject.name} {pause_words(subject.figures)}")
        schedule = Schedule(self._warm_up(), most_rounds)
        self._in_doubt = self.subjects = find_subjects()  # warming up may have started workers
        self._take_first_series(schedule)
        self._conclude_all_but(_needs_confirming)
        if self._in_doubt:
            self._confirm(schedule)
        self._conclude_all_but(lambda diff: False)

    def compare_so_far(self) -> None:
        """Give a finding to each process that has none yet, if it has dumps enough."""
        for subject in self.subjects:
            if subject not in self.findings and len(subject.series) > 1:
                self._judge(subject)

    def watch(self, subject: Subject, probes: list[Probe]) -> list[Sightings]:
        """Do a little more work, and return what was seen of the holders. Raises as `run` does."""
        rounds = MOST_RUNS
        if self._most_rounds is not None:
            rounds = min(rounds, self._most_rounds + self._spare_rounds - self._rounds_done)
        if rounds < 1:
            raise DdmsError("no round was left for that; give more --rounds")
        output.say(f"it leaks; watching {subject.name} for the lines that add, while it works")

        def work() -> None:
            start = time.monotonic()
            for _ in range(rounds):
                self.workload.do_round()
                if time.monotonic() - start >= WATCHED_SECONDS:
                    break
            time.sleep(self._rest)
            if self._runs:
                self._activity.settle([subject])

        with self._interrupts.allowed():
            return subject.watch_holders(probes, seconds=LONGEST_WATCH, work=work)

    @property
    def _runs(self) -> int | None:
        """Return the command's runs in a step, or None if there is no command."""
        return self._step if isinstance(self.workload, Command) else None

    def _warm_up(self) -> float | None:
        """Let the program load and compile what the work needs. Return a run's seconds, if any."""
        if not isinstance(self.workload, Command):
            return None
        output.say("warming up")
        with self._interrupts.allowed():
            for _ in range(WARM_UP_RUNS):
                start = time.monotonic()
                self.workload.do_round()
            seconds = time.monotonic() - start
            time.sleep(self._rest)
            self._activity.settle(self.subjects)
        return seconds

    def _take_first_series(self, schedule: Schedule) -> None:
        self._step = schedule.first_step
        self._dump_all()
        if self._runs:
            self._activity.note_rest(self._in_doubt)
        self._add_steps(STEPS)
        self._judge_all()
        self.was_idle = self._activity.idle_steps > 0

    def _confirm(self, schedule: Schedule) -> None:
        """Take the longer series, and go on with it for as long as that may change a verdict."""
        if long_step := self._long_step(schedule):
            output.say("it may be growing; confirming that with a longer series")
            for subject in self._in_doubt:
                del subject.series[:-1]
            self._add_first_long_step(schedule, long_step)
            self._add_steps(STEPS - 1)
            self._judge_all()
        for _ in range(MOST_STEPS - STEPS):
            self._conclude_all_but(_is_open)
            if not self._in_doubt or not schedule.allows(self._rounds_done + self._step):
                return
            self._add_steps(1)
            self._judge_all()

    def _add_first_long_step(self, schedule: Schedule, most_rounds: int) -> None:
        """Do a step that ends by the clock, and so sets the rounds in each later one."""
        rounds, start = 0, time.monotonic()
        with self._step_with_dumps():
            while rounds < most_rounds:
                self.workload.do_round()
                rounds += 1
                if schedule.is_long_enough(rounds=rounds, seconds=time.monotonic() - start):
                    break
            self._step = rounds

    def _add_steps(self, steps: int) -> None:
        for _ in range(steps):
            output.say(f"{self.workload.spell(self._step)}, and then a dump")
            with self._step_with_dumps():
                for _ in range(self._step):
                    self.workload.do_round()

    @contextmanager
    def _step_with_dumps(self) -> Iterator[None]:
        """Wrap a step's rounds: after them, wait for the work in flight, and take the dumps."""
        for subject in self._in_doubt:
            finding = self.findings.get(subject)
            if not finding or subject.series[-1] not in finding.dumps:  # else it has its index
                self._prepare(subject.series[-1])
        watching = self._activity.watching_step(self._in_doubt, runs=self._runs)
        with self._interrupts.allowed(), watching:
            yield
            time.sleep(self._rest)
            if self._runs:
                self._activity.settle(self._in_doubt)
        self._rounds_done += self._step
        self._dump_all()

    def _dump_all(self) -> None:
        """Dump each process in doubt. One that fails is given up, unless it is the last."""
        for subject in self._in_doubt:
            self._interrupts.raise_if_come()
            try:
                subject.dump()
            except DdmsError as error:
                failure = f"{subject.name} could not be dumped: {error}"
                self._in_doubt = [each for each in self._in_doubt if each is not subject]
                if not self._in_doubt:
                    raise DdmsError(failure) from None
                output.say(f"{failure}; going on with the others")
                self.failures[subject] = failure

    def _judge_all(self) -> None:
        for subject in self._in_doubt:
            self._judge(subject)

    def _judge(self, subject: Subject) -> None:
        rounds = self._step * (len(subject.series) - 1)
        diff, earlier = self._compare(subject, self._runs), self.findings.get(subject)
        self.findings[subject] = Finding(list(subject.series), diff, rounds)
        if earlier:  # only now, since a check that is cut short answers from it
            subject.delete([dump for dump in earlier.dumps if dump not in subject.series])

    def _long_step(self, schedule: Schedule) -> int:
        """Return the most rounds in a step that every process in doubt can afford."""
        return min(
            schedule.long_step(
                done=self._rounds_done,
                round_bytes=self.findings[subject].round_bytes,
                room=subject.room(),
            )
            for subject in self._in_doubt
        )

    def _conclude_all_but(self, is_in_doubt: Callable[["Diff"], bool]) -> None:
        """Make the other findings final, and go on with only the processes still in doubt."""
        for subject in self._in_doubt:
            self.findings[subject].is_final = not is_in_doubt(self.findings[subject].diff)
        self._in_doubt = [each for each in self._in_doubt if not self.findings[each].is_final]


def _needs_confirming(diff: "Diff") -> bool:
    """Return whether the short series shows a gain, even one that is too faint for a verdict."""
    has_gained = diff.verdict != "steady" or bool(diff.faint_parts)
    return has_gained and not diff.warnings


def _is_open(diff: "Diff") -> bool:
    """Return whether another step may change the verdict: it is unknown, or every gain slows."""
    if diff.verdict != "growing":
        return diff.verdict == "unknown" and not diff.warnings
    series = [each.used_bytes or each.bytes for each in diff.holders if each.course == "growing"]
    series += [each.bytes for each in diff.outside_heap if each.course == "growing"]
    return all(last - middle < EVEN * (middle - first) for *_, first, middle, last in series)
