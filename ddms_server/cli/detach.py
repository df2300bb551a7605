"""Starting the daemon in the background."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from ddms_server.cli.render import output
from ddms_server.client.blocking import Client
from ddms_server.files import discovery
from ddms_server.model.errors import DaemonUnavailable, StorageFailed, cause_of

POLL = 0.02


def start_detached(data_dir: Path, log_file: Path | None) -> None:
    """Run this same command without --detach, and return once it is ready.

    There is no deadline: recovering large dumps takes as long as reading them.
    """
    log_file = log_file or data_dir / "daemon.log"
    arguments = [argument for argument in sys.argv[1:] if argument != "--detach"]
    # -P: a protocol.py in the current folder must not take the place of ours.
    command = [sys.executable, "-P", "-m", "ddms_server", *arguments, "--log-file", str(log_file)]
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = os.fdopen(os.open(log_file, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b")
    except OSError as error:
        raise StorageFailed(f"cannot write {log_file}: {cause_of(error)}") from None
    with log:
        start = log.tell()
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
        try:
            while child.poll() is None:
                if _is_ready(data_dir, child.pid):
                    child.returncode = 0  # it is meant to outlive us: no warning that it still runs
                    return
                time.sleep(POLL)
        except KeyboardInterrupt:
            child.terminate()
            raise
        log.seek(start)
        for text in log.read().decode(errors="replace").splitlines():
            output.say(text)
    raise click.exceptions.Exit(child.returncode if child.returncode > 0 else 1)


def _is_ready(data_dir: Path, pid: int) -> bool:
    with suppress(DaemonUnavailable):
        if sys.platform == "win32" or discovery.read_contact(data_dir).pid == pid:
            # On Windows the child is a launcher, and the daemon has another pid.
            return bool(Client(data_dir).status())
    return False
