"""A brake for a peer that floods."""

import logging
import math

import trio
import trio.lowlevel

BURST_SECONDS = 2.0
PACKETS_PER_TURN = 8

log = logging.getLogger(__name__)


class Throttle:
    """Lets `rate` packets through each second, after a burst of two seconds' worth."""

    def __init__(self, rate: int, address: str) -> None:
        self._rate = rate
        self._address = address
        self._paid_until = -math.inf
        self._since_turn = 0
        self._has_warned = False

    async def spend(self, packets: int, *, may_keep_turn: bool = False) -> None:
        """Gives other tasks a turn; or with `may_keep_turn`, only after every few packets."""
        self._since_turn += packets
        now = trio.current_time()
        self._paid_until = max(self._paid_until, now - BURST_SECONDS) + packets / self._rate
        if self._paid_until > now and not self._has_warned:
            self._has_warned = True
            log.warning("%s floods; slowed to %d packets a second", self._address, self._rate)
        if self._paid_until > now:
            await trio.sleep_until(self._paid_until)
        elif self._since_turn >= PACKETS_PER_TURN or not may_keep_turn:
            self._since_turn = 0
            await trio.lowlevel.checkpoint()
