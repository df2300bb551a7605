"""Leak checks that the dashboard has asked for. Each is `ddms leaks`, run as our child.

So a page and a terminal get the same check, and its analysis stays out of the daemon.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import trio

from ddms_server.files.discovery import Contact
from ddms_server.model.errors import Busy, DdmsError, NotFound
from ddms_server.service.dumps.lookup import DumpLookup
from ddms_server.service.processes.own_command import failure_of, run_own_command
from ddms_server.service.settings import Settings
from ddms_server.system import analyser
from ddms_server.timeline.layout import microseconds

MOST_RUNNING = 4  # each has an analyser's memory, and takes a core while it compares
MOST_KEPT = 50  # an answer may have a megabyte, with a row for each class
MOST_STEPS = 50  # lines of progress; a check of the usual length says about ten

CheckState = Literal["running", "cancelling", "ended"]


@dataclass(eq=False, kw_only=True)
class LeakCheck:
    """One run of `ddms leaks` on a program's own traffic, in rounds of `every` seconds.

    `steps` is what the command has said so far. At its end it has an `answer`, which is the
    command's JSON, or an `error`, or neither if it was cancelled before it could compare.
    """

    every: float
    began: int = field(default_factory=lambda: microseconds() // 1000)
    steps: list[str] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    error: str | None = None
    ended: int | None = None
    cancelled: trio.Event = field(default_factory=trio.Event)

    @property
    def state(self) -> CheckState:
        if self.ended:
            return "ended"
        return "cancelling" if self.cancelled.is_set() else "running"

    def progress(self) -> dict[str, Any]:
        """Return all but the answer, which is too long to be asked for each second."""
        return {
            "state": self.state,
            "every": self.every,
            "began": self.began,
            "ended": self.ended,
            "steps": self.steps,
            "error": self.error,
            "has_answer": self.answer is not None,
        }


class LeakChecks:
    """Keeps the latest check of each process, by its history's id, for as long as we run."""

    def __init__(self, settings: Settings, nursery: trio.Nursery) -> None:
        self._settings, self._nursery = settings, nursery
        self._checks: dict[str, LeakCheck] = {}

    @property
    def running(self) -> list[LeakCheck]:
        return [check for check in self._checks.values() if not check.ended]

    async def latest(self, history_id: str, dumps: DumpLookup) -> LeakCheck | None:
        """Return a process's latest check. Its answer quotes its dumps, and goes with them."""
        check = self._checks.get(history_id)
        kept_dumps = check.answer["dumps"] if check and check.answer else []
        try:
            for dump_id in kept_dumps:
                await dumps.get(dump_id)
        except NotFound:
            self._checks = {key: each for key, each in self._checks.items() if each is not check}
            return None
        return check

    def start(self, history_id: str, *, target: str, every: float, contact: Contact) -> LeakCheck:
        """Start a check of the listed process with the id `target`. Raises `Busy`."""
        if self._checks.get(history_id) in self.running:
            raise Busy("this process is being checked already")
        if len(self.running) >= MOST_RUNNING:
            raise Busy(f"{MOST_RUNNING} checks are running; wait for one to end, or cancel it")
        self._checks.pop(history_id, None)
        ended = [key for key, check in self._checks.items() if check.ended]
        for key in ended[:-MOST_KEPT]:
            del self._checks[key]
        check = self._checks[history_id] = LeakCheck(every=every)
        arguments = ["leaks", "--json", f"--every={every:f}s", self._way_to_us(contact), target]
        environment = analyser.environment() | {"DDMS_TOKEN": contact.token}
        environment.pop("DDMS_ARCHIVE", None)  # our own setting may have overridden it
        self._nursery.start_soon(_run, check, arguments, environment)
        return check

    def cancel_all(self) -> None:
        for check in self.running:
            check.cancelled.set()

    def _way_to_us(self, contact: Contact) -> str:
        """Return the option that finds this daemon. A folder also tells that it is nearby."""
        if self._settings.is_private:
            return f"--url={contact.api}"
        return f"--data-dir={self._settings.data_dir}"


async def _run(check: LeakCheck, arguments: list[str], variables: dict[str, str]) -> None:
    """Run the command, and record how it ended. Cancelling this task kills it."""

    def note_step(step: str) -> None:
        check.steps = [*check.steps, step][-MOST_STEPS:]

    try:
        # Asked to stop, it gives its answer so far, and deletes its other dumps.
        status, check.answer = await run_own_command(
            arguments, variables=variables, on_step=note_step, stop=check.cancelled
        )
        if check.answer is None and not check.cancelled.is_set():
            check.error = failure_of("the check", check.steps, status)
    except DdmsError as error:
        check.error = str(error)
    check.ended = microseconds() // 1000
