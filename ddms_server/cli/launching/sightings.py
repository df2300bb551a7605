"""Which of a run's programs have grown large, and so owe a dump even if they cannot write one.

They are measured from outside, since one that is about to run out of memory may be too busy to say.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ddms_server.agent.interpreter.threads import signals_blocked
from ddms_server.agent.launching.debts import note_size
from ddms_server.cli.launching.census import LARGE_BYTES, Census
from ddms_server.files.runs import Debtor, RunFolder
from ddms_server.local.lineage import lineage_of
from ddms_server.local.liveness import private_bytes

POLL = 0.05


class Sightings:
    """`large` has each inner program with an agent that was seen to be so."""

    def __init__(self, folder: RunFolder) -> None:
        self.large: set[Debtor] = set()
        self.census = Census(folder)
        self._folder = folder
        self._noted_sizes: dict[Debtor, int] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Look at the run's programs during the block, from another thread."""
        is_over = threading.Event()

        def watch() -> None:
            while not is_over.wait(POLL):
                for program in set(self._folder.inner_programs()) - self.large:
                    self._measure(program)
                self.census.look()

        watcher = threading.Thread(target=watch, daemon=True)
        with signals_blocked():  # they are the command's, and the main thread passes them on
            watcher.start()
        try:
            yield
        finally:
            is_over.set()
            watcher.join()

    def _measure(self, program: Debtor) -> None:
        size = _own_bytes(program)
        if size >= LARGE_BYTES[program.runtime]:
            self.large.add(program)
        elif program.pid and size > 0 and size != self._noted_sizes.get(program):
            self._noted_sizes[program] = size
            note_size(str(self._folder.path), program.pid, size)


def is_large(program: Debtor) -> bool:
    """Return whether a program lives and is large."""
    return _own_bytes(program) >= LARGE_BYTES[program.runtime]


def _own_bytes(program: Debtor) -> int:
    """Return a program's private bytes, or what a fork has gained; 0 once it has ended."""
    if not program.pid:
        return 0
    if program.inherited_bytes is not None:
        lineage = lineage_of(program.pid)
        if not lineage or not lineage.is_only_forked:  # its note misses an exec that is made in C
            return 0
    return private_bytes(program.pid) - (program.inherited_bytes or 0)
