"""Advice that depends on the system. Only Linux has `pid:N`, `ps --local` and `ddms native`."""

import re
import shlex
import sys
from collections.abc import Iterable

WITHOUT_A_PID = (
    "start the program with `ddms run`, "
    "or reach it by jdwp:HOST:PORT, inspect:HOST:PORT or adb:NAME"
)

_CHECK_BY_PID = r"(?<=ddms leaks )pid:\w+"
_EXAMPLE_FOR_LINUX = r"\n +ddms .*(pid:|--local).*"
_PLAIN_ON_WINDOWS = r"[\w@+:./\\-]+"  # to both cmd.exe and PowerShell


def on_linux(advice: str, *, elsewhere: str = "") -> str:
    """Return the advice if this is Linux, and else its replacement."""
    return advice if sys.platform == "linux" else elsewhere


def with_usable_examples(help_text: str) -> str:
    """Return a command's help, less the examples that would not work on this system."""
    if sys.platform == "linux":
        return help_text
    by_name = re.sub(_CHECK_BY_PID, "NAME", help_text)
    return re.sub(_EXAMPLE_FOR_LINUX, "", by_name)


def as_typed(words: Iterable[str]) -> str:
    """Return the words of a command, quoted for this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(map(_quoted_for_windows, words))


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(_PLAIN_ON_WINDOWS, word):
        return word
    # Backslashes are escapes only before a quote, and cmd.exe takes a doubled quote as text.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
