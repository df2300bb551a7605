"""The gate of `analyze`: each check, on each dump that DUMP stands for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ddms_server.cli.asking import Asker
from ddms_server.cli.gates import budgets
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.gates.instances import ClassBudget
from ddms_server.cli.gates.leaks import check_leaks, has_rule
from ddms_server.cli.gates.outcomes import Outcome, could_not_tell, status_of
from ddms_server.cli.sources import Source
from ddms_server.model.questions import Answer
from ddms_server.model.run_labels import has_launched

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis


@dataclass(frozen=True, kw_only=True)
class AnalyzeGate:
    """It `has_chosen` one of a file's dumps if --which was given."""

    fail_on_leak: bool
    is_accepted: AcceptedLeaks
    max_bytes: int | None
    max_peak: int | None
    class_budgets: list[ClassBudget]
    has_chosen: bool

    @property
    def is_asked_for(self) -> bool:
        has_size = self.max_bytes is not None or self.max_peak is not None
        return self.fail_on_leak or has_size or bool(self.class_budgets)

    @property
    def least_size(self) -> int | None:
        """The smaller of its budgets in bytes, if it has any."""
        sizes = (self.max_bytes, self.max_peak)
        return min((each for each in sizes if each is not None), default=None)

    def judge(
        self, asker: Asker, dumps: list[Source], answers: list[Answer]
    ) -> tuple[int, list[Outcome]]:
        """Return the index of the last dump that fared worst, and the outcomes of all."""
        from ddms_server.heap.results import Analysis

        results = [Analysis.from_json(answer.value) for answer in answers]
        by_dump = self._judge_each(asker, dumps, results)
        if len(dumps) == 1:
            return 0, by_dump[0]
        worst = max(reversed(range(len(dumps))), key=lambda index: status_of(by_dump[index]))
        return worst, [
            outcome.about(f"dump {dump.name}")
            for dump, outcomes in zip(dumps, by_dump, strict=True)
            for outcome in outcomes
        ]

    def _judge_each(
        self, asker: Asker, dumps: list[Source], results: list[Analysis]
    ) -> list[list[Outcome]]:
        """Return the outcomes for each dump. A class need be known to only one of them."""
        ruled = [dump for dump, result in zip(dumps, results, strict=True) if has_rule(result)]
        outcomes = [
            self._judge_one(result, needs_rule=not _is_launcher_of_any(dump, ruled))
            for dump, result in zip(dumps, results, strict=True)
        ]
        counts = [{row.name: row.instances for row in each.classes} for each in results]
        for budget in self.class_budgets:
            classes = set[str]()
            for dump, counted in zip(dumps, counts, strict=True):
                classes |= budget.classes_in(asker, [dump], counted)
            for own, counted in zip(outcomes, counts, strict=True):
                own.append(budget.check(classes, counted, "instances"))
        return outcomes

    def _judge_one(self, result: Analysis, *, needs_rule: bool) -> list[Outcome]:
        outcomes = list(map(could_not_tell, self._blind_spots(result)))
        if self.fail_on_leak:
            outcomes.append(check_leaks(result, self.is_accepted, needs_rule=needs_rule))
        if self.max_bytes is not None:
            outcomes.append(budgets.check_bytes(result, self.max_bytes))
        if self.max_peak is not None:
            outcomes.append(budgets.check_peak(result, self.max_peak))
        return outcomes

    def _blind_spots(self, result: Analysis) -> list[str]:
        """Return why no check can be seen to hold on this dump."""
        found = []
        if result.partial:
            found.append("a partial dump cannot show that a budget holds; take another")
        if result.dumps_in_file > 1 and not self.has_chosen:
            found.append(f"the file holds {result.dumps_in_file} dumps; choose one with --which")
        return found


def _is_launcher_of_any(dump: Source, others: list[Source]) -> bool:
    stored = [each.stored for each in others if each.stored]
    return any(dump.stored and has_launched(dump.stored, each) for each in stored)
