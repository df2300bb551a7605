"""The histories of the processes that are listed, and of those that went lately.

A process gets a new id whenever it is listed again, as after a restart of the daemon. It is known
again by its name, its pid and where it is, and its history then goes on.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from ipaddress import ip_address

from ddms_server.model import endings
from ddms_server.service.history.history import History, ProcessEnding
from ddms_server.timeline.layout import Event, Kind, Subject
from ddms_server.timeline.recorder import LONGEST_TEXT

MOST_ENDED, FEWEST_ORDINARY = 2000, 200
RETURNS_WITHIN = 24 * 3600_000  # milliseconds, for a process that the daemon let go
RECONNECTS_WITHIN = 60_000  # for one that lost its connection
LOWEST_HOST_PID = 300  # below it, a container's next process may well have the same pid

Identity = tuple[str, int | None, str]


class Histories:
    """`changes` counts what it has been told."""

    def __init__(self, kept: Iterable[History] = ()) -> None:
        self.changes = 0
        self._all: dict[str, History] = {}  # by first id
        self._by_any_id: dict[str, History] = {}
        self._ended: dict[Identity, list[History]] = {}
        # Oldest first. They are apart, so that a night of short runs cannot push out one crash.
        self._ordinary: dict[History, None] = {}
        self._notable: dict[History, None] = {}
        for history in sorted(kept, key=lambda each: each.updated):
            self._insert(history)

    def __iter__(self) -> Iterator[History]:
        return iter(self._all.values())

    def get(self, process_id: str) -> History | None:
        return self._by_any_id.get(process_id)

    def add(self, event: Event) -> None:
        if event.kind in (Kind.DUMP_BEGAN, Kind.DUMP):  # the store knows these better
            return
        self.changes += 1
        subject = event.subject
        if not (history := self.get(subject.id)):
            history = History(ids=[subject.id], subject=subject, began=event.time // 1000)
            history.add(event)
            self._insert(history)
            self._identify(history, subject)
        elif event.kind == Kind.RULE_FAILED:  # which the process's own end may have caused
            history.add(event)
        elif not history.ending and history.subject.id == subject.id:
            if subject != history.subject:
                history = self._identify(history, subject)
            history.add(event)
            if history.ending:
                self._file_as_ended(history)

    def rename(self, subject: Subject, vm: str) -> None:
        """More has been learnt of a listed process."""
        if history := self.get(subject.id):
            self.changes += 1
            self._identify(history, subject).vm = vm

    def end_if_open(self, history: History) -> None:
        """For a process that an earlier daemon never saw go."""
        if not history.ending:
            self.changes += 1
            history.ending = ProcessEnding.because(endings.DAEMON_KILLED, history.updated // 1000)
            self._file_as_ended(history)

    def end_later(self, history: History, ending: ProcessEnding) -> None:
        """Record that a process ran on after the daemon let it go, and how it ended then."""
        self.changes += 1
        self._forget(history)
        history.end_later(ending)
        self._insert(history)

    def add_ended(self, history: History) -> None:
        """Take in a process that came and went while no daemon ran."""
        self.changes += 1
        self._insert(history)

    def clear(self, now: int) -> None:
        """Of the listed processes it keeps who they are."""
        self.changes += 1
        for old in list(self):
            self._forget(old)
            if not old.ending:
                new = History(ids=old.ids, subject=old.subject, began=now, updated=now * 1000)
                self._insert(replace(new, address=old.address, vm=old.vm))

    def _identify(self, history: History, subject: Subject) -> History:
        """Gives the history to go on with, which is an earlier one if the process has come back."""
        history.subject = subject
        if history.last or history.firings or history.gaps or history.ending:
            return history
        candidates = reversed(self._ended.get(identity_of(subject), []))
        if not (earlier := next((each for each in candidates if _returns(each, history)), None)):
            return history
        self._forget(history)
        self._forget(earlier)
        earlier.continue_as(history)
        self._insert(earlier)
        return earlier

    def _insert(self, history: History) -> None:
        self._all[history.id] = history
        self._by_any_id |= dict.fromkeys(history.ids, history)
        if history.ending:
            self._file_as_ended(history)

    def _file_as_ended(self, history: History) -> None:
        assert history.ending
        self._ended.setdefault(identity_of(history.subject), []).append(history)
        is_ordinary = history.ending.kind in ("exited", "released") and not history.firings
        (self._ordinary if is_ordinary else self._notable)[history] = None
        if len(self._ordinary) + len(self._notable) > MOST_ENDED:
            has_few_ordinary = len(self._ordinary) < FEWEST_ORDINARY
            self._forget(next(iter(self._notable if has_few_ordinary else self._ordinary)))

    def _forget(self, history: History) -> None:
        self._all.pop(history.id, None)
        for process_id in history.ids:
            self._by_any_id.pop(process_id, None)
        self._ordinary.pop(history, None)
        self._notable.pop(history, None)
        if history.ending:
            self._ended[identity := identity_of(history.subject)].remove(history)
            if not self._ended[identity]:
                del self._ended[identity]


def identity_of(subject: Subject) -> Identity:
    """Without the number that tells namesakes apart, which may change at each listing."""
    return re.sub(r"-\d+$", "", subject.name[:LONGEST_TEXT]), subject.pid, subject.runtime


def _returns(earlier: History, new: History) -> bool:
    """Whether a process of the same name and pid is the very one that went."""
    assert earlier.ending
    pid, away = new.subject.pid, new.began - earlier.ending.time
    if not pid and earlier.address != new.address:
        return False
    if earlier.address and new.address and _machine(earlier.address) != _machine(new.address):
        return False
    if earlier.ending.kind == "vanished":
        return away < RECONNECTS_WITHIN and (pid or 0) >= LOWEST_HOST_PID
    return earlier.ending.kind in ("released", "unwatched") and away < RETURNS_WITHIN


def _machine(address: str) -> str:
    """An agent dials in from another port each time. Any other address stays the same."""
    try:
        return str(ip_address(address.rpartition(":")[0].strip("[]")))
    except ValueError:
        return address
