"""The answer of a check, from the findings for each of its processes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ddms_server.cli.gates.outcomes import GateStatus
from ddms_server.cli.leak_check.check import Finding
from ddms_server.cli.leak_check.workloads import Command, Workload
from ddms_server.model.text import format_size
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff

STATUSES = {
    "steady": GateStatus.HELD,
    "unknown": GateStatus.COULD_NOT_TELL,
    "growing": GateStatus.BROKEN,
}


@dataclass(frozen=True)
class CheckAnswer:
    """The finding that fared worst, with the verdict of the whole check in its `diff`.

    `kept` has the first and the last dump of a leak. `verdicts` has each process's, by name.
    """

    finding: Finding
    diff: Diff
    kept: list[Dump]
    verdicts: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        return self.diff.to_json() | {
            "process": self.finding.subject.name,
            "processes": self.verdicts,
            "rounds": self.finding.rounds,
            "round_bytes": round(self.finding.round_bytes),
            "dumps": [dump.id for dump in self.kept],
        }


def answer_of(findings: list[Finding], workload: Workload) -> CheckAnswer:
    """Return the answer for all the processes. Some must have worked for them to be steady."""
    worst = max(findings, key=lambda each: (STATUSES[each.diff.verdict], each.round_bytes))
    verdicts: dict[str, str] = {each.subject.name: each.diff.verdict for each in findings}
    diff, kept = replace(worst.diff), []
    if diff.verdict == "growing":
        diff.verdict_text = _leak_words(worst, workload)
        kept = [worst.dumps[0], worst.dumps[-1]]
    elif diff.verdict == "unknown" and not diff.warnings:
        diff.verdict_text = (
            f"Unknown: it gained {format_size(worst.round_bytes * worst.rounds)} in "
            f"{workload.spell(worst.rounds)}, but unevenly. Check it for longer, with --rounds."
        )
    elif diff.verdict == "steady" and not any(_has_worked(each, workload) for each in findings):
        diff.verdict, diff.verdict_text = "unknown", _idle_words(workload)
        verdicts = dict.fromkeys(verdicts, "unknown")
    elif diff.verdict == "steady":
        diff.verdict_text = f"It does not leak: steady over {workload.spell(worst.rounds)}."
    return CheckAnswer(worst, diff, kept, verdicts)


def _leak_words(finding: Finding, workload: Workload) -> str:
    from ddms_server.heap.answers.verdict import gain_of

    pace = format_size(gain_of(finding.diff, "growing") / finding.rounds)
    spell = workload.spell(finding.rounds)
    if isinstance(workload, Command):
        return f"It leaks: {pace} for each run, in all {spell}."
    return f"It leaks: {pace} in each {workload.spell(1)}, over {spell}."


def _has_worked(finding: Finding, workload: Workload) -> bool:
    """Return whether the process did anything. Light work may show only in its heap."""
    diff, subject = finding.diff, finding.subject
    if subject.has_worked or diff.levelled_off or diff.accepted or diff.accepted_outside_heap:
        return True
    # From afar, only a command's success shows work that leaves a heap's size as it was.
    return isinstance(workload, Command) and not subject.is_on_this_machine


def _idle_words(workload: Workload) -> str:
    if isinstance(workload, Command):
        return "Unknown: the program did no work while the command ran. Is it the right TARGET?"
    return "Unknown: the program was idle. Give it traffic, or a command after `--` that does."
