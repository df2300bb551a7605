"""A run's folder, from the side of `ddms run`."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.runs import RUNS, RunFolder, RunRecord, run_tokens
from ddms_server.local import lineage
from ddms_server.model.errors import ArchiveFailed, DdmsError
from ddms_server.model.fleet import S3Url
from ddms_server.model.values import Dump


def begin(
    data_dir: Path, name: str, *, is_named: bool, is_supervised: bool, lists_programs: bool
) -> RunFolder:
    """Raises `StorageFailed`."""
    own, space = lineage.lineage_of(os.getpid()), lineage.pid_space()
    if not discovery.is_announced(data_dir):  # else the daemon sees to it
        _remove_ended(data_dir, space)
    record = RunRecord(
        name=name,
        is_named=is_named,
        launcher=os.getpid(),
        launched=own.started if own else None,
        pid_space=space,
        is_supervised=is_supervised,
        lists_programs=lists_programs,
        key=secrets.token_hex(16),
    )
    with discovery.setting_up(data_dir):
        return RunFolder.create(data_dir, record)


def store_dumps(data_dir: Path, folder: RunFolder) -> list[Dump]:
    """All that the run has left, through the folder's daemon or a private one."""
    if not folder.dumps() and not folder.stored_ids():
        return []
    from ddms_server.cli.private import private_daemon
    from ddms_server.client.runs import finish_run

    with suppress(DdmsError):  # it may have stopped, or be of a release that knows no runs
        return finish_run(Where(data_dir, None).daemon(), folder.path.name)
    archive, stored = os.environ.get("DDMS_ARCHIVE"), []
    try:
        with private_daemon(data_dir, archive=S3Url.parse(archive) if archive else None) as client:
            stored = finish_run(client, folder.path.name)
    except ArchiveFailed as error:
        output.say_if_possible(f"ddms: {error}")
    return stored


def _remove_ended(data_dir: Path, pid_space: str | None) -> None:
    for token in run_tokens(data_dir):
        folder = RunFolder(data_dir / RUNS / token)
        if (record := folder.record()) and lineage.has_launcher_ended(folder, record, pid_space):
            folder.remove_unless_needed()
