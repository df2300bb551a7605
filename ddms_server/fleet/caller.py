"""Making a request until it succeeds, or until trying again would not help.

botocore's own retries are off. They neither look for new keys, nor allow for a wrong clock, nor
tell a slow link from a hung store.
"""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ddms_server.fleet.bucket_errors import (
    AccessDenied,
    KeysFailed,
    LinkFailed,
    Overloaded,
    Refused,
    TooSlow,
    translated,
)
from ddms_server.fleet.sign_in import SignIn
from ddms_server.fleet.store_clock import StoreClock
from ddms_server.model.errors import ArchiveFailed

# The pauses then add up to about 5 s for a store that is overloaded, and to far less for one that
# is away, since a command may be waiting to say so.
MOST_TRIES: dict[type[ArchiveFailed], int] = {Overloaded: 7, LinkFailed: 3, TooSlow: 2}
FIRST_PAUSE = 0.1
MOST_ADAPTATIONS = 2  # for one request: to the store's clock, and to new keys
SIGN_IN_PAUSE = 1.0  # since looking for keys may start a program, or ask a server

T = TypeVar("T")


class S3Caller:
    """Any thread may use it. Keys are first looked for at the first request."""

    def __init__(self) -> None:
        self.clock = StoreClock()
        self._sign_in: SignIn | None = None
        self._signing_in = threading.Lock()
        self._renewed_at = -math.inf

    def call(self, doing: str, request: Callable[[SignIn], T], *, repeat_if_slow: bool = True) -> T:
        """Return what `request` does. Raises `ArchiveFailed`, whose text has `doing`."""
        failures = Counter[type[ArchiveFailed]]()
        while True:
            sign_in, offset = None, self.clock.offset
            try:
                return request(sign_in := self._signed_in())
            except Exception as raised:  # the library lets errors of many kinds through
                error = translated(raised, doing)
            kind = type(error)
            failures[kind] += 1
            if kind is TooSlow and not repeat_if_slow:
                raise error
            if failures[kind] < MOST_TRIES.get(kind, 0):
                time.sleep(FIRST_PAUSE * 2 ** (failures[kind] - 1) * random.uniform(0.5, 1))
                continue
            has_adapted = self.clock.offset != offset or self._has_new_keys(sign_in, error)
            if not has_adapted or failures[kind] > MOST_ADAPTATIONS:
                raise error

    def _signed_in(self) -> SignIn:
        with self._signing_in:
            self._sign_in = self._sign_in or SignIn(self.clock)
            return self._sign_in

    def _has_new_keys(self, failed: SignIn | None, error: ArchiveFailed) -> bool:
        """Look for keys again, and return whether there are others than those that failed."""
        if not failed or not _may_be_the_keys(error):
            return False
        with self._signing_in:
            if self._sign_in is failed and time.monotonic() - self._renewed_at > SIGN_IN_PAUSE:
                with suppress(KeysFailed):
                    if (found := SignIn(self.clock)).first_keys != failed.first_keys:
                        self._sign_in = found
                self._renewed_at = time.monotonic()
            return self._sign_in is not failed


def _may_be_the_keys(error: ArchiveFailed) -> bool:
    """Return whether other keys might help. A refusal that we do not know may be about them."""
    return isinstance(error, KeysFailed | AccessDenied) or type(error) is Refused
