"""Signs of life from a long check, under `pytest -v`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import pytest

SILENT_SECONDS = 5  # most passes take less, and their line stays as it would be without us


@contextmanager
def progress_lines(config: pytest.Config) -> Iterator[Callable[[str], None]]:
    """Yield a function that prints a check's next step, once the check has lasted for a while."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    is_wanted = terminal is not None and terminal.showlongtestinfo
    began, has_printed = monotonic(), False

    def announce(step: str) -> None:
        nonlocal has_printed
        seconds = monotonic() - began
        if is_wanted and seconds >= SILENT_SECONDS:
            # pytest's own writer keeps its last line, which the check would count.
            print(f"\n  leak check, {seconds:.0f} s: {step}", end="", flush=True)
            has_printed = True

    try:
        yield announce
    finally:
        if terminal and has_printed:
            terminal.currentfspath = None  # pytest then names the test again, before its result
