"""Why a process left the daemon's list, in words, and what kind of ending those words tell of.

The timeline keeps only the words, so their kind is read from them, here alone.
"""

import re
from typing import Literal

DAEMON_STOPPED = "the daemon stopped"
DAEMON_KILLED = "the daemon was killed, or crashed"
LET_GO = "the daemon closed the connection"
DETACHED = "it was detached"
REQUEST_OVER = "the request is over"
SHUT_DOWN = "it shut down"
UNSEEN_EXIT = "it ended while no daemon watched, so its status is unknown"
UNSEEN_AFTER_OOM = "it ended after an OutOfMemoryError, while no daemon watched"

EndingKind = Literal["crashed", "exited", "vanished", "released", "unwatched"]

_KINDS: dict[str, EndingKind] = {
    "OutOfMemoryError|uncaught": "crashed",
    f"^({SHUT_DOWN}|{UNSEEN_EXIT}|it exited with status 0)$": "exited",
    # It was told to stop. A JVM or a shell then exits with 128 plus the signal's number.
    "^(it was killed by SIG(HUP|INT|TERM)|it exited with status (129|130|143))$": "exited",
    "^it (exited with status|was killed by)": "crashed",
    f"^({LET_GO}|{DETACHED}|{REQUEST_OVER})$": "released",
    f"^({DAEMON_STOPPED}|{DAEMON_KILLED})$": "unwatched",
}


def shut_down(uncaught: str) -> str:
    """`uncaught` is the exception or the signal that ended the program, or is empty."""
    return f"{SHUT_DOWN} after an uncaught {uncaught[:100]}" if uncaught else SHUT_DOWN


def kind_of_ending(reason: str) -> EndingKind:
    """A process has `vanished` if it went and nobody said how, as when the kernel kills it.

    One that is `released` or `unwatched` was let go by the daemon, and may still be running.
    """
    return next((kind for words, kind in _KINDS.items() if re.search(words, reason)), "vanished")
