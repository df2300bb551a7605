"""How the daemon is set up, for the dashboard to show."""

import shutil
import sys
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import trio

from ddms_server.files import discovery
from ddms_server.model.advice import as_typed
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import format_duration, format_size
from ddms_server.service.core import Service
from ddms_server.service.settings import MAX_DUMPS, Rule
from ddms_server.store.retention import Retention
from ddms_server.timeline.layout import microseconds


def described(service: Service) -> dict[str, Any]:
    """`options` is what a command needs to find this daemon, and `now` is in milliseconds."""
    settings, free = service.settings, None
    with suppress(OSError):
        free = shutil.disk_usage(settings.data_dir).free
    is_default = settings.data_dir == discovery.default_folder()
    return service.status().to_json() | {
        "now": microseconds() // 1000,
        "options": "" if is_default else as_typed(["--data-dir", str(settings.data_dir)]),
        "reaches_pids": sys.platform == "linux",
        "rules": [{"name": rule.name, "text": _in_words(rule)} for rule in settings.rules],
        "retention": settings.retention and _limits_in_words(settings.retention),
        "watch": list(map(str, settings.watch)),
        "free_bytes": free,
        "dump_changes": service.journal.dump_changes,
    }


async def attachable_programs(service: Service) -> list[dict[str, Any]]:
    """Each has the `id` that it is listed under, if it is."""
    listed = {(each.pid, each.runtime): each.id for each in service.registry.processes()}
    found = await trio.to_thread.run_sync(_local_programs)
    return [each | {"id": listed.get((each["pid"], each["runtime"]))} for each in found]


def _local_programs() -> list[dict[str, Any]]:
    """On a system where programs cannot be reached by pid, there are none."""
    from ddms_server.local.process import require_linux
    from ddms_server.local.recognising import local_programs

    with suppress(DdmsError):
        require_linux("listing programs")
        found = local_programs()
        return [
            {"pid": pid, "name": each.name, "runtime": each.kind, "command": each.command}
            for pid, each in found
            if each
        ]
    return []


def _in_words(rule: Rule) -> str:
    """Of a command it gives only the program, since the arguments may hold a secret."""
    if rule.every:
        when = f"every {format_duration(rule.every)}"
    elif rule.growth:
        when = f"when it grows by {format_size(rule.growth)} in {format_duration(rule.over)}"
    else:
        when = f"when it is above {rule.above}"
    parts = [f"Dumps {rule.process or 'any process'} {when}"]
    if most := rule.max_dumps or (None if rule.every else MAX_DUMPS):
        parts.append("at most once" if most == 1 else f"at most {most} times")
    if rule.cooldown:
        parts.append(f"{format_duration(rule.cooldown)} apart")
    if rule.redact:
        parts.append("redacted")
    steps = {"analyses": rule.analyze, "compresses": rule.compress}
    then = [step for step, is_wanted in steps.items() if is_wanted]
    if rule.command:
        then.append(f"runs {PurePath(rule.command[0]).name}")
    return ", ".join(parts) + (f"; then {', '.join(then)}" if then else "")


def _limits_in_words(limits: Retention) -> str:
    parts = (
        limits.max_bytes and format_size(limits.max_bytes),
        limits.max_count and f"{limits.max_count:,} dumps",
        limits.max_age and f"{format_duration(limits.max_age)} old",
    )
    return "At most " + ", ".join(part for part in parts if part)
