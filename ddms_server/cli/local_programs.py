"""The command line's part in reaching a program by its pid."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.model.errors import DdmsError
from ddms_server.model.targets import PidTarget, is_pid, parse_target

if TYPE_CHECKING:
    from ddms_server.client.blocking import Client

SAY_WAITING_AFTER = 2.0


def show(where: Where, as_json: bool) -> None:
    """`ps --local`: each has the `id` that the daemon lists it under, if it does."""
    from ddms_server.local.process import require_linux
    from ddms_server.local.recognising import local_programs

    require_linux("`ps --local`")
    client = None if where.url else where.running_daemon()
    listed = {(p.pid, p.runtime): p for p in client.processes()} if client else {}
    rows: list[dict[str, Any]] = []
    hidden = 0
    for pid, program in local_programs():
        if not program:
            hidden += 1
        else:
            known = listed.get((pid, program.kind))
            rows.append(
                {
                    "id": known.id if known else None,
                    "pid": pid,
                    "name": known.name if known else program.name,
                    "runtime": program.kind,
                    "vm": known.vm if known else program.version and f"CPython {program.version}",
                    "address": str(PidTarget(pid)),
                    "needs": None if known else program.needs,
                }
            )
    if as_json:
        output.print_json(rows)
    elif rows:
        keys = ("address", "runtime", "name", "id", "needs")
        cells = ([row[key] for key in keys] for row in rows)
        output.table(("TARGET", "RUNTIME", "NAME", "CONNECTED AS", "NEEDS"), cells)
    else:
        output.say("no JVM, Node or Python process was found")
    if hidden:
        advice = "; root sees those of all users" if os.geteuid() else ""
        output.say(f"processes that could not be examined: {hidden}{advice}")


@contextmanager
def reaching(where: Where, target: str, risk_deadlock: bool) -> Iterator["Client"]:
    """A daemon that can reach `target`, for a request that may load the agent into a Python."""
    with where.daemon_for(target) as client, saying_what_we_wait_for(where, client, target):
        if not risk_deadlock or not (pid := _pid_in(target)):
            yield client
            return
        attached = client.status().attached
        client.attach(target, risk_deadlock=True)
        try:
            yield client
        finally:
            own = str(PidTarget(pid))
            with suppress(DdmsError):
                if own not in attached and own in client.status().attached:
                    client.detach(own)


@contextmanager
def saying_what_we_wait_for(where: Where, client: "Client", target: str) -> Iterator[None]:
    def say() -> None:
        from ddms_server.local.process import LocalProcess
        from ddms_server.local.scratch import has_scratch_folder

        with suppress(DdmsError, OSError), LocalProcess(pid or 0) as process:
            is_python = any((p.pid, p.runtime) == (pid, "python") for p in client.processes())
            if is_python and has_scratch_folder(process):
                output.say(
                    f"waiting for the main thread of pid {pid} to run Python code, since only it "
                    "can load the agent; it is asleep, or in a long call"
                )

    timer = threading.Timer(SAY_WAITING_AFTER, say)
    if (pid := _pid_in(target)) and not where.url:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _pid_in(text: str) -> int | None:
    if isinstance(target := parse_target(text), PidTarget):
        return target.pid
    return int(text) if is_pid(text) else None
