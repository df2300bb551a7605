"""Whether a process needs someone's attention, and why."""

from typing import Literal, NamedTuple

from ddms_server.model import endings
from ddms_server.service.history.growth import growth_of
from ddms_server.service.history.history import History, ProcessEnding

LATELY = 3 * 24 * 3600_000  # milliseconds: a weekend
RETURNS_WITHIN = 60_000
NEAR_LIMIT = 0.8

ConcernKind = Literal["crashed", "near limit", "growing", "silent", "rule failed", "vanished"]


class Concern(NamedTuple):
    """It has been so `since` then. `bytes` is how much it grew by, or holds."""

    kind: ConcernKind
    since: int
    bytes: int | None = None


def concerns_of(history: History, now: int, silent_after: float) -> list[Concern]:
    """`silent_after` is how many milliseconds a listed process may go without a sample."""
    ending, found = history.ending, []
    if ending and (ending.kind == "released" or now - ending.time > LATELY):
        return []
    if ending and ending.kind == "crashed":
        found.append(Concern("crashed", ending.time))
    last, limit = history.last, history.limit
    if last and limit and min(history.recent, default=0) >= NEAR_LIMIT * limit:
        found.append(Concern("near limit", last.time, last.allocated))
    if growth := growth_of(history):
        found.append(Concern("growing", growth.since, growth.bytes))
    heard = max(last.time if last else 0, history.listed_at)
    if not ending and now - heard > silent_after:
        found.append(Concern("silent", heard))
    if (failure := history.last_failure) and now - failure.time <= LATELY:
        found.append(Concern("rule failed", failure.time))
    if ending and _has_vanished(history, ending, now) and (found or not history.is_worker):
        found.append(Concern("vanished", ending.time))
    return found


def urgency_of(history: History, concerns: list[Concern]) -> int:
    """The lower, the more urgent. What is about memory comes before what may not be."""
    kinds, ending = {each.kind for each in concerns}, history.ending
    has_died = bool(kinds & {"crashed", "vanished"})
    was_short = bool(kinds & {"near limit", "growing"} or history.firings)
    reasons = [
        has_died and (was_short or "MemoryError" in (ending.reason if ending else "")),
        not ending and "near limit" in kinds,
        not ending and "growing" in kinds,
        "crashed" in kinds,
        "silent" in kinds,
        has_died and history.can_say_goodbye,
        was_short,
    ]
    return [*reasons, True].index(True)


def _has_vanished(history: History, ending: ProcessEnding, now: int) -> bool:
    """One that was never sampled only came to send a dump. One may also go with its machine."""
    went_with_us = ending.reason == endings.DAEMON_KILLED and now - ending.time > RETURNS_WITHIN
    return bool(history.last) and (ending.kind == "vanished" or went_with_us)
