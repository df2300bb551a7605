"""Having a dump redacted by another process, since the daemon never loads the analyser."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator
from typing import IO

from ddms_server.files.compression import READ_SIZE
from ddms_server.model.errors import BadDump

AT_ONCE = 2
LONGEST_REASON = 500

_turns = threading.Semaphore(AT_ONCE)


def redacted(raw: IO[bytes], format: str | None) -> Generator[bytes]:
    """The pieces of the redacted dump. Raises `BadDump` or `OSError`."""
    raw.seek(0)
    if format == "pprof":  # which holds only the names of code
        yield from iter(lambda: raw.read(READ_SIZE), b"")
        return
    if format in (None, "unknown"):
        raise BadDump("it is in no known format")
    module = "ddms_server.heap.redactor"
    command = [sys.executable, "-P", "-m", module, str(os.getpid()), str(format)]
    with (
        _turns,
        tempfile.TemporaryFile() as said,
        subprocess.Popen(command, stdin=raw, stdout=subprocess.PIPE, stderr=said) as redactor,
    ):
        assert redactor.stdout
        while piece := redactor.stdout.read(READ_SIZE):
            yield piece
        if status := redactor.wait():
            said.seek(0)
            lines = said.read().decode(errors="replace").splitlines()
            killed = f"the redactor was killed by signal {-status}, perhaps for lack of memory"
            raise BadDump(lines[-1][:LONGEST_REASON] if status > 0 and lines else killed)
