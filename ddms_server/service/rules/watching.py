"""Dumps that nobody is there to ask for."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase

import trio

from ddms_server.model.errors import DdmsError
from ddms_server.model.targets import describe
from ddms_server.model.text import format_duration
from ddms_server.model.values import HeapFigures
from ddms_server.runtimes.redacting import must_redact
from ddms_server.service.processes.departed import DepartedTriggers, ProgramKey
from ddms_server.service.processes.registry import Entry
from ddms_server.service.processes.requests import Requests
from ddms_server.service.rules.actions import FollowUps
from ddms_server.service.rules.triggers import NoLimit, NoProcessMemory, Trigger
from ddms_server.service.settings import Rule, Settings
from ddms_server.service.telemetry.journal import Journal

BUSY_PAUSE = 0.5
READINGS = 20  # after a collection, since a busy JVM makes new garbage within milliseconds

log = logging.getLogger(__name__)


class Rules:
    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        requests: Requests,
        follow_ups: FollowUps,
        hurry_sample: Callable[[Entry, float], None],
        nursery: trio.Nursery,
    ) -> None:
        self._rules = settings.rules
        self._journal = journal
        self._requests = requests
        self._follow_ups = follow_ups
        self._hurry_sample = hurry_sample
        self._nursery = nursery
        self._frozen = trio.CapacityLimiter(settings.max_frozen)
        self._applied: set[tuple[Entry, int]] = set()
        self._spent: set[tuple[Entry, int]] = set()  # those of them that will not fire again
        self._departed = DepartedTriggers()

    def names(self, entry: Entry) -> bool:
        """Whether a rule that needs samples picks this process by name."""
        return any(r.process and not r.every and _covers(r, entry) for r in self._rules)

    def awaits_figures(self, entry: Entry) -> bool:
        """Whether a rule could still fire on figures that come with no limit."""
        return any(
            _covers(rule, entry) and (entry, number) not in self._spent
            for number, rule in enumerate(self._rules)
            if not rule.every and not _needs_limit(rule) and rule.measure == "heap"
        )

    def would_cover(self, entry: Entry) -> bool:
        """Whether a rule applies to it, once it is connected."""
        return any(rule.process is None or _covers(rule, entry) for rule in self._rules)

    def first_for(self, entry: Entry) -> Rule | None:
        return next((rule for rule in self._rules if _covers(rule, entry)), None)

    def consider(self, entry: Entry) -> None:
        for number, rule in enumerate(self._rules):
            if (entry, number) not in self._applied and _covers(rule, entry):
                self._applied.add((entry, number))
                self._nursery.start_soon(self._apply, entry, number)

    async def _apply(self, entry: Entry, number: int) -> None:
        rule, now = self._rules[number], trio.current_time()
        own = self._departed.take_own(_program(entry, number), entry.process.pid, now)
        trigger = own or Trigger(rule, now)
        entry.on_removal.append(lambda: self._remember(entry, number, trigger))
        try:
            while trigger.left and (reason := await self._wait_until_due(entry, trigger)):
                if not self._is_held_back(entry, number, trigger):
                    await self._act(entry, trigger, reason)
        except Exception:  # a fault of ours must cost one rule for one process
            log.exception("internal error in %s", rule.name)
        self._spent.add((entry, number))
        with entry.lifetime():
            await trio.sleep_forever()
        self._applied.remove((entry, number))
        self._spent.remove((entry, number))

    def _remember(self, entry: Entry, number: int, trigger: Trigger) -> None:
        if trigger.has_history:
            program = _program(entry, number)
            self._departed.add(program, entry.process.pid, trigger, trio.current_time())

    def _is_held_back(self, entry: Entry, number: int, trigger: Trigger) -> bool:
        """Whether a process that is due replaces one whose limits still apply."""
        if trigger.has_firings:
            return False
        if predecessor := self._departed.take_predecessor(_program(entry, number), trigger):
            trigger.succeed(predecessor)
        if (wait := trigger.quiet_until - trio.current_time()) > 0:
            log.info(
                "%s is due for %s, but waits %s: the `cooldown` and `max_dumps` of a process that "
                "it replaces still apply",
                *(trigger.rule.name, describe([entry.process]), format_duration(math.ceil(wait))),
            )
        return wait > 0

    async def _wait_until_due(self, entry: Entry, trigger: Trigger) -> str | None:
        """The reason to dump, or None if the process goes first."""
        rule, reason = trigger.rule, None
        if _needs_limit(rule) and not entry.runtime.tells_limit:  # so no sample is taken for it
            _note_obstacle(entry, rule, _lack_of_limit(rule))

        def check(figures: HeapFigures) -> None:
            nonlocal reason
            try:
                reason = trigger.check(trio.current_time(), figures) or reason
            except NoLimit:
                _note_obstacle(entry, rule, _lack_of_limit(rule))
            except NoProcessMemory:
                _note_obstacle(entry, rule, "only its heap can be seen")
            else:
                entry.rule_obstacles.pop(rule.name, None)
                self._hurry_sample(entry, trigger.next_sample_within)
            if reason:
                waiting.cancel()

        with entry.lifetime() as waiting:
            if rule.every:
                await trio.sleep_until(trigger.quiet_until)
                reason = f"every {format_duration(rule.every)}"
            else:
                entry.on_figures.append(check)
                self._hurry_sample(entry, trigger.next_sample_within)
                await trio.sleep_forever()
        if entry.reason_for_removal is not None:
            return None
        if not rule.every:
            entry.on_figures.remove(check)
        return reason

    async def _act(self, entry: Entry, trigger: Trigger, reason: str) -> None:
        rule, who = trigger.rule, describe([entry.process])
        # A busy process would waste a turn, and dumps behind a slow command would fill the disk.
        while entry.is_dumping or self._follow_ups.is_behind(rule, entry.process):
            await trio.sleep(BUSY_PAUSE)
        if not self._frozen.available_tokens:
            log.info("%s is due for %s, and waits its turn: see --max-frozen", rule.name, who)
        async with self._frozen:
            if entry.reason_for_removal is not None:
                return
            if not _covers(rule, entry) or not await self._is_still_due(entry, trigger):
                pause = format_duration(trigger.stand_down(trio.current_time()))
                log.info("%s: a false alarm for %s; it rests for %s", rule.name, who, pause)
                return
            trigger.fire(trio.current_time())
            self._journal.rule_fired(entry.process, rule.name, reason)
            redact = rule.redact or must_redact(entry.runtime)
            options = replace(rule.options(reason), redact=redact)
            try:
                transfer = await self._requests.dump(entry.process.id, options)
            except DdmsError as error:
                self._journal.rule_failed(entry.process, rule.name, str(error))
                trigger.try_again(trio.current_time())
                return
            dump = await transfer.wait()
        trigger.rest(trio.current_time())
        if dump.state == "complete":
            self._follow_ups.start(rule, dump)
        else:
            error_text = f"dump {dump.id} is {dump.state}: {dump.error}"
            self._journal.rule_failed(entry.process, rule.name, error_text)

    async def _is_still_due(self, entry: Entry, trigger: Trigger) -> bool:
        """A JVM lets garbage fill most of its heap, so a high sample alone shows nothing."""
        if not trigger.rule.above or not entry.runtime.counts_garbage:
            return True
        try:
            await self._requests.collect(entry.process.id)
            for _ in range(READINGS):
                figures = await self._requests.sample(entry.process.id)
                if trigger.check(trio.current_time(), figures) is None:
                    return False
        except DdmsError:
            pass  # the dump will meet the same trouble, and report it
        return True


def _needs_limit(rule: Rule) -> bool:
    return bool(rule.above and rule.above.is_percent)


def _lack_of_limit(rule: Rule) -> str:
    return f"its heap has no known limit; give a size, such as 500MB, in place of {rule.above}"


def _note_obstacle(entry: Entry, rule: Rule, why: str) -> None:
    """Tell the process's page why a rule cannot apply to it, and the first time the log too."""
    if rule.name not in entry.rule_obstacles:
        log.warning("%s cannot apply to %s: %s", rule.name, describe([entry.process]), why)
    entry.rule_obstacles[rule.name] = why


def _program(entry: Entry, rule_number: int) -> ProgramKey:
    return ProgramKey(rule_number, entry.runtime.identity.name, entry.runtime.serial)


def _covers(rule: Rule, entry: Entry) -> bool:
    if rule.process is None:  # an app that is merely listed is not disturbed on a schedule
        return entry.runtime.is_connected or not rule.every
    if rule.pid:
        is_here = entry.runtime.has_own_agent or entry.process.address == str(rule.pid)
        return is_here and entry.process.pid == rule.pid.pid
    names = entry.process.name, entry.runtime.identity.name  # with and without its number
    return any(rule.process == name or fnmatchcase(name, rule.process) for name in names)
