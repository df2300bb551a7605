"""`ps --local`: the programs of this machine that can be reached by their pid."""

import os
from typing import Any, NamedTuple

from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.model.targets import PidTarget


class LocalPrograms(NamedTuple):
    """A row has an `id` if the daemon lists it. `hidden` processes could not be examined."""

    rows: list[dict[str, Any]]
    hidden: int


def find(where: Where) -> LocalPrograms:
    """Return the programs of this machine. Raises `NotSupported` off Linux."""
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
                    "command": program.command,
                }
            )
    return LocalPrograms(rows, hidden)


def show(where: Where, as_json: bool) -> None:
    rows, hidden = find(where)
    if as_json:
        output.print_json(rows)
    elif rows:
        keys = ("address", "runtime", "name", "id", "command")
        cells = ([row[key] for key in keys] for row in rows)
        output.table(("TARGET", "RUNTIME", "NAME", "CONNECTED AS", "COMMAND"), cells)
    else:
        output.say("no JVM, Node or Python process was found")
    if hidden:
        advice = "; root sees those of all users" if os.geteuid() else ""
        output.say(f"processes that could not be examined: {hidden}{advice}")
