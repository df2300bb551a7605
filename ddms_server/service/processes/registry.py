"""The processes that the daemon knows, and how a target names one."""

import itertools
import logging
import math
import re
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary, WeakSet

import trio

from ddms_server.model.errors import NotFound
from ddms_server.model.targets import choose, describe
from ddms_server.model.values import HeapFigures, Process
from ddms_server.runtimes.runtime import Runtime
from ddms_server.service.telemetry.journal import Journal

EXPLAIN_TIMEOUT = 5.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Entry:
    """A listed process.

    `before_removal` is awaited as it goes. Each gets the reason, and returns that or a better one.
    `rule_obstacles` says, by rule, why one that picks the process cannot apply to it.
    """

    runtime: Runtime
    process: Process
    figures: HeapFigures | None = None
    on_figures: list[Callable[[HeapFigures], None]] = field(default_factory=list)
    on_removal: list[Callable[[], object]] = field(default_factory=list)
    before_removal: list[Callable[[str], Awaitable[str]]] = field(default_factory=list)
    reason_for_removal: str | None = None
    rule_obstacles: dict[str, str] = field(default_factory=dict)
    dump_turn: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    # Of the dumps that the process has not been asked for yet, which can still be withdrawn.
    waiting_dumps: set[trio.CancelScope] = field(default_factory=set)
    # By trio's clock. The first is set while it is asked for a dump, when no sample is taken.
    dump_asked_at: float | None = None
    answered_at: float = -math.inf  # when a dump last showed that it runs

    @property
    def is_dumping(self) -> bool:
        return self.dump_turn.locked() or self.runtime.is_sending

    @property
    def is_dump_waiting(self) -> bool:
        """Whether a dump is wanted, and the process has not been asked for one yet."""
        is_asked = self.dump_asked_at is not None or self.runtime.is_sending
        return bool(self.waiting_dumps) and not is_asked

    def allowed_silence(self, usual: float) -> float:
        """Return for how many seconds it may have gone unsampled, since dumps hold samples up.

        One that was silent already when it was asked for a dump stays so until it sends some.
        """
        now = trio.current_time()
        sampled_until = self.dump_asked_at or now
        if self.runtime.is_sending or sampled_until - self.answered_at < usual:
            return math.inf
        return usual + now - sampled_until

    @contextmanager
    def lifetime(self) -> Iterator[trio.CancelScope]:
        """A scope that is cancelled when the process goes."""
        with trio.CancelScope() as scope:
            if self.reason_for_removal is not None:
                scope.cancel()
                yield scope
                return
            self.on_removal.append(scope.cancel)
            try:
                yield scope
            finally:
                if self.reason_for_removal is None:
                    self.on_removal.remove(scope.cancel)


class Registry:
    """`on_listed` hears of each process when it is added, and when its name changes."""

    def __init__(self, journal: Journal) -> None:
        self.on_listed: list[Callable[[Entry], None]] = []
        self._journal = journal
        self._entries: dict[str, Entry] = {}
        self._last_listed = WeakKeyDictionary[Runtime, Process]()
        self._removed = WeakSet[Runtime]()

    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def processes(self) -> list[Process]:
        return [entry.process for entry in self._entries.values()]

    def with_id(self, process_id: str) -> Entry | None:
        return self._entries.get(process_id)

    def process_of(self, runtime: Runtime) -> Process | None:
        return self._last_listed.get(runtime)

    def listed(self, runtime: Runtime) -> Entry | None:
        process = self._last_listed.get(runtime)
        return self._entries.get(process.id) if process else None

    async def wait_for_dumps(self, runtime: Runtime) -> None:
        if entry := self.listed(runtime):
            async with entry.dump_turn:
                pass

    def entry_of(self, runtime: Runtime) -> Entry:
        if entry := self.listed(runtime):
            return entry
        raise NotFound(f"{runtime.address} has gone")

    def find(self, target: str) -> Runtime:
        if target in self._entries:
            return self._entries[target].runtime
        processes = self.processes()
        if process := choose(processes, target):
            return self._entries[process.id].runtime
        known = f"connected: {describe(processes)}" if processes else "none is connected"
        raise NotFound(f"no process {target!r}; {known}")

    def identified(self, runtime: Runtime) -> None:
        if runtime in self._removed:
            return
        entry = self.listed(runtime)
        process_id = entry.process.id if entry else self.new_id()
        process = Process(id=process_id, address=runtime.address, **vars(runtime.identity))
        if runtime.wants_number:
            process = replace(process, name=self._free_name(process))
        self._last_listed[runtime] = process
        if entry:
            entry.process = process
            self._journal.changed(process)
        else:
            entry = self._entries[process_id] = Entry(runtime, process)
            self._journal.connected(process)
        self.announce(runtime)

    def announce(self, runtime: Runtime) -> None:
        """Have `on_listed` hear of it again, as when it has been attached."""
        if entry := self.listed(runtime):
            for tell in self.on_listed:
                tell(entry)

    def measured(self, runtime: Runtime, figures: HeapFigures, after_gc: bool = False) -> None:
        if entry := self.listed(runtime):
            entry.figures = figures
            if after_gc:
                self._journal.collected(entry.process)
            self._journal.measured(entry.process, figures, counts_garbage=runtime.counts_garbage)
            for tell in entry.on_figures:
                tell(figures)

    async def remove_when_explained(self, runtime: Runtime, reason: str) -> None:
        """It cannot be cancelled, and waits only if the entry has something to do first."""
        try:
            if (entry := self.listed(runtime)) and entry.before_removal:
                with trio.move_on_after(EXPLAIN_TIMEOUT, shield=True):
                    for explain in list(entry.before_removal):
                        reason = await explain(reason)
        finally:
            self.remove(runtime, reason)

    def remove(self, runtime: Runtime, reason: str) -> None:
        """For good: whatever the runtime says later, it is not listed again."""
        self._removed.add(runtime)
        if entry := self.listed(runtime):
            del self._entries[entry.process.id]
            entry.reason_for_removal = reason
            self._journal.disconnected(entry.process, reason)
            for tell in entry.on_removal:
                tell()
            entry.on_removal.clear()
            entry.on_figures.clear()
        else:
            log.info("%s ended: %s", runtime.address, reason)

    def note_missed(self, process: Process, reason: str) -> None:
        """For the record: it came and went before it could be listed."""
        self._journal.connected(process)
        self._journal.disconnected(process, reason)

    def _free_name(self, process: Process) -> str:
        """With a number, if another has it. A process keeps the one that it was given."""
        names = {each.id: each.name for each in self.processes()}
        if re.fullmatch(re.escape(process.name) + r"(-\d+)?", own := names.pop(process.id, "")):
            return own
        numbered = (f"{process.name}-{number}" for number in itertools.count(2))
        taken = set(names.values())
        return next(each for each in itertools.chain([process.name], numbered) if each not in taken)

    def new_id(self) -> str:
        """Random, so that an id kept from before a restart cannot name another program."""
        while (process_id := f"p{secrets.token_hex(3)}") in self._entries:
            pass
        return process_id
