"""The triggers of processes that have gone, so that a return does not start a rule's count anew.

A dump can cost a program its connection, and it comes back with the same pid. A program that
crashes comes back with another, and takes over the limits of one that went before it. Workers
that run side by side take over nothing from each other, so a name never has more counts than it
has had processes at one time.
"""

from typing import NamedTuple

from ddms_server.service.rules.triggers import Trigger

RECONNECTS_WITHIN = 60.0
MOST_PROGRAMS = 10_000


class ProgramKey(NamedTuple):
    """What stays the same through restarts, as one rule sees it."""

    rule_number: int
    name: str
    device: str | None


class _Departure(NamedTuple):
    pid: int | None
    time: float
    trigger: Trigger

    def matters_at(self, now: float) -> bool:
        return now < max(self.time + RECONNECTS_WITHIN, self.trigger.binds_until)


class DepartedTriggers:
    def __init__(self) -> None:
        self._departures: dict[ProgramKey, list[_Departure]] = {}  # the latest to go comes last

    def add(self, program: ProgramKey, pid: int | None, trigger: Trigger, now: float) -> None:
        earlier = [each for each in self._departures.pop(program, []) if each.matters_at(now)]
        self._departures[program] = [*earlier, _Departure(pid, now, trigger)]
        if len(self._departures) > MOST_PROGRAMS:
            del self._departures[next(iter(self._departures))]

    def take_own(self, program: ProgramKey, pid: int | None, now: float) -> Trigger | None:
        """The trigger of this very process, if it was here a moment ago."""
        for each in self._departures.get(program, []):
            if each.pid == pid and now < each.time + RECONNECTS_WITHIN:
                self._departures[program].remove(each)
                return each.trigger
        return None

    def take_predecessor(self, program: ProgramKey, successor: Trigger) -> Trigger | None:
        """Of those last dumped before the successor came, the one that is free soonest."""
        departures = self._departures.get(program, [])
        before = [each for each in departures if each.trigger.fired_before(successor.created)]
        if not before:
            return None
        departures.remove(chosen := min(before, key=lambda each: each.trigger.quiet_until))
        return chosen.trigger
