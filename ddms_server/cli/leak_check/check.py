"""The order of a check: warm up, take a short series of dumps, and confirm it with a long one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ddms_server.cli.leak_check.activity import noting_work, settle
from ddms_server.cli.leak_check.schedule import MOST_STEPS, STEPS, WARM_UP_RUNS, Schedule
from ddms_server.cli.leak_check.subject import Subject
from ddms_server.cli.leak_check.workloads import Command, Workload
from ddms_server.cli.render import output
from ddms_server.model.courses import EVEN
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff

# Compares a process's series. It is given the runs in each step, or None for traffic.
Compare = Callable[[Subject, int | None], "Diff"]


@dataclass
class Finding:
    """The comparison of a process's latest series, which spans so many `rounds`."""

    subject: Subject
    dumps: list[Dump]
    diff: "Diff"
    rounds: int

    @property
    def round_bytes(self) -> float:
        """Return what each round has gained, in all that is growing or may be."""
        from ddms_server.heap.answers.verdict import gain_of

        return (gain_of(self.diff, "growing") + gain_of(self.diff, "unsettled")) / self.rounds


class Check:
    """`findings` has the answer so far for each process, so a check may be interrupted.

    `rest` is how many seconds to wait after the work of each step, before its dumps.
    """

    def __init__(
        self,
        subjects: list[Subject],
        workload: Workload,
        *,
        compare: Compare,
        rest: float,
    ) -> None:
        self.findings: dict[Subject, Finding] = {}
        self._subjects, self._workload = subjects, workload
        self._compare, self._rest = compare, rest
        self._rounds_done, self._step = 0, 1

    def run(self, most_rounds: int | None) -> None:
        schedule = Schedule(self._warm_up(), most_rounds)
        self._step = schedule.first_step(of_runs=isinstance(self._workload, Command))
        for subject in self._subjects:
            subject.dump()
        self._extend_series(STEPS)
        if not self._narrow_to(lambda diff: diff.verdict != "steady" and not diff.warnings):
            return
        if long_step := self._long_step(schedule):
            output.say("it may be growing; confirming that with a longer series")
            self._step = long_step
            for subject in self._subjects:
                del subject.series[:-1]
            self._extend_series(STEPS)
        for _ in range(MOST_STEPS - STEPS):
            if not (schedule.allows(self._rounds_done + self._step) and self._narrow_to(_is_open)):
                break
            self._extend_series(1)

    def compare_so_far(self) -> None:
        """Give a finding to each process that has none yet, if it has dumps enough."""
        for subject in self._subjects:
            if subject not in self.findings and len(subject.series) > 1:
                self._judge(subject)

    def _warm_up(self) -> float:
        """Let the program load and compile what the work needs. Return the seconds of a round."""
        if not isinstance(self._workload, Command):
            return self._workload.seconds
        output.say("warming up")
        for _ in range(WARM_UP_RUNS):
            start = time.monotonic()
            self._workload.do_round()
        seconds = time.monotonic() - start
        settle(self._subjects)
        return seconds

    def _extend_series(self, steps: int) -> None:
        """Do so many steps of work, each with a dump after it, and then compare the series."""
        for _ in range(steps):
            self._rounds_done += self._step
            output.say(f"{self._workload.spell(self._step)}, and then a dump")
            with noting_work(self._subjects):
                for _ in range(self._step):
                    self._workload.do_round()
            time.sleep(self._rest)
            if isinstance(self._workload, Command):
                settle(self._subjects)
            for subject in self._subjects:
                subject.dump()
        for subject in self._subjects:
            self._judge(subject)

    def _judge(self, subject: Subject) -> None:
        runs = self._step if isinstance(self._workload, Command) else None
        rounds = self._step * (len(subject.series) - 1)
        diff, earlier = self._compare(subject, runs), self.findings.get(subject)
        self.findings[subject] = Finding(subject, list(subject.series), diff, rounds)
        if earlier:  # only now, since an interrupted check answers from it
            subject.delete([dump for dump in earlier.dumps if dump not in subject.series])

    def _long_step(self, schedule: Schedule) -> int:
        """Return the most rounds in a step that every process in doubt can afford."""
        return min(
            schedule.long_step(
                first_step=self._step,
                done=self._rounds_done,
                round_bytes=self.findings[subject].round_bytes,
                room=subject.room(),
            )
            for subject in self._subjects
        )

    def _narrow_to(self, is_in_doubt: Callable[["Diff"], bool]) -> bool:
        """Go on with only the processes that are in doubt, and return whether there are any."""
        self._subjects = [each for each in self._subjects if is_in_doubt(self.findings[each].diff)]
        return bool(self._subjects)


def _is_open(diff: "Diff") -> bool:
    """Return whether another step may change the verdict: it is unknown, or every gain slows."""
    if diff.verdict != "growing":
        return diff.verdict == "unknown" and not diff.warnings
    series = [each.used_bytes or each.bytes for each in diff.holders if each.course == "growing"]
    series += [each.bytes for each in diff.outside_heap if each.course == "growing"]
    return all(last - middle < EVEN * (middle - first) for *_, first, middle, last in series)
