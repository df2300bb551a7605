"""The answer of a check, from the findings for each of its processes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ddms_server.cli.gates.outcomes import GateStatus
from ddms_server.cli.leak_check.check import Check, Finding
from ddms_server.cli.leak_check.subject import Subject
from ddms_server.cli.leak_check.workloads import Command, Workload
from ddms_server.cli.render import output
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import format_duration, format_size
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff, Verdict

STATUSES = {
    "steady": GateStatus.HELD,
    "unknown": GateStatus.COULD_NOT_TELL,
    "growing": GateStatus.BROKEN,
}


@dataclass(frozen=True)
class CheckAnswer:
    """A check's answer: the `process` that fared worst, its `finding`, and the verdict in `diff`.

    `verdicts` has each process's, by name.
    """

    process: str
    finding: Finding
    diff: Diff
    verdicts: dict[str, Verdict]

    @property
    def kept(self) -> list[Dump]:
        """Return the first and the last dump of a leak, or of what may be one."""
        dumps = self.finding.dumps
        return [dumps[0], dumps[-1]] if self.finding.round_bytes else []

    def to_json(self) -> dict[str, Any]:
        return self.diff.to_json() | {
            "process": self.process,
            "processes": self.verdicts,
            "rounds": self.finding.rounds,
            "round_bytes": round(self.finding.round_bytes),
            "dumps": [dump.id for dump in self.kept],
        }


def answer_of_running(
    check: Check, find_subjects: Callable[[], list[Subject]], rounds: int | None
) -> CheckAnswer:
    """Run the check, and return its answer; or the answer so far, if it is cut short."""
    try:
        check.run(find_subjects, rounds)
    except KeyboardInterrupt:
        check.compare_so_far()
        return _answer_of(check, cut_short_by="the check was interrupted")
    except DdmsError as error:
        if not check.findings:
            raise
        output.say(f"ddms: {error}")
        return _answer_of(check, cut_short_by=str(error))
    return _answer_of(check, cut_short_by=None)


def _answer_of(check: Check, cut_short_by: str | None) -> CheckAnswer:
    """Return the answer for all the processes. Raises `DdmsError` if nothing was compared."""
    if not check.findings:
        raise DdmsError(f"could not tell: {cut_short_by}")
    is_idle = check.was_idle and not any(map(_shows_work, check.findings.values()))
    judged: dict[str, tuple[Verdict, str]] = {}
    for subject in check.subjects:
        finding = check.findings.get(subject)
        if not finding or not finding.is_final:
            cause = check.failures.get(subject, cut_short_by)
            judged[subject.name] = "unknown", _unfinished_words(finding, check.workload, cause)
        elif is_idle and finding.diff.verdict == "steady":
            judged[subject.name] = "unknown", _idle_words(check.workload)
        else:
            judged[subject.name] = finding.diff.verdict, _final_words(finding, check.workload)

    findings = {subject.name: finding for subject, finding in check.findings.items()}
    gains = {name: finding.round_bytes for name, finding in findings.items()}

    def badness(name: str) -> tuple[GateStatus, float]:
        return STATUSES[judged[name][0]], gains.get(name, 0)

    verdict, text = judged[max(judged, key=badness)]
    shown = max(findings, key=badness)
    diff = replace(findings[shown].diff, verdict=verdict, verdict_text=text)
    verdicts = {name: its_own for name, (its_own, _) in judged.items()}
    return CheckAnswer(shown, findings[shown], diff, verdicts)


def _final_words(finding: Finding, workload: Workload) -> str:
    from ddms_server.heap.answers.verdict import gain_of

    diff, spell = finding.diff, workload.spell(finding.rounds)
    if diff.verdict == "steady":
        if diff.unseen_parts or (diff.process_bytes_delta is None and not diff.is_profile):
            return f"Its heap does not leak: steady over {spell}. Its other memory was not seen."
        if diff.accepted or diff.accepted_outside_heap:
            return f"Only what is accepted grows: the rest is steady over {spell}."
        return f"It does not leak: steady over {spell}."
    if diff.verdict == "growing":
        gained = gain_of(diff, "growing")
        if isinstance(workload, Command):
            pace = format_size(round(gained / finding.rounds))
            return f"It leaks: {pace} for each run, in all {spell}."
        # Its traffic also goes on between the rounds, while dumps are written and compared.
        elapsed = (finding.dumps[-1].time - finding.dumps[0].time).total_seconds()
        seconds = max(round(elapsed), finding.rounds * workload.seconds)
        pace = format_size(round(gained * workload.seconds / seconds))
        return f"It leaks: {pace} in each {workload.spell(1)}, over {format_duration(seconds)}."
    if diff.warnings or diff.partial or not finding.round_bytes:
        return diff.verdict_text
    gain = _gain_words(finding, workload)
    return f"Unknown: {gain}, but unevenly. Check it for longer, with --rounds."


def _unfinished_words(finding: Finding | None, workload: Workload, cause: str | None) -> str:
    if not finding:
        return f"Unknown: {cause}."
    if finding.round_bytes:
        return f"Unknown: {_gain_words(finding, workload)}, which was not confirmed: {cause}."
    return f"Unknown: nothing had grown in {workload.spell(finding.rounds)}, but {cause}."


def _gain_words(finding: Finding, workload: Workload) -> str:
    gain = format_size(round(finding.round_bytes * finding.rounds))
    return f"it gained {gain} in {workload.spell(finding.rounds)}"


def _shows_work(finding: Finding) -> bool:
    """Return whether its heap shows work, which may be too light to show in its processor time."""
    diff = finding.diff
    return bool(diff.levelled_off or diff.accepted or diff.accepted_outside_heap)


def _idle_words(workload: Workload) -> str:
    if isinstance(workload, Command):
        return "Unknown: the program did no work while the command ran. Is it the right TARGET?"
    return (
        "Unknown: the program was idle. Give it traffic, and a longer --every if that is rare; "
        "or give a command after `--` that makes it work."
    )
