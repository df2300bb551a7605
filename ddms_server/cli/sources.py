"""What DUMP stands for: a file, a stored dump, or a new dump of a running program."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.locks import in_use
from ddms_server.files.temporary import temporary_dump
from ddms_server.model.advice import on_linux
from ddms_server.model.errors import BadDump, NotFound
from ddms_server.model.filters import LATEST, is_dump_id
from ddms_server.model.targets import is_pid, parse_target
from ddms_server.model.values import Dump


@dataclass
class Source:
    """`name` is what to type for the same dump again.

    A dump has no `file` yet if its daemon is remote, or has a cluster to answer questions.
    """

    name: str
    title: str
    file: Path | None
    stored: Dump | None = None

    def local_file(self, where: Where, held: ExitStack) -> Path:
        if not self.file:
            place = held.enter_context(temporary_dump())
            with output.dump_progress("copying") as progress:
                self.file = where.daemon().download(self.name, place, progress=progress)
        return self.file


def find(where: Where, dump: str, held: ExitStack) -> Source:
    """Return what DUMP stands for. A stored dump's file stays as it is while `held`.

    A file comes before any other meaning, unless it is the program that a process is named after.
    """
    as_file = Source(dump, Path(dump).name, Path(dump))
    if _is_meant_as_file(dump):
        return as_file
    if parse_target(dump):
        with where.daemon_for(dump) as client, output.dump_progress(f"dumping {dump}") as progress:
            dump = client.dump(dump, progress=progress).id
        output.say(f"took dump {dump}; ask further questions by that id")
    try:
        return _stored(where, dump, held)
    except NotFound:
        if is_dump_id(dump) or dump == LATEST or (where.archive and not Path(dump).suffix):
            raise
        if Path(dump).exists():
            return as_file
        nor = "; nor is it a process in `ddms dumps`" if _may_be_a_name(dump) else ""
        if is_pid(dump):
            nor = on_linux(f"; to dump the process with that pid, write pid:{dump}")
        raise BadDump(f"cannot read {dump}: No such file or directory{nor}") from None


def may_stand_for_newest(dump: str) -> bool:
    """Return whether DUMP is `latest` or may be a name, and so is no file, target or id."""
    return not (_is_meant_as_file(dump) or parse_target(dump) or is_dump_id(dump))


def announce(dump: Dump) -> None:
    """Say which dump a name was taken for."""
    host = f", from {dump.host}" if dump.archive and dump.host else ""
    reason = f" ({dump.reason})" if dump.reason else ""
    output.say(f"dump {dump.id}: {_title(dump)}{host}{reason}")


def _title(dump: Dump) -> str:
    return f"{dump.process}, {output.local_time(dump.time)}"


def _is_meant_as_file(dump: str) -> bool:
    return Path(dump).exists() and not (_may_be_a_name(dump) and _may_be_a_program(Path(dump)))


def _may_be_a_name(dump: str) -> bool:
    return not any(separator in dump for separator in "/\\")


def _may_be_a_program(path: Path) -> bool:
    is_executable = not path.suffix and os.access(path, os.X_OK)  # as a package's folder is too
    return is_executable or path.suffix in (".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".java")


def _stored(where: Where, name: str, held: ExitStack) -> Source:
    look_up: Callable[[str], Dump]
    client = held.enter_context(where.any_daemon()) if where.archive else where.running_daemon()
    if client:
        look_up = client.get_dump
    else:
        from ddms_server.store.store import Store

        if not (folder := discovery.data_folder(where.data_dir)).exists():
            raise NotFound(f"there are no dumps in {folder}; is that the right --data-dir?")
        logging.basicConfig(format="ddms: %(message)s", level=logging.WARNING)
        look_up = held.enter_context(closing(Store(folder))).find
    stored = look_up(name)
    if not stored.can_be_read:
        raise NotFound(f"dump {stored.id} has no file to read: it is {stored.state}")
    title = _title(stored)
    if name != stored.id:
        announce(stored)
    if where.url or (client and client.status().dask):
        return Source(stored.id, title, None, stored)
    if not stored.path and client:
        output.say(f"fetching {output.size(stored.received_bytes)} from the archive")
        stored = client.fetch(stored)
    if not stored.path:
        raise NotFound(f"dump {stored.id} has no file to read: {stored.why_no_file}")
    file = held.enter_context(in_use(lambda: look_up(stored.id).path or Path()))
    return Source(stored.id, title, file, stored)
