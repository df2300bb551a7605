"""The processes as the dashboard shows them. Times are milliseconds since 1970."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from ddms_server.model.errors import NotFound
from ddms_server.model.filters import DumpSearch
from ddms_server.model.searching import rank_of
from ddms_server.model.values import Dump
from ddms_server.service.dumps.stored import StoredDumps
from ddms_server.service.history import detail
from ddms_server.service.history.concerns import Concern, concerns_of, urgency_of
from ddms_server.service.history.history import History
from ddms_server.service.history.states import shown_ending, state_words
from ddms_server.service.history.whole_memory import stacked
from ddms_server.service.processes.registry import Registry
from ddms_server.service.processes.sampling import Sampler
from ddms_server.service.telemetry.journal import Journal
from ddms_server.timeline.layout import microseconds

SILENT_AFTER_SAMPLES, LEAST_SILENCE = 3, 5.0
MOST_MARKED_IN_LIST, MOST_MARKED = 20, 500

ProcessOrder = Literal["state", "name", "pid", "allocated", "change", "peak", "match"]


class _Row(NamedTuple):
    history: History
    concerns: list[Concern]


class Overview:
    def __init__(
        self, journal: Journal, registry: Registry, sampler: Sampler, stored: StoredDumps
    ) -> None:
        self._journal, self._registry, self._sampler = journal, registry, sampler
        self._stored = stored

    async def needing_attention(self, words: Sequence[str], page: slice) -> dict[str, Any]:
        """Return a page of the processes with concerns: the best match, then the most urgent.

        Of namesakes that ended, as in a crash loop, only the first in that order is listed.
        """
        ranks = self._ranks(words)
        rows = [_Row(each, self._concerns(each)) for each in ranks]
        rows = [row for row in rows if row.concerns]
        rows.sort(key=lambda row: (ranks[row.history], _urgency(row)))
        ended_kin, listed = set[str](), []
        for history, _ in rows:
            if history.ending:
                if history.kin_name in ended_kin:
                    continue
                ended_kin.add(history.kin_name)
            listed.append(history)
        namesakes = list(map(self._ended_namesakes, listed[page]))
        shown = await self._with_dumps(listed[page], MOST_MARKED_IN_LIST)
        for described, counts in zip(shown, namesakes, strict=True):
            described["namesakes"] = counts
        return {"total": len(listed), "rows": shown}

    async def processes(
        self, words: Sequence[str], order: ProcessOrder, descending: bool, page: slice
    ) -> dict[str, Any]:
        ranks = self._ranks(words)
        if order == "match":
            by_state = sorted(ranks, key=_ORDERS["state"])
            found = sorted(by_state, key=ranks.__getitem__, reverse=descending)
        else:
            found = sorted(ranks, key=_ORDERS[order], reverse=descending)
        shown = await self._with_dumps(found[page], MOST_MARKED_IN_LIST)
        return {"total": len(found), "rows": shown}

    async def process(self, process_id: str, window: tuple[int, int] | None) -> dict[str, Any]:
        """By any id that it has had. Its chart is of the `window`, or else of its whole life."""
        history = self._history(process_id)
        [described] = await self._with_dumps([history], MOST_MARKED)
        if window:
            timeline, pacer = self._journal.timeline.region, self._stored.pacer
            described |= (await detail.part_of_life(history, *window, timeline, pacer))._asdict()
        firings = [firing._asdict() for firing in history.firings]
        memory = stacked(history.parts, history.last_parts)
        failures = [failure._asdict() for failure in history.failures]
        return described | {"firings": firings, "failures": failures, "memory": memory}

    def ids_of(self, process_id: str) -> list[str]:
        history = self._journal.histories.get(process_id)
        return history.ids if history else [process_id]

    def _history(self, process_id: str) -> History:
        if history := self._journal.histories.get(process_id):
            return history
        raise NotFound(f"the daemon has no history of a process {process_id[:40]!r}")

    def _ranks(self, words: Sequence[str]) -> dict[History, int]:
        """Return the processes that match a search, each with a rank; a lower one is better."""
        if not words:
            return dict.fromkeys(self._journal.histories, 0)
        ranks = {}
        for history in self._journal.histories:
            subject, state = history.subject, state_words(history, self._concerns(history))
            pid = str(subject.pid or "")
            keys = [pid, history.address, *history.ids]
            details = f"{pid} {subject.runtime} {history.vm} {state}"
            if (rank := rank_of(words, name=subject.name, keys=keys, details=details)) is not None:
                ranks[history] = rank
        return ranks

    def _ended_namesakes(self, history: History) -> dict[str, int]:
        """Return how many others of its name ended `before` it and `after`, if it has ended."""
        counts = {"before": 0, "after": 0}
        if ending := history.ending:
            name = history.kin_name
            for other in self._journal.histories:
                if other.ending and other is not history and other.kin_name == name:
                    counts["after" if other.ending.time > ending.time else "before"] += 1
        return counts

    def _concerns(self, history: History) -> list[Concern]:
        entry, silence = self._registry.with_id(history.subject.id), math.inf
        if entry:
            usual = max(SILENT_AFTER_SAMPLES * self._sampler.pace_of(entry), LEAST_SILENCE)
            silence = entry.allowed_silence(usual)
        return concerns_of(history, microseconds() // 1000, silence * 1000)

    async def _with_dumps(self, histories: list[History], most: int) -> list[dict[str, Any]]:
        searches = [DumpSearch(process_ids=list(each.ids), top=most) for each in histories]
        found = await self._stored.lookup.search_each(searches)
        return [self._described(each, *dumps) for each, dumps in zip(histories, found, strict=True)]

    def _described(self, history: History, dumps: list[Dump], dump_count: int) -> dict[str, Any]:
        entry, samples = self._registry.with_id(history.subject.id), ("first", "last", "peak")
        concerns = self._concerns(history)
        return {
            **history.subject._asdict(),
            **detail.whole_life(history)._asdict(),
            **{name: _as_json(getattr(history, name)) for name in (*samples, "ending")},
            "id": history.id,
            "target": entry and entry.process.id,
            "address": history.address,
            "vm": history.vm,
            "kin_name": history.kin_name,
            "shown_ending": shown_ending(history, concerns),
            "began": history.began,
            "limit": history.limit,
            "objects": history.objects,
            "can_collect": bool(entry and entry.runtime.can_collect),
            "is_dumping": bool(entry and entry.is_dumping),
            "is_dump_waiting": bool(entry and entry.is_dump_waiting),
            "is_sampled": bool(entry and self._sampler.pace_of(entry) < math.inf),
            "concerns": list(map(_as_json, concerns)),
            "gaps": list(map(_as_json, history.gaps)),
            "firings": list(map(_as_json, history.firings[-1:])),
            "last_failure": _as_json(history.last_failure),
            "rule_obstacles": dict(entry.rule_obstacles) if entry else {},
            "dumps": [dump.to_json() for dump in dumps],
            "dump_count": dump_count,
        }


def _as_json(value: Any) -> dict[str, Any] | None:
    return value._asdict() if value else None


def _urgency(row: _Row) -> tuple[int, int]:
    rank, ending = urgency_of(row.history, row.concerns), row.history.ending
    # Among listed processes the order is kept steady, since cards that move are hard to press.
    return rank, -(ending.time if ending else row.history.began)


def _change(history: History) -> int:
    return history.last.allocated - history.first.allocated if history.last and history.first else 0


_ORDERS: dict[ProcessOrder, Callable[[History], Any]] = {
    "state": lambda each: (-each.ending.time if each.ending else -math.inf, each.subject.name),
    "name": lambda each: each.subject.name.lower(),
    "pid": lambda each: each.subject.pid or 0,
    "allocated": lambda each: each.last.allocated if each.last else -1,
    "change": _change,
    "peak": lambda each: each.peak.allocated if each.peak else -1,
}
