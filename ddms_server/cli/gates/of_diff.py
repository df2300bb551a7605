"""The gate of `diff`: each check, from the first dump to the last."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from ddms_server.cli.asking import Asker
from ddms_server.cli.gates import budgets
from ddms_server.cli.gates.instances import ClassBudget
from ddms_server.cli.gates.outcomes import Outcome, could_not_tell, status_of
from ddms_server.cli.sources import Source
from ddms_server.model import questions

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff, Growth


@dataclass(frozen=True, kw_only=True)
class DiffGate:
    max_growth: int | None
    class_budgets: list[ClassBudget]

    @property
    def is_asked_for(self) -> bool:
        return self.max_growth is not None or bool(self.class_budgets)

    def judge(
        self, asker: Asker, series: list[list[Source]], results: list[Diff]
    ) -> tuple[int, list[Outcome]]:
        """Return the index of the program that fared worst or grew most, and all outcomes."""
        pairs = list(zip(series, results, strict=True))
        doubts = [doubt for dumps, result in pairs for doubt in _blind_spots(dumps, result)]
        if doubts:  # dumps that cannot be compared show nothing, for or against
            return 0, list(map(could_not_tell, doubts))
        by_program = self._judge_each(asker, pairs)
        if len(series) == 1:
            return 0, by_program[0]
        worst = max(
            range(len(series)),
            key=lambda index: (status_of(by_program[index]), results[index].bytes_delta),
        )
        return worst, [
            outcome.about(_subject(dumps[-1]))
            for dumps, outcomes in zip(series, by_program, strict=True)
            for outcome in outcomes
        ]

    def _judge_each(
        self, asker: Asker, pairs: list[tuple[list[Source], Diff]]
    ) -> list[list[Outcome]]:
        """Return the outcomes for each program. A class need be known to only one of them."""
        outcomes = [
            [] if self.max_growth is None else [budgets.check_growth(result, self.max_growth)]
            for _, result in pairs
        ]
        if not self.class_budgets:
            return outcomes
        gains = [_gains(asker, dumps, result) for dumps, result in pairs]
        for budget in self.class_budgets:
            classes = set[str]()
            for (dumps, _), gained in zip(pairs, gains, strict=True):
                classes |= budget.classes_in(asker, [dumps[0], dumps[-1]], gained)
            for own, gained in zip(outcomes, gains, strict=True):
                own.append(budget.check(classes, gained, "more instances"))
        return outcomes


def _blind_spots(dumps: list[Source], result: Diff) -> list[str]:
    doubts = why_incomparable(dumps, result)
    if result.partial:
        doubts.append("a partial dump cannot show that a budget holds; take another")
    return doubts


def _subject(dump: Source) -> str:
    return dump.stored.process if dump.stored else dump.name


def _gains(asker: Asker, dumps: list[Source], result: Diff) -> dict[str, int]:
    """Return how many instances each class gained from the first dump to the last."""
    if len(dumps) > 2:  # the result lacks what grew only at times
        first, *_, last = (dumps[index] for index in result.true_order or range(len(dumps)))
        result = result.from_json(asker.ask(questions.DiffQuestion(), first, last).value)
    return {row.name: _gain(row) for row in result.classes}


def why_incomparable(dumps: list[Source], result: Diff) -> list[str]:
    """Return each sign that these are not dumps of one program, in the order of their taking."""
    if not result.of_one_runtime:
        runtimes = " and ".join(dict.fromkeys(result.runtimes))
        return [f"the dumps are of different runtimes: {runtimes}; compare two of one program"]
    return _misordered(dumps) or list(result.warnings)


def _misordered(dumps: list[Source]) -> list[str]:
    """The store's order says nothing of files that were brought in."""
    taken = [each.stored for each in dumps if each.stored]
    taken = [each for each in taken if each.method not in ("import", "watch")]
    return [
        f"{old.id} is the later dump; the earlier one goes first"
        for old, new in pairwise(taken)
        if old.sequence > new.sequence
    ]


def _gain(row: Growth) -> int:
    return row.instances_delta if row.held_instances_delta is None else row.held_instances_delta
