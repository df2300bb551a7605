"""Ctrl-C and its like, held back while they would leave a dump or an index half made."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STDERR = 2
ECHO = 0.3  # seconds in which a signal is the same one again, as `timeout` sends each twice


class Interrupts:
    """Holds back a first signal, so that no dump or index is left half made.

    A first signal raises `KeyboardInterrupt` only where that is `allowed`, a second at once.
    """

    def __init__(self) -> None:
        self._first_came: float | None = None
        self._is_allowed = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals during the block, except those that are ignored, as by `nohup`."""
        numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
        heeded = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]
        earlier = {each: signal.signal(each, self._on_signal) for each in heeded}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Let a signal end the block. One that came earlier ends it before it begins."""
        self._is_allowed = True
        try:
            self.raise_if_come()
            yield
        finally:
            self._is_allowed = False

    def raise_if_come(self) -> None:
        if self._first_came is not None:
            raise KeyboardInterrupt

    def _on_signal(self, *_: object) -> None:
        if self._first_came is None:
            self._first_came = time.monotonic()
            if self._is_allowed:
                raise KeyboardInterrupt
            # The signal may have come during a write to `sys.stderr`, which is not reentrant.
            with suppress(OSError):
                os.write(_STDERR, b"stopping after this step; a second Ctrl-C stops at once\n")
        elif time.monotonic() - self._first_came > ECHO:
            raise KeyboardInterrupt
