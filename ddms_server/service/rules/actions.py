"""What a rule does with its dump: analyse it, compress it, and run a command."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from ddms_server.model.errors import DdmsError, cause_of
from ddms_server.model.text import format_duration, printable
from ddms_server.model.values import Dump, Process
from ddms_server.service.config import PLACEHOLDER
from ddms_server.service.dumps.stored import StoredDumps
from ddms_server.service.settings import Rule
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.folder import owed_path, report_path

AT_ONCE = 2
LOGGED_OUTPUT = 500

_TOKENS = {"DDMS_TOKEN", "DDMS_READ_TOKEN"}
_ARCHIVE_KEYS = {
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
}

log = logging.getLogger(__name__)


class FollowUps:
    def __init__(self, stored: StoredDumps, journal: Journal, nursery: trio.Nursery) -> None:
        self._stored = stored
        self._journal = journal
        self._nursery = nursery
        self._turns = trio.CapacityLimiter(AT_ONCE)
        self.pending: dict[str, Dump] = {}

    def is_behind(self, rule: Rule, process: Process) -> bool:
        """Whether the rule's last dump of the process still has work left."""
        mine = (rule.name, process.id)
        return any((dump.rule, dump.process_id) == mine for dump in self.pending.values())

    def start(self, rule: Rule, dump: Dump) -> None:
        if rule.analyze or rule.compress or rule.command:
            self._stored.tidier.spared.add(dump.id)
            self.pending[dump.id] = dump
            self._nursery.start_soon(self._follow_up, rule, dump)

    async def _follow_up(self, rule: Rule, dump: Dump) -> None:
        """Take the steps. A command may be the upload, so retention waits for it to succeed."""
        try:
            if rule.command and dump.path:
                with suppress(OSError), trio.CancelScope(shield=True):
                    await trio.Path(owed_path(dump.path)).touch(mode=0o600)
            await self._take_steps(rule, dump)
        except trio.Cancelled:
            log.warning("%s: the daemon stopped before its work on dump %s", rule.name, dump.id)
            raise
        del self.pending[dump.id]
        self._stored.tidier.spared.remove(dump.id)
        self._stored.tidier.tidy_soon()

    async def _take_steps(self, rule: Rule, dump: Dump) -> None:
        """A step that fails does not stop the next: the dump is still worth uploading."""
        steps: dict[str, Callable[[], Awaitable[object]]] = {
            "analyze": lambda: self._stored.reports.kept_or_made(dump),
            "compress": lambda: self._stored.files.compress(dump.id),
            "command": lambda: self._run_command(rule, dump),
        }
        async with self._turns:
            for name, step in steps.items():
                try:
                    if getattr(rule, name):
                        await step()
                        log.info("%s: `%s` is done for dump %s", rule.name, name, dump.id)
                except Exception as error:
                    self._journal.totals["failed_follow_ups", name] += 1
                    log.warning(
                        "%s: `%s` failed for dump %s: %s",
                        *(rule.name, name, dump.id, error),
                        exc_info=not isinstance(error, DdmsError),
                    )

    async def _run_command(self, rule: Rule, dump: Dump) -> None:
        async with self._stored.files.using(dump.id) as path:
            facts = _facts(rule, dump, path)
            command = [PLACEHOLDER.sub(lambda m: facts.get(m[1], m[0]), w) for w in rule.command]
            environment = {f"DDMS_{name.upper()}": value for name, value in facts.items()}
            name = printable(dump.process).encode(sys.getfilesystemencoding(), "backslashreplace")
            environment["DDMS_PROCESS"] = os.fsdecode(name)
            withheld = _TOKENS | _ARCHIVE_KEYS if self._stored.archive else _TOKENS
            inherited = {name: value for name, value in os.environ.items() if name not in withheld}
            await _run(command, inherited | environment, rule.command_timeout)
            await trio.Path(owed_path(path)).unlink(missing_ok=True)


def _facts(rule: Rule, dump: Dump, path: Path) -> dict[str, str]:
    return {
        "path": str(path),
        "id": dump.id,
        "report": str(report_path(path)) if rule.analyze else "",
        "rule": rule.name,
        "pid": str(dump.pid or ""),
    }


async def _run(command: list[str], environment: dict[str, str], timeout: float) -> None:
    with tempfile.TemporaryFile() as said, trio.move_on_after(timeout):
        try:
            done = await trio.run_process(
                command,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                env=environment,
                check=False,
                start_new_session=True,
                deliver_cancel=_kill_with_children,
            )
        except OSError as error:
            raise DdmsError(f"cannot run {command[0]}: {cause_of(error)}") from None
        if done.returncode == 0:
            return
        said.seek(max(said.seek(0, os.SEEK_END) - LOGGED_OUTPUT, 0))
        last_words = said.read().decode(errors="replace").strip()
        raise DdmsError(f"{command[0]} ended with status {done.returncode}: {last_words}")
    raise DdmsError(f"{command[0]} was killed after {format_duration(timeout)}: `command_timeout`")


async def _kill_with_children(process: trio.Process) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
