"""Reports on stored dumps. Each is made by a process of its own, and kept beside its dump."""

import json
import logging
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from ddms_server.model.errors import BadDump, DdmsError, StorageFailed
from ddms_server.model.files import whole_file
from ddms_server.store.folder import report_path

REPORT_VERSION = 1
WORKERS = 2

log = logging.getLogger(__name__)


class Analyses:
    def __init__(self) -> None:
        self._workers = trio.CapacityLimiter(WORKERS)

    async def report(self, dump_file: Path) -> dict[str, Any]:
        """Cancelling ends the worker."""
        if kept := await trio.to_thread.run_sync(_kept, dump_file):
            return kept
        async with self._workers:
            if kept := await trio.to_thread.run_sync(_kept, dump_file):  # made while we waited
                return kept
            report = {
                "version": REPORT_VERSION,
                **await _ask_worker("analyze", "--tree", dump_file),
            }
        await trio.to_thread.run_sync(_keep, dump_file, report)
        return report

    async def diff(self, before: Path, after: Path) -> dict[str, Any]:
        async with self._workers:
            return dict(await _ask_worker("diff", before, after))


async def _ask_worker(*arguments: str | Path) -> Any:
    command = [sys.executable, "-P", "-m", "ddms_server", *map(str, arguments), "--json"]
    worker = await trio.run_process(
        command, stdin=subprocess.DEVNULL, capture_stdout=True, capture_stderr=True, check=False
    )
    if worker.returncode == 0:
        return json.loads(worker.stdout)
    said = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if worker.returncode == 1 and said.startswith("ddms: "):
        raise BadDump(said.removeprefix("ddms: "))
    why = f"was killed by signal {-worker.returncode}, perhaps for lack of memory"
    why = why if worker.returncode < 0 else f"failed: {said}"
    failure = f"the analysis of {Path(arguments[-1]).name} {why}"
    log.error("%s", failure)
    raise DdmsError(failure)


def _kept(dump_file: Path) -> dict[str, Any] | None:
    try:
        report = json.loads(report_path(dump_file).read_bytes())
    except (OSError, ValueError):
        return None
    return report if isinstance(report, dict) and report.get("version") == REPORT_VERSION else None


def _keep(dump_file: Path, report: dict[str, Any]) -> None:
    if dump_file.exists():  # else it was removed meanwhile
        # With no room, or on a read-only disk, the answer still comes.
        with suppress(StorageFailed), whole_file(report_path(dump_file)) as file:
            file.write(json.dumps(report).encode())
